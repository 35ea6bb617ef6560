"""Objects as the client asked to see them: whole, as a table, or only their metadata.

The usual case, whole objects as JSON, only joins the cache's bytes and parses nothing.
"""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec

from wherry.api import times
from wherry.api.errors import BadRequest, NotAcceptable
from wherry.api.objects import Json, decode, encode
from wherry.client.turns import in_turns

from .call import Call
from .replies import Reply, Streamed
from .resource import NAME, Resource
from .schema.bodies import JSON, YAML
from .target import is_true

META_VERSIONS = ("meta.k8s.io/v1", "meta.k8s.io/v1beta1")
METADATA_ONLY = "PartialObjectMetadata"
# A longer list goes out in pieces. Other requests need not wait for it, the client reads one piece
# while we encrypt the next, and no buffer of megabytes is made for each of the copies on the way.
MOST_AT_ONCE = 500
STALLED_SECONDS = 60


@dataclass(frozen=True)
class Form:
    media_type: str = JSON
    kind: str = ""  # Table, PartialObjectMetadata, APIGroupDiscoveryList, or empty for as it is.
    api_version: str = ""


def accepted_forms(accept: str) -> list[Form]:
    """Those that we could write, the most wanted first."""
    ranked = []
    for offer in (accept or JSON).split(","):
        media_type, *parts = (part.strip() for part in offer.split(";"))
        given = dict(part.partition("=")[::2] for part in parts)
        if media_type in (JSON, YAML, "application/*", "*/*"):
            version = f"{given.get('g')}/{given.get('v')}" if "as" in given else ""
            form = Form(YAML if media_type == YAML else JSON, given.get("as", ""), version)
            ranked.append((given.get("q", "1"), form))  # As text, "0.8" sorts before "1" too.
    return [form for _, form in sorted(ranked, key=lambda pair: pair[0].rstrip(".0"), reverse=True)]


@lru_cache(maxsize=64)
def negotiate(accept: str, streaming: bool = False, only_whole: bool = False) -> Form:
    """A review can be shown `only_whole`: it has no row and no metadata."""
    for form in accepted_forms(accept):
        known = form.kind in ("Table", METADATA_ONLY, f"{METADATA_ONLY}List")
        possible = not form.kind or (known and form.api_version in META_VERSIONS and not only_whole)
        if possible and not (streaming and form.media_type == YAML):
            return form
    offered = JSON if streaming else f"{JSON}, {YAML}"
    raise NotAcceptable(f"only the following media types are accepted: {offered}")


def _check_shape(form: Form, verb: str) -> None:
    if form.kind == METADATA_ONLY and verb == "list":
        raise NotAcceptable(f"you requested {form.kind}, but the requested object is a list")
    if form.kind == f"{METADATA_ONLY}List" and verb in ("get", "create", "update", "patch"):
        raise NotAcceptable(f"you requested {form.kind}, but the requested object is not a list")


class Presenter:
    """Takes objects as they are stored. Make it before acting, since it may refuse the call."""

    def __init__(self, call: Call, resource: Resource[Any]) -> None:
        self._call, self._resource = call, resource
        accept = call.headers.get("accept", "")
        self._form = negotiate(accept, call.target.verb == "watch", resource.answer is not None)
        _check_shape(self._form, call.target.verb)
        self._untouched = not self._form.kind and not resource.conversion
        self._columns_sent = False
        self._row_object = call.query.get("includeObject") or "Metadata"
        if self._form.kind == "Table" and self._row_object not in ("Metadata", "Object", "None"):
            raise BadRequest("includeObject must be 'Metadata', 'Object', 'None', or empty")

    def one(self, data: bytes, code: int = 200) -> Reply:
        return self.plain(self.object(data), code)

    def many(self, items: Sequence[bytes], metadata: Json) -> Reply | Streamed:
        is_plain = self._form.media_type == JSON and not is_true(self._call.query.get("pretty"))
        if len(items) > MOST_AT_ONCE and is_plain:
            return Streamed(self._in_pieces(items, metadata), patience_seconds=STALLED_SECONDS)
        return self._at_once(items, metadata)

    async def _in_pieces(self, items: Sequence[bytes], metadata: Json) -> AsyncGenerator[bytes]:
        """The same bytes as `_at_once`, whose last field is the items or the rows."""
        lead, now = self._at_once([], metadata).body.removesuffix(b"]}"), times.now()
        async for some in in_turns(items):
            if self._form.kind == "Table":
                first, *rest = (encode(self._row(each, now)) for each in some)
            else:
                first, *rest = some if self._untouched else map(self.object, some)
            yield b",".join([lead + first, *rest])
            lead = b","
        yield b"]}"

    def _at_once(self, items: Sequence[bytes], metadata: Json) -> Reply:
        if self._form.kind == "Table":
            return self.plain(encode(self._table(items, metadata)))
        shown = items if self._untouched else map(self.object, items)
        kind, api_version = self._type()
        list_kind = f"{kind}List" if self._form.kind else self._resource.list_kind
        head = encode({"kind": list_kind, "apiVersion": api_version, "metadata": metadata})
        return self.plain(b"".join([head[:-1], b',"items":[', b",".join(shown), b"]}"]))

    def plain(self, body: bytes, code: int = 200) -> Reply:
        """For what is not one of the resource's objects, such as a Status or a Scale."""
        if self._form.media_type == YAML:
            from wherry.api.yaml_codec import dump

            return Reply(dump(decode(body)).encode(), code, YAML)
        if is_true(self._call.query.get("pretty")):
            body = msgspec.json.format(body) + b"\n"
        return Reply(body, code)

    def object(self, data: bytes) -> bytes:
        if self._untouched:
            return data
        if self._form.kind == "Table":
            version = decode(data)["metadata"].get("resourceVersion", "")
            return encode(self._table([data], {"resourceVersion": version}))
        thing = self._served(data)
        return encode(self._metadata_of(thing) if self._form.kind else thing)

    def bookmark(self, metadata: Json) -> bytes:
        kind, api_version = self._type()
        return encode({"kind": kind, "apiVersion": api_version, "metadata": metadata})

    def _type(self) -> tuple[str, str]:
        if self._form.kind:
            return self._form.kind.removesuffix("List"), self._form.api_version
        return self._resource.kind.name, self._resource.kind.api_version

    def _served(self, data: bytes) -> Json:
        thing: Json = decode(data)
        return self._resource.conversion.from_stored(thing) if self._resource.conversion else thing

    def _metadata_of(self, thing: Json) -> Json:
        version = self._form.api_version
        return {"kind": METADATA_ONLY, "apiVersion": version, "metadata": thing["metadata"]}

    def _row(self, data: bytes, now: datetime) -> Json:
        thing = self._served(data)
        carried = {"Object": thing, "Metadata": self._metadata_of(thing)}.get(self._row_object)
        cells = [each.cell(thing, now) for each in self._resource.columns]
        return {"cells": cells, "object": carried}

    def _table(self, items: Sequence[bytes], metadata: Json) -> Json:
        """In a watch, only the first has the columns."""
        columns, now = self._resource.columns, times.now()
        definitions = [
            {
                "name": each.name,
                "type": each.type,
                "format": "name" if each.name == NAME.name else each.format,
                "description": each.description,
                "priority": int(each.wide),
            }
            for each in columns
        ]
        first, self._columns_sent = not self._columns_sent, True
        return {
            "kind": "Table",
            "apiVersion": self._form.api_version,
            "metadata": metadata,
            "columnDefinitions": definitions if first else None,
            "rows": [self._row(each, now) for each in items],
        }
