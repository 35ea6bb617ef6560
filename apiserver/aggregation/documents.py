"""Reading what an extension's server says of itself, and joining that to our own documents.

Nothing here waits for such a server: discovery shows what it said last. What it sends is checked
first, since one malformed entry would make the whole of discovery unreadable to every client.
"""

from urllib.parse import urlsplit

import msgspec

from wherry.api.objects import Json, decode, encode

from ..call import Server
from ..discovery import Discovery, Remote

_UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)


class _Listed(msgspec.Struct, rename="camel"):
    name: str
    kind: str = ""
    singular_name: str = ""
    namespaced: bool = False
    group: str = ""
    version: str = ""
    verbs: list[str] | None = None
    short_names: list[str] | None = None
    categories: list[str] | None = None


class _ResourceList(msgspec.Struct):
    resources: list[_Listed] | None


class _Link(msgspec.Struct):
    url: str = msgspec.field(name="serverRelativeURL")


class _Index(msgspec.Struct):
    paths: dict[str, _Link]


def discovery_of(server: Server) -> Discovery:
    remote = [
        Remote(
            *key, e.spec["groupPriorityMinimum"], e.spec["versionPriority"], e.resources, e.is_fresh
        )
        for key, e in server.extensions.in_force(server).items()
    ]
    return Discovery(server.catalog.resources, remote) if remote else server.catalog.discovery


def openapi_index_of(server: Server) -> bytes:
    index = decode(server.catalog.openapi.index())
    for extension in server.extensions.in_force(server).values():
        index["paths"].pop(path := extension.root.lstrip("/"), None)
        if extension.openapi_query is not None and not extension.trouble:
            url = f"/openapi/v3/{path}?{extension.openapi_query}".removesuffix("?")
            index["paths"][path] = {"serverRelativeURL": url}
    return encode(index)


def read_resources(body: bytes, group: str, version: str) -> list[Json] | None:
    """An APIResourceList in the form of aggregated discovery. None if it is no such list."""
    try:
        listed = msgspec.json.decode(body, type=_ResourceList).resources or []
    except _UNREADABLE:
        return None
    resources: dict[str, Json] = {}
    for each in listed:
        plural, _, subresource = each.name.partition("/")
        scope = "Namespaced" if each.namespaced else "Cluster"
        # A subresource may have no parent, as with custom metrics. Clients skip one with no kind.
        no_kind = {"group": "", "version": "", "kind": ""}
        bare = {"responseKind": no_kind, "scope": scope, "singularResource": "", "verbs": []}
        entry = resources.setdefault(plural, {"resource": plural, **bare})
        kind = {"group": each.group or group, "version": each.version or version, "kind": each.kind}
        shown = {"responseKind": kind, "verbs": each.verbs or []}
        if subresource:
            entry.setdefault("subresources", []).append({"subresource": subresource, **shown})
        else:
            aliases = {"shortNames": each.short_names, "categories": each.categories}
            entry |= {**shown, "scope": scope, "singularResource": each.singular_name}
            entry |= {key: value for key, value in aliases.items() if value}
    return list(resources.values())


def read_openapi_query(body: bytes, root: str) -> str | None:
    """From an OpenAPI v3 index. The query holds the document's hash."""
    try:
        link = msgspec.json.decode(body, type=_Index).paths.get(root.lstrip("/"))
        return urlsplit(link.url).query if link else None
    except _UNREADABLE:
        return None
