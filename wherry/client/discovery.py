"""Finding the resource of an object whose kind is known only at run time, as one from a file."""

from urllib.parse import quote

from wherry.api.errors import NotFound
from wherry.api.kinds import Kind
from wherry.api.objects import Object

from .protocol import Request


def resources_in(api_version: str) -> Request:
    root = "/apis" if "/" in api_version else "/api"
    steps = (quote(step, safe="") for step in api_version.split("/", 1))
    return Request("GET", "/".join([root, *steps]))


def kind_in(reply: Object, api_version: str, name: str) -> Kind[Object]:
    """`reply` is the answer to `resources_in`, or empty if there was none."""
    for each in reply.get("resources") or ():
        if each["kind"] == name and "/" not in each["name"]:
            return Kind(api_version, name, each["name"], each["namespaced"])
    raise NotFound(f'no matches for kind "{name}" in version "{api_version}"')
