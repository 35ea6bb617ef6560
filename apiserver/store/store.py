"""The store, as the rest of the API server sees it.

Reads come from the cache; a consistent one first waits until the cache has all that etcd has.
Every write is a compare-and-swap, so a write that was decided on a stale cache simply fails.
"""

import asyncio
import logging
import time
from contextlib import suppress
from typing import TypeVar, cast

from wherry.api.errors import Unavailable
from wherry.api.kinds import Kind
from wherry.api.objects import Key, Object
from wherry.api.selectors import EVERYTHING, Selector

from ..catalog import Catalog
from ..etcd.client import Compacted, Etcd
from ..settings import Settings
from .cache import Cache
from .commits import Committer
from .commits import Outdated as Outdated
from .entries import Entry, Query, with_version
from .envelope import FORMAT, Envelopes, Stamp
from .follower import Follower
from .ownership import cluster_mark
from .shelf import Shelf
from .transactions import Write, transaction_for
from .upkeep import Upkeep

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Object)


class Store:
    def __init__(self, settings: Settings, catalog: Catalog) -> None:
        self._settings, self._catalog = settings, catalog
        self._envelopes = Envelopes.from_file(settings.credentials / "encryption-keys")
        self._etcd = Etcd(settings.etcd, settings.credentials)
        self.cache = Cache(catalog, self._envelopes, settings.history_seconds)
        mark = cluster_mark(settings.credentials) if settings.outside_etcd else None
        self.follower = Follower(self._etcd, self.cache, mark)
        self._upkeep = Upkeep(settings, self._etcd)
        self._committer = Committer(self._etcd, self.follower, self.cache, self._upkeep.wanted.set)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.follower.run(), name="store/follower")
            tasks.create_task(self._keep_house(), name="store/housekeeping")
            tasks.create_task(self._upkeep.run(), name="store/upkeep")

    def shelf(self, kind: Kind[Object]) -> Shelf:
        return self.cache.shelf(kind.resource)

    def entry(self, kind: Kind[Object], key: Key) -> Entry | None:
        return self.shelf(kind).entries.get(key)

    def peek(self, kind: Kind[T], key: Key) -> T | None:
        """From the cache, which may lag by a moment."""
        entry = self.entry(kind, key)
        return cast(T, entry.decoded()) if entry else None

    def peek_all(
        self, kind: Kind[T], namespace: str = "", fields: Selector = EVERYTHING
    ) -> list[T]:
        shelf = self.shelf(kind)
        entries = shelf.select(Query(namespace, fields=fields)) if shelf.entries else ()
        return [cast(T, entry.decoded()) for entry in entries]

    def changed_at(self, kind: Kind[Object]) -> int:
        """What was computed from this kind's objects is valid while this stays the same."""
        return self.shelf(kind).changed_at

    async def sync(self) -> None:
        await self.follower.sync()

    async def get(self, kind: Kind[T], key: Key) -> T | None:
        await self.sync()
        return self.peek(kind, key)

    async def lookup(self, kind: Kind[T], key: Key) -> T | None:
        """Like `peek`, but an object that was created a moment ago is never reported missing."""
        return self.peek(kind, key) or await self.get(kind, key)

    async def commit(self, write: Write) -> tuple[int, bytes]:
        """The write's revision, and the new object with that version. Raises `Outdated`."""
        transaction, stored = transaction_for(write, self._envelopes)
        self.cache.expected[stored] = write.new
        try:
            revision = await self._committer.commit(write, transaction)
        finally:
            self.cache.expected.pop(stored, None)
        return revision, with_version(stored, revision)

    async def _keep_house(self) -> None:
        """etcd's history would grow until its quota stops all writes."""
        period, one_period_ago = self._settings.history_seconds, 0
        while True:
            await asyncio.sleep(period)
            for shelf in self.cache.shelves.values():
                shelf.forget_old()
            try:
                await self.expire(time.time())
                if one_period_ago:
                    with suppress(Compacted):  # By another API server, or nothing has changed.
                        await self._etcd.compact(one_period_ago)
            except Unavailable as error:
                log.warning("cannot tidy etcd: %s", error)
            one_period_ago = self.cache.revision
            self._upkeep.wanted.set()

    async def expire(self, now: float) -> None:
        """One by one: an etcd lease would delete many objects in one revision."""
        stamp = Stamp(FORMAT, "system:apiserver", "expiry", now)
        for resource in self._catalog.resources:
            if resource.lifetime_seconds is None or resource.conversion:
                continue
            for entry in list(self.shelf(resource.kind).entries.values()):
                if entry.stamp.time + resource.lifetime_seconds <= now:
                    with suppress(Outdated):
                        await self.commit(
                            Write(resource, entry.key, entry.decoded(), None, stamp, {})
                        )
