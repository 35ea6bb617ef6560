"""Which writes concern some objects and their descendants, by their owner references."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import msgspec

from ..store.entries import Entry, Event


class _Reference(msgspec.Struct):
    uid: str = ""


class _Metadata(msgspec.Struct, rename="camel"):
    uid: str = ""
    owner_references: list[_Reference] | None = None


class _Head(msgspec.Struct):
    metadata: _Metadata


class _EventHead(msgspec.Struct, rename="camel"):
    involved_object: _Reference = msgspec.field(default_factory=_Reference)


# These skip all else in an object, which is several times faster than to decode it.
_decode_head = msgspec.json.Decoder(_Head).decode
_decode_event_head = msgspec.json.Decoder(_EventHead).decode


@dataclass(frozen=True, slots=True)
class Record:
    """A write, and where its object hangs in the tree of owners."""

    event: Event
    uid: str
    owners: tuple[str, ...]
    is_note: bool = False  # An Event. `uid` is then of the object that it is about.


def record(event: Event) -> Record:
    """Both states' owners count, so that the write that orphans an object is in its story."""
    heads = [_decode_head(each.data).metadata for each in (event.new, event.old) if each]
    owners = (owner.uid for head in heads for owner in head.owner_references or ())
    return Record(event, heads[0].uid, tuple(dict.fromkeys(owners)))


def note(event: Event, state: Entry) -> Record:
    return Record(event, _decode_event_head(state.data).involved_object.uid, (), is_note=True)


def descendants(roots: Collection[str], records: Iterable[Record]) -> set[str]:
    """The roots too. Owners may form a cycle."""
    children = defaultdict(set)
    for each in records:
        for owner in each.owners:
            children[owner].add(each.uid)
    family, due = set(roots), list(roots)
    while due:
        due += (new := children[due.pop()] - family)
        family |= new
    return family
