"""The cached objects of one resource, their recent history and their watchers.

History is kept for each resource apart, or the Leases' heartbeats would push out all the rest.
"""

import heapq
import time
from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile

from wherry.api.errors import Expired
from wherry.api.objects import Key

from .archive import Archive, Box
from .entries import Entry, Event, Query
from .watcher import Watcher

MOST_HISTORY_BYTES = 64 << 20
FEW_KEYS = 500  # So many are sorted for each list.

NAMESPACE = "metadata.namespace"
Bucket = tuple[str, str]  # A field and its value.
WHOLE: Bucket = ("", "")


class Shelf:
    def __init__(
        self, indexed_field: str | None, history_seconds: float, archive: Archive | None = None
    ) -> None:
        self.entries: dict[Key, Entry] = {}
        self.changed_at = 0
        self.history: deque[Event] = deque()
        self._indexed = [*filter(None, [indexed_field]), NAMESPACE]  # Narrowest first.
        self._buckets: dict[Bucket, dict[Key, Entry]] = {WHOLE: self.entries}
        self._order: list[Key] | None = None  # All keys, kept sorted from the first wide list on.
        self._watchers: dict[Bucket, set[Watcher]] = {}
        self._history_seconds = history_seconds
        self._arrivals: deque[float] = deque()
        self._history_bytes = 0
        self._complete_after = 0  # History has every event after this revision.
        self._archive, self._kept = archive or Archive(), Box()  # What came before the history.

    @property
    def remembered_bytes(self) -> int:
        return self._history_bytes + self._kept.bytes

    @property
    def forgotten_up_to(self) -> int:
        return self._kept.forgotten_up_to

    def load(self, entries: Iterable[Entry], revision: int) -> None:
        """Fill a new shelf with what etcd held at `revision`."""
        for entry in entries:
            self._file(entry.key, None, entry)
        self.changed_at = self._complete_after = self._kept.forgotten_up_to = revision

    def apply(self, event: Event) -> None:
        self._file(event.key, event.old, event.new)
        self.changed_at = event.revision
        self.history.append(event)
        self._arrivals.append(time.monotonic())
        self._history_bytes += event.weight
        self.forget_old()
        if self._watchers:
            by_name = ("metadata.name", event.key.name)
            for bucket in {WHOLE, by_name, *self._places(event.old), *self._places(event.new)}:
                for watcher in self._watchers.get(bucket, ()):
                    watcher.offer(event)

    def forget_old(self) -> None:
        horizon = time.monotonic() - self._history_seconds
        while self.history and (
            self._arrivals[0] < horizon or self._history_bytes > MOST_HISTORY_BYTES
        ):
            self._arrivals.popleft()
            oldest = self.history.popleft()
            self._history_bytes -= oldest.weight
            self._complete_after = oldest.revision
            self._archive.keep(self._kept, oldest)
        self._archive.forget_old(self._kept)

    def select(
        self, query: Query, at: int | None = None, after: Key | None = None, most: int | None = None
    ) -> list[Entry]:
        """What matches, in the order of keys: now, or as it was at an earlier revision.

        It stops at `most`, so all the pages of a list together cost what the whole list does.
        """
        keys, pool = self._candidates(query, after)
        found: Iterable[Entry | None] = map(pool.__getitem__, keys)
        if past := self._states_at(at, after):
            merged = heapq.merge((key for key in keys if key not in past), sorted(past))
            found = (past[key] if key in past else pool[key] for key in merged)
        plain = not (past or query.labels.requirements or query.fields.requirements)
        return list(islice(filter(None, found if plain else filter(query.matches, found)), most))

    def count(self, namespace: str, at: int, after: Key) -> int:
        """How many `select` would find with no selectors."""
        changes = (
            (old is not None) - (key in self.entries)
            for key, old in self._states_at(at, after).items()
            if namespace in ("", key.namespace)
        )
        return len(self._candidates(Query(namespace), after)[0]) + sum(changes)

    def events_after(self, revision: int) -> list[Event]:
        if revision < self._complete_after:
            raise Expired(f"too old resource version: {revision} ({self._complete_after})")
        return self.remembered_after(revision)

    def remembered_after(self, revision: int) -> list[Event]:
        newest_first = chain(reversed(self.history), reversed(self._kept.events))
        return list(takewhile(lambda event: event.revision > revision, newest_first))[::-1]

    def attach(self, watcher: Watcher) -> None:
        self._watchers.setdefault(self._listening_at(watcher.query), set()).add(watcher)

    def detach(self, watcher: Watcher) -> None:
        bucket = self._listening_at(watcher.query)
        self._watchers[bucket].remove(watcher)
        if not self._watchers[bucket]:
            del self._watchers[bucket]

    def watchers(self) -> Iterator[Watcher]:
        for group in self._watchers.values():
            yield from group

    def _candidates(self, query: Query, after: Key | None) -> tuple[list[Key], dict[Key, Entry]]:
        """In order, the keys that may match, all in the query's namespace; and their entries."""
        field, value = self._narrowest(query)
        pool = self._buckets.get((field, value), {})
        namespace = query.namespace or (value if field == NAMESPACE else "")
        if namespace and (name := query.fields.exact("metadata.name")):
            keys = [key] if (key := Key(namespace, name)) in pool else []
        elif len(pool) <= FEW_KEYS or field not in ("", NAMESPACE):
            keys = sorted(pool)
        else:
            self._order = self._order or sorted(self.entries)
            keys, pool = self._order, self.entries
        start, end = bisect_right(keys, after) if after else 0, len(keys)
        if namespace:
            start = max(start, bisect_left(keys, Key(namespace, "")))
            end = bisect_left(keys, Key(f"{namespace}\0", ""))
        return keys[start:end], pool

    def _states_at(self, at: int | None, after: Key | None) -> dict[Key, Entry | None]:
        """Of the objects that have changed since."""
        later = reversed(self.events_after(at)) if at is not None else ()
        return {event.key: event.old for event in later if not after or event.key > after}

    def _file(self, key: Key, old: Entry | None, new: Entry | None) -> None:
        if self._order is not None and not old:
            insort(self._order, key)
        elif self._order is not None and not new:
            del self._order[bisect_left(self._order, key)]
        for place in self._places(old):
            del self._buckets[place][key]
            if not self._buckets[place]:
                del self._buckets[place]
        if new:
            self.entries[key] = new
            for place in self._places(new):
                self._buckets.setdefault(place, {})[key] = new
        else:
            del self.entries[key]

    def _places(self, entry: Entry | None) -> list[Bucket]:
        return [(field, entry.fields[field]) for field in self._indexed] if entry else []

    def _narrowest(self, query: Query) -> Bucket:
        for field in self._indexed:
            if (value := query.fields.exact(field)) is not None:
                return field, value
        return (NAMESPACE, query.namespace) if query.namespace else WHOLE

    def _listening_at(self, query: Query) -> Bucket:
        name = query.fields.exact("metadata.name")
        return ("metadata.name", name) if name else self._narrowest(query)
