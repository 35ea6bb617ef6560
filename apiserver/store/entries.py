"""What the cache holds: objects as the bytes that clients get, beside what selectors test.

etcd stores an object without its `resourceVersion`, which is known only once it is written.
Entries and events are many and form no cycles, so the garbage collector is told to pass them by.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import msgspec

from wherry.api.objects import Json, Key, Object, decode, encode, labels_of
from wherry.api.selectors import EVERYTHING, Selector

from .envelope import Stamp

EVENT_OVERHEAD_BYTES = 1024  # Roughly, for an entry's labels and fields.
_METADATA = b'"metadata":{'
_VERSIONED = _METADATA + b'"resourceVersion":"%d",'


def stored_form(thing: Object) -> bytes:
    """`metadata` comes before any user's text, so that the version can be put in unparsed."""
    metadata = {key: value for key, value in thing["metadata"].items() if key != "resourceVersion"}
    order = dict.fromkeys(("kind", "apiVersion", "metadata"))
    return encode({**order, **thing, "metadata": metadata})


def with_version(stored: bytes, revision: int) -> bytes:
    return stored.replace(_METADATA, _VERSIONED % revision, 1)


class Entry(msgspec.Struct, eq=False, gc=False):
    key: Key
    revision: int
    data: bytes
    labels: Mapping[str, str]
    fields: Mapping[str, str]
    stamp: Stamp

    def decoded(self) -> Json:
        """A new tree each time, which the caller may change."""
        return cast(Json, decode(self.data))

    def data_at(self, revision: int) -> bytes:
        return self.data.replace(_VERSIONED % self.revision, _VERSIONED % revision, 1)


def make_entry(
    key: Key,
    revision: int,
    stored: bytes,
    stamp: Stamp,
    fields: Mapping[str, Callable[[Any], str]],
    decoded: Object | None = None,
) -> Entry:
    """`decoded` is what `stored` holds, for a caller who has that already."""
    thing = decoded or decode(stored)
    labels, values = dict(labels_of(thing)), field_values(key, thing, fields)
    return Entry(key, revision, with_version(stored, revision), labels, values, stamp)


def field_values(
    key: Key, thing: Object, fields: Mapping[str, Callable[[Any], str]]
) -> dict[str, str]:
    values = {"metadata.name": key.name, "metadata.namespace": key.namespace}
    for name, value_of in fields.items():
        values[name] = value_of(thing)
    return values


@dataclass(frozen=True, slots=True)
class Query:
    namespace: str = ""  # Empty for all.
    labels: Selector = EVERYTHING
    fields: Selector = EVERYTHING

    def matches(self, entry: Entry | None) -> bool:
        return (
            entry is not None
            and self.namespace in ("", entry.key.namespace)
            and self.fields.matches(entry.fields)
            and self.labels.matches(entry.labels)
        )


class Event(msgspec.Struct, eq=False, gc=False):
    """One change to one object. No `old` is a create, and no `new` a delete."""

    key: Key
    revision: int
    stamp: Stamp
    old: Entry | None
    new: Entry | None
    audience: int = 0  # How many watchers have taken it.
    _departed: bytes | None = None

    @property
    def weight(self) -> int:
        """The bytes that only a history keeps alive: the state that the event replaced."""
        return EVENT_OVERHEAD_BYTES + (len(self.old.data) if self.old else 0)

    def seen_through(self, query: Query) -> tuple[bytes, bytes] | None:
        """The type and object that a watch sends: to enter its selector is to be ADDED."""
        before = query.matches(self.old)
        if self.new and query.matches(self.new):
            return b"MODIFIED" if before else b"ADDED", self.new.data
        if self.old and before:
            # With its old version, the object would rewind a client that resumes from it.
            self._departed = self._departed or self.old.data_at(self.revision)
            return b"DELETED", self._departed
        return None
