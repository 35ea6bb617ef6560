"""The API's requests and replies as data. Both clients are thin shells around this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack, cast
from urllib.parse import quote, urlencode

import msgspec

from wherry.api.errors import ApiError
from wherry.api.extensions import UNCHANGED_HEADER
from wherry.api.kinds import Kind
from wherry.api.names import path_segment
from wherry.api.objects import (
    Json,
    Key,
    Object,
    decode,
    dig,
    encode,
    key_of,
    namespace_of,
    version_of,
)
from wherry.api.selectors import Selector
from wherry.failure import Failure

T = TypeVar("T", bound=Object)
Patch = Object | Sequence[Object]
PatchStyle = Literal["merge", "strategic", "json", "apply"]

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
    "apply": "application/apply-patch+yaml",
}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, Any] = field(default_factory=dict)  # None and "" are left out.
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    writes: Kind[Object] | None = None

    @property
    def target(self) -> str:
        given = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in self.query.items()
            if value not in (None, "")
        }
        return f"{self.path}?{urlencode(given, doseq=True)}" if given else self.path


@dataclass(frozen=True)
class Listing(Generic[T]):
    items: list[T]
    version: int  # A watch from here sends exactly what came after the list.


@dataclass(frozen=True)
class WatchEvent(Generic[T]):
    type: str  # ADDED, MODIFIED, DELETED or BOOKMARK.
    object: T


class Filter(TypedDict, total=False):
    namespace: str  # Without one, all namespaces.
    labels: str | Selector
    fields: str


class WriteOptions(TypedDict, total=False):
    subresource: str
    dry_run: bool
    manager: str  # The name under which the fields written are recorded.
    force: bool  # An apply takes fields from other managers.
    validation: Literal["Strict", "Warn", "Ignore"]  # What to do about unknown fields.


class DeleteOptions(TypedDict, total=False):
    uid: str  # Without it, a new object that took the name would be deleted.
    version: int
    grace_seconds: int
    propagation: Literal["Background", "Foreground", "Orphan"]
    dry_run: bool
    unchanged: tuple[Kind[Object], Object]  # Delete only while this other object is as given.


def path(kind: Kind[Object], namespace: str = "", name: str | None = None, *rest: str) -> str:
    """Of a collection, an object or a subresource. No name can lead to another path."""
    steps = ["namespaces", namespace] if namespace and kind.namespaced else []
    steps += [kind.plural] if name is None else [kind.plural, name, *filter(None, rest)]
    for step in steps:
        if problems := path_segment(step) if step else ["may not be empty"]:
            raise Failure(f"invalid name {step!r} for {kind.resource}: {problems[0]}")
    return "/".join([kind.root, *(quote(step, safe=":") for step in steps)])


def get(kind: Kind[Object], key: Key, subresource: str = "") -> Request:
    return Request("GET", path(kind, *key, subresource))


def list_(kind: Kind[Object], query: Object | None = None, **where: Unpack[Filter]) -> Request:
    """With no `resourceVersion`, so never from a stale cache, which could revive a deleted pod."""
    chosen = {"labelSelector": str(where.get("labels", "")), "fieldSelector": where.get("fields")}
    return Request("GET", path(kind, where.get("namespace", "")), {**chosen, **(query or {})})


def watch(kind: Kind[Object], since: int | None, **where: Unpack[Filter]) -> Request:
    query = {"watch": True, "resourceVersion": since, "allowWatchBookmarks": True}
    return list_(kind, query, **where)


def create(kind: Kind[Object], thing: Object, **options: Unpack[WriteOptions]) -> Request:
    """With a `subresource`, such as `binding`, `thing` is named after the object it is for."""
    if subresource := options.get("subresource"):
        return _write("POST", kind, path(kind, *key_of(thing), subresource), thing, options)
    return _write("POST", kind, path(kind, namespace_of(thing)), thing, options)


def replace(kind: Kind[Object], thing: Object, **options: Unpack[WriteOptions]) -> Request:
    target = path(kind, *key_of(thing), options.get("subresource", ""))
    return _write("PUT", kind, target, thing, options)


def patch(
    kind: Kind[Object], key: Key, change: Patch, style: PatchStyle, **options: Unpack[WriteOptions]
) -> Request:
    target = path(kind, *key, options.get("subresource", ""))
    return _write("PATCH", kind, target, change, options, PATCH_TYPES[style])


def delete(kind: Kind[Object], key: Key, **options: Unpack[DeleteOptions]) -> Request:
    body = {
        "gracePeriodSeconds": options.get("grace_seconds"),
        "propagationPolicy": options.get("propagation"),
        "dryRun": ["All"] if options.get("dry_run") else None,
        "preconditions": {
            "uid": options.get("uid"),
            "resourceVersion": str(options["version"]) if "version" in options else None,
        },
    }
    headers = {"content-type": "application/json"}
    if "unchanged" in options:
        other_kind, other = options["unchanged"]
        headers[UNCHANGED_HEADER] = (
            "/".join([other_kind.resource, *key_of(other)]) + f"@{version_of(other)}"
        )
    writes = None if options.get("dry_run") else kind
    return Request("DELETE", path(kind, *key), {}, encode(body), headers, writes)


def _write(
    method: str,
    kind: Kind[Object],
    target: str,
    body: Patch,
    options: WriteOptions,
    content_type: str = "application/json",
) -> Request:
    query = {
        "dryRun": "All" if options.get("dry_run") else None,
        "fieldManager": options.get("manager"),
        "force": options.get("force") or None,
        "fieldValidation": options.get("validation"),
    }
    writes = None if options.get("dry_run") else kind
    return Request(method, target, query, encode(body), {"content-type": content_type}, writes)


def error_from(code: int, body: bytes) -> ApiError:
    """The error in a reply. A proxy on the way may have sent something other than a Status."""
    try:
        return ApiError.from_status({**decode(body), "code": code})
    except (msgspec.DecodeError, TypeError, ValueError):
        return ApiError.from_status({"code": code, "message": body[:500].decode(errors="replace")})


def listing(kind: Kind[T], reply: Json) -> Listing[T]:
    """Upstream leaves `kind` and `apiVersion` out of a list's items."""
    for item in (items := reply.get("items") or []):
        item["kind"], item["apiVersion"] = kind.name, kind.api_version
    return Listing(items, int(dig(reply, "metadata.resourceVersion") or 0))  # Metrics have none.


def warning_texts(headers: Sequence[str]) -> list[str]:
    """The texts of `Warning: 299 - "text"` headers."""
    quoted = (each.removeprefix('299 - "')[:-1] for each in headers if each.startswith('299 - "'))
    return [text.replace('\\"', '"').replace("\\\\", "\\") for text in quoted]


class WatchDecoder(Generic[T]):
    """Turns the pieces of a watch's body into events. An event may span any number of pieces."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []

    def feed(self, piece: bytes) -> list[bytes]:
        """The lines that this piece completes."""
        *lines, rest = piece.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        self._unfinished.append(rest)
        return lines

    def event(self, line: bytes) -> WatchEvent[T]:
        """Raises the error that an ERROR event carries."""
        event = decode(line)
        if event["type"] == "ERROR":
            raise ApiError.from_status(event["object"])
        return WatchEvent(event["type"], cast(T, event["object"]))
