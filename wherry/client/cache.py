"""The objects of one kind in memory, with indexes and listeners. An informer keeps it current."""

import logging
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Generic, TypeVar

from wherry.api.objects import Key, Object, controller_of, key_of, namespace_of, uid_of

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Object)
Listener = Callable[[T | None, T | None], object]  # (old, new): None before birth and after death.
Indexer = Callable[[T], Iterable[Hashable]]


class Index(Generic[T]):
    """`index[value]` is the objects for which the indexer gave that value."""

    def __init__(self, values_of: Indexer[T]) -> None:
        self._values_of = values_of
        self._buckets: dict[Hashable, dict[Key, T]] = {}

    def __getitem__(self, value: Hashable) -> list[T]:
        return list(self._buckets.get(value, {}).values())

    def count(self, value: Hashable) -> int:
        return len(self._buckets.get(value, ()))

    def values(self) -> Collection[Hashable]:
        """Those that some object has."""
        return self._buckets.keys()

    def update(self, key: Key, old: T | None, new: T | None) -> None:
        for value in set(self._values_of(old)) if old else ():
            del self._buckets[value][key]
            if not self._buckets[value]:
                del self._buckets[value]
        if new:
            for value in self._values_of(new):
                self._buckets.setdefault(value, {})[key] = new


class Cache(Generic[T]):
    """What it returns is shared with every other reader: never change it."""

    def __init__(self) -> None:
        self._objects: dict[Key, T] = {}
        self._indexes: dict[Indexer[T], Index[T]] = {}
        self._listeners: list[Listener[T]] = []

    def get(self, key: Key) -> T | None:
        return self._objects.get(key)

    def all(self) -> Collection[T]:
        """A live view. Copy it before you await in a loop over it."""
        return self._objects.values()

    def index(self, values_of: Indexer[T]) -> Index[T]:
        """Built at the first call with that function, and kept current from then on."""
        if values_of not in self._indexes:
            index = self._indexes[values_of] = Index(values_of)
            for key, thing in self._objects.items():
                index.update(key, None, thing)
        return self._indexes[values_of]

    def in_namespace(self, namespace: str) -> list[T]:
        return self.index(_namespace)[namespace]

    def owned_by(self, owner: Object) -> list[T]:
        """Those whose controller is `owner`."""
        return self.index(_controller)[namespace_of(owner), uid_of(owner)]

    def orphans(self, namespace: str) -> list[T]:
        """Those with no controller."""
        return self.index(_controller)[namespace, None]

    def listen(self, listener: Listener[T]) -> None:
        """It hears of what exists, then of each change once the cache shows it. It cannot await."""
        self._listeners.append(listener)
        for thing in list(self.all()):
            listener(None, thing)

    def put(self, thing: T) -> None:
        key = key_of(thing)
        self._announce(self._store(key, thing), thing)

    def remove(self, last: T) -> None:
        """Listeners get the last state as `old`: it can differ from the cached one."""
        if self._store(key_of(last), None):
            self._announce(last, None)

    def replace(self, things: Iterable[T]) -> None:
        """Swap in a whole list, and only then announce what differs: nobody sees half of it."""
        fresh = {key_of(thing): thing for thing in things}
        changes = [
            (self._store(key, fresh.get(key)), fresh.get(key))
            for key in self._objects | fresh
            if _version(self._objects.get(key)) != _version(fresh.get(key))
        ]
        for old, new in changes:
            self._announce(old, new)

    def _store(self, key: Key, new: T | None) -> T | None:
        old = self._objects.get(key)
        if new:
            self._objects[key] = new
        elif old:
            del self._objects[key]
        for index in self._indexes.values():
            index.update(key, old, new)
        return old

    def _announce(self, old: T | None, new: T | None) -> None:
        if old and new and uid_of(old) != uid_of(new):  # Deleted and made again while we were away.
            self._announce(old, None)
            old = None
        for listener in self._listeners:
            try:
                listener(old, new)
            except Exception:  # One bad object must not freeze the cache for all.
                log.exception("a listener failed on %s", key_of(new or old or {}))


def _version(thing: Object | None) -> tuple[str, str] | None:
    return (uid_of(thing), thing["metadata"]["resourceVersion"]) if thing else None


def _namespace(thing: Object) -> list[str]:
    return [namespace_of(thing)]


def _controller(thing: Object) -> list[tuple[str, str | None]]:
    owner = controller_of(thing)
    return [(namespace_of(thing), owner["uid"] if owner else None)]
