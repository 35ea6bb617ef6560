"""Admission of a CONNECT: exec, attach, port-forward and proxy.

What is admitted is the request's options, as an object such as PodExecOptions. If a webhook changes
them, the query is written again from the result.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from wherry.api.channels import port_number
from wherry.api.errors import BadRequest
from wherry.api.objects import Json, Object

from ..call import Call
from ..resource import Resource, Stream
from ..target import is_true
from . import chain
from .step import Change

_FLAGS = ("stdin", "stdout", "stderr", "tty")
_SESSION: dict[str, Any] = {**dict.fromkeys(_FLAGS, bool), "container": str}
_FIELDS: dict[str, dict[str, Any]] = {
    "PodAttachOptions": _SESSION,
    "PodExecOptions": {**_SESSION, "command": list[str]},
    "PodPortForwardOptions": {"ports": list[int]},
}


async def admit_connect(call: Call, resource: Resource[Any], stream: Stream) -> None:
    options = options_of(call, stream.options_kind)
    change = Change(call, "CONNECT", resource.kind, call.target.key, stream.name, options, {})
    if await chain.mutate(change):
        call.query_pairs = list(_query_of(options))
        call.query = dict(reversed(call.query_pairs))
    await chain.validate(change)


def options_of(call: Call, kind: str) -> Json:
    """Read as `streams` reads them, or a webhook would approve one thing and another be done."""
    given: Json = {flag: is_true(call.query.get(flag)) for flag in _FLAGS}
    given["container"] = call.query.get("container")
    given["command"] = _values(call, "command")
    lists = _values(call, "ports")
    given["ports"] = [n for each in lists for port in each.split(",") if (n := port_number(port))]
    given["path"] = call.target.rest and f"/{call.target.rest}"
    fields = {name: given[name] for name in _FIELDS.get(kind, ["path"]) if given[name]}
    return {"kind": kind, "apiVersion": "v1", **fields}


def conformed_options(patched: Json, before: Object) -> Json:
    if not (types := _FIELDS.get(before["kind"])):
        raise BadRequest("the path of a proxied request cannot be changed")
    try:
        fields = {n: msgspec.convert(patched[n], types[n]) for n in types if patched.get(n)}
    except msgspec.ValidationError as error:
        raise BadRequest(str(error)) from error
    return {"kind": before["kind"], "apiVersion": before["apiVersion"], **fields}


def _values(call: Call, parameter: str) -> Sequence[str]:
    return [value for name, value in call.query_pairs if name == parameter]


def _query_of(options: Object) -> Iterator[tuple[str, str]]:
    for name in _FIELDS.get(options["kind"], ()):
        if value := options.get(name):
            yield from ((name, str(each)) for each in (value if type(value) is list else [value]))
