"""A copy of all of etcd, as of one revision. It does no I/O: `follower.py` feeds it.

We watch every key, so every revision brings an event. That is how the cache knows its own
revision with no progress notices, and how it can tell that it missed something.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from wherry.api.objects import Key, Object

from ..catalog import Catalog
from ..etcd import etcd_pb2 as pb
from ..resource import Claim
from . import keys
from .archive import Archive
from .entries import Entry, Event, field_values, make_entry
from .envelope import FORMAT, Envelopes, Stamp
from .shelf import Shelf

UNKNOWN_WRITER = Stamp(FORMAT)


class Gap(Exception):
    """The events do not continue from the cache's revision."""


class Cache:
    def __init__(self, catalog: Catalog, envelopes: Envelopes, history_seconds: float) -> None:
        self.revision = 0
        self.released_at = 0  # When a claim was last given up.
        self.shelves: dict[str, Shelf] = {}
        self.on_loss: dict[str, Callable[[], object]] = {}  # By resource: an object may have gone.
        # By resource. Called before anything else can see the change.
        self.on_change: dict[str, Callable[[], object]] = {}
        # Objects that we are writing, by their stored form: they need no decoding when they come.
        self.expected: dict[bytes, Object | None] = {}
        self._catalog, self._envelopes, self._history_seconds = catalog, envelopes, history_seconds
        self._other_keys: dict[str, int] = {}  # Claims and terms, and when each last changed.
        self._loaded_at = 0
        self._archive = Archive()

    def shelf(self, resource: str) -> Shelf:
        if resource not in self.shelves:
            self.shelves[resource] = self._new_shelf(resource, (), self._loaded_at)
        return self.shelves[resource]

    def revision_of(self, place: str) -> int:
        """When that key of etcd last changed, or 0 if there is none."""
        if not (named := keys.parse_object_key(place)):
            return self._other_keys.get(place, 0)
        shelf = self.shelves.get(named[0])
        entry = shelf.entries.get(named[1]) if shelf else None
        return entry.revision if entry else 0

    def __contains__(self, claim: object) -> bool:
        return isinstance(claim, Claim) and keys.claim_key(claim) in self._other_keys

    def close_watchers(self) -> None:
        for shelf in self.shelves.values():
            for watcher in shelf.watchers():
                watcher.close()

    def redeclare(self, resource: str) -> None:
        """Its declaration came, changed or went: end its watches, and read its fields anew."""
        if not (shelf := self.shelves.get(resource)):
            return
        for watcher in shelf.watchers():
            watcher.finish()
        if (declared := self._catalog.stored(resource)) and declared.fields:
            former = (event.old for event in shelf.history if event.old)
            for entry in (*shelf.entries.values(), *former):
                entry.fields = field_values(entry.key, entry.decoded(), declared.fields)

    def load(self, pairs: Iterable[pb.KeyValue], revision: int) -> None:
        """Start afresh. Watchers would miss what lies between, so they are closed."""
        entries: dict[str, list[Entry]] = defaultdict(list)
        other_keys = {}
        for pair in pairs:
            place = pair.key.decode(errors="replace")
            if named := keys.parse_object_key(place):
                entries[named[0]].append(self._entry(place, *named, pair))
            else:
                other_keys[place] = pair.mod_revision
        self.close_watchers()
        self._archive = Archive()
        self.shelves = {name: self._new_shelf(name, entries[name], revision) for name in entries}
        self._other_keys = other_keys
        self.revision = self._loaded_at = revision
        for listener in (*self.on_change.values(), *self.on_loss.values()):
            listener()

    def advance(self, events: Sequence[pb.Event]) -> None:
        """By the events' own revisions: a batch's header can be far ahead of them."""
        for revision, together in groupby(events, key=lambda event: event.kv.mod_revision):
            if revision != self.revision + 1:
                raise Gap(f"revision {revision} came after {self.revision}")
            self._apply({event.kv.key.decode(errors="replace"): event for event in together})
            self.revision = revision

    def _apply(self, transaction: dict[str, pb.Event]) -> None:
        deleter = UNKNOWN_WRITER
        if note := transaction.get(keys.DELETED_BY):
            deleter, _ = self._envelopes.open(keys.DELETED_BY, note.kv.value)
            if len(transaction) == 1:  # Old releases lose a delete at the compacted revision.
                raise Gap(f"revision {note.kv.mod_revision} lacks its delete")
        for place, event in transaction.items():
            is_put, revision = event.type == pb.Event.PUT, event.kv.mod_revision
            if named := keys.parse_object_key(place):
                shelf, key = self.shelf(named[0]), named[1]
                new = self._entry(place, *named, event.kv) if is_put else None
                stamp = new.stamp if new else deleter
                shelf.apply(Event(key, revision, stamp, shelf.entries.get(key), new))
                if named[0] in self.on_change:
                    self.on_change[named[0]]()
                if not new and named[0] in self.on_loss:
                    self.on_loss[named[0]]()
            elif is_put:
                self._other_keys[place] = revision
            else:
                del self._other_keys[place]
                self.released_at = revision

    def _entry(self, place: str, resource: str, key: Key, pair: pb.KeyValue) -> Entry:
        stamp, stored = self._envelopes.open(place, pair.value)
        declared = self._catalog.stored(resource)
        fields = declared.fields if declared else {}
        return make_entry(key, pair.mod_revision, stored, stamp, fields, self.expected.get(stored))

    def _new_shelf(self, resource: str, entries: Iterable[Entry], revision: int) -> Shelf:
        declared = self._catalog.stored(resource)
        indexed_field = declared.indexed_field if declared else None
        shelf = Shelf(indexed_field, self._history_seconds, self._archive)
        shelf.load(entries, revision)
        return shelf
