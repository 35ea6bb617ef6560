"""An informer keeps a cache equal to the API: it lists, then watches from that list's version.

It never gives up, and once `synced` it is never half filled. Unlike client-go's, it can also wait
until it shows its own client's writes, which makes "expectations" unnecessary.
"""

import asyncio
import gc
import logging
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any, Unpack

from wherry.api.errors import ApiError, Expired
from wherry.api.kinds import Kind
from wherry.api.objects import Object, dig, version_of

from . import protocol
from .asynchronous import Client
from .backoff import Backoff
from .cache import Cache, T
from .protocol import Filter, Listing
from .turns import ITEMS_A_TURN, in_turns

log = logging.getLogger(__name__)

RECONNECT = Backoff(first_seconds=0.05, most_seconds=1, jitter=0.5)
CATCH_UP_SECONDS = 10  # A watch that lags by more is taken for dead.
PAGE_ITEMS = 500


class Informer(Cache[T]):
    def __init__(self, client: Client, kind: Kind[T], **where: Unpack[Filter]) -> None:
        super().__init__()
        self.kind = kind
        self.synced = asyncio.Event()  # Set once the first list is in.
        self.version = 0
        self._client, self._where = client, where
        self._doubts_settled = 0
        self._lists_begun = self._list_shown = 0
        self._list_wanted = 1
        self._is_paging = False
        self._following: asyncio.Task[None] | None = None
        self._advanced = asyncio.Event()

    async def run(self) -> None:
        failures = 0
        while True:
            before = self.version
            async with asyncio.TaskGroup() as tasks:
                following = self._following = tasks.create_task(self._follow(quiet=failures > 0))
            if following.cancelled() or self.version != before:
                failures = 0
            else:
                failures += 1
                await asyncio.sleep(RECONNECT.delay(failures))

    async def refresh(self) -> None:
        """List again, and return once the cache shows a list that was asked for after this call."""
        wanted = self._list_wanted = self._lists_begun + 1
        if self._following and not self._is_paging:  # Or a long list might never reach its end.
            self._following.cancel()
        while self._list_shown < wanted:
            await self._advanced.wait()

    async def caught_up(self) -> None:
        """Return once the cache shows every write to this kind that our client has made so far.

        Only for an informer with no filter: one with a filter may never hear of a write.
        """
        writes, resource = self._client.writes, self.kind.resource
        if writes.doubts[resource] > self._doubts_settled:
            await self.refresh()  # Only a list can tell whether a write with no answer happened.
        wanted = writes.latest[resource]
        if self.version < wanted:
            try:
                async with asyncio.timeout(CATCH_UP_SECONDS):
                    while self.version < wanted:
                        await self._advanced.wait()
            except TimeoutError:
                await self.refresh()

    def kept_of(self, thing: T) -> T:
        """Managed fields are half of a small object, and no controller reads them."""
        thing["metadata"].pop("managedFields", None)
        return thing

    async def _follow(self, quiet: bool) -> None:
        """Until the watch ends, for whatever reason."""
        try:
            while self._list_shown < self._list_wanted:
                await self._list()
            async with aclosing(self._client.watch(self.kind, self.version, **self._where)) as seen:
                async for event in seen:
                    if event.type == "DELETED":
                        self.remove(self.kept_of(event.object))
                    elif event.type != "BOOKMARK":
                        self.put(self.kept_of(event.object))
                    self._advance(version_of(event.object))
        except ApiError as error:
            if isinstance(error, Expired) or error.caused_by("ResourceVersionTooLarge"):
                self._list_wanted = self._lists_begun + 1
            elif not quiet:
                log.warning("cannot follow %s, will keep trying: %s", self.kind.resource, error)

    async def _list(self) -> None:
        self._lists_begun += 1
        doubts = self._client.writes.doubts[self.kind.resource]
        try:
            listing = await self._read_pages()
            if not self.synced.is_set() and len(listing.items) > ITEMS_A_TURN:
                await self._fill(listing.items)
        finally:
            self._is_paging = False
        self._list_shown, self._doubts_settled = self._lists_begun, doubts
        self.replace(listing.items)
        self._advance(listing.version)
        self.synced.set()

    async def _read_pages(self) -> Listing[T]:
        """All pages are of one version. What is not kept of a page is freed before the next."""
        items: list[T] = []
        query = {"limit": PAGE_ITEMS, "continue": ""}
        while True:
            reply = await self._client.send(protocol.list_(self.kind, query, **self._where))
            page = protocol.listing(self.kind, reply)
            items += map(self.kept_of, page.items)
            if not (token := dig(reply, "metadata.continue")):
                return Listing(items, page.version)
            query["continue"], self._is_paging = token, True

    async def _fill(self, items: list[T]) -> None:
        """Listeners take seconds to hear of 30,000 pods, and a leader could lose its Lease."""
        async for some in in_turns(items):
            for thing in some:
                self.put(thing)

    def _advance(self, version: int) -> None:
        self.version = version
        self._advanced.set()  # Wakes those who wait now; the next must wait for the next.
        self._advanced.clear()


class Informers:
    """One informer per kind, shared by all loops of a process. Ask for each before `run`."""

    def __init__(self, client: Client, fields: Mapping[Kind[Object], str] | None = None) -> None:
        """`fields` has a field selector for each kind of which the process needs only some."""
        self._client, self._fields = client, fields or {}
        self._by_kind: dict[Kind[Object], Informer[Any]] = {}

    def of(self, kind: Kind[T]) -> Informer[T]:
        if kind not in self._by_kind:
            fields = self._fields.get(kind, "")
            self._by_kind[kind] = Informer(self._client, kind, fields=fields)
        return self._by_kind[kind]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for kind, informer in self._by_kind.items():
                tasks.create_task(informer.run(), name=f"informer/{kind.resource}")
            await self.synced()
            gc.freeze()  # Or each full collection would walk every cached object.

    async def synced(self) -> None:
        for informer in list(self._by_kind.values()):
            await informer.synced.wait()
