"""Keeps the cache equal to etcd, through outages, and lets readers wait for it."""

import asyncio
import heapq
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from itertools import count
from typing import Any, TypeVar

from wherry.api.errors import Unavailable
from wherry.client.backoff import Backoff
from wherry.client.links import first_of

from ..etcd import etcd_pb2 as pb
from ..etcd.client import Compacted, Etcd, Full, version_warning
from .cache import Cache, Gap
from .ownership import take_possession

log = logging.getLogger(__name__)

T = TypeVar("T")

RECONNECT = Backoff(first_seconds=0.02, most_seconds=0.3)
CONNECT_PATIENCE_SECONDS = 1  # With etcd known to be away, a request waits this long for it.
FAILOVER_SECONDS = 2  # With several members: so long, since that is enough to elect a leader.
PULSE_SECONDS, PULSE_DEADLINE_SECONDS = 0.25, 1
CATCH_UP_SECONDS = 5  # A watch that lags, and brings nothing for so long, is taken for stuck.
LATE_SECONDS = 0.5


class Follower:
    def __init__(self, etcd: Etcd, cache: Cache, mark: bytes | None = None) -> None:
        """`mark` is for an outside etcd, which must be empty or bear it."""
        self._etcd, self._cache, self._mark = etcd, cache, mark
        self._through_raft = False
        self._connected = asyncio.Event()
        self.trouble = "etcd has not answered yet"
        self._cluster_id: int | None = None  # None makes the next connection load everything.
        self._following: asyncio.Task[None] | None = None
        self._waiters: list[tuple[int, int, asyncio.Future[None]]] = []
        self._tickets = count()
        self._watchdog: asyncio.TimerHandle | None = None
        self._askers: list[asyncio.Future[int]] = []
        self._asked = asyncio.Event()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._answer_askers(), name="store/revisions")
                failures = 0
                while True:
                    self._following = tasks.create_task(self._follow(), name="store/watch")
                    await asyncio.wait([self._following])
                    failures = 1 if self._connected.is_set() else failures + 1
                    self._connected.clear()
                    if failures == 1:
                        log.warning("%s; will keep trying", self.trouble)
                    await asyncio.sleep(RECONNECT.delay(failures))
        finally:
            await self._etcd.close()

    async def connected(self) -> None:
        """Raises soon while etcd is away, so that a request gets its 503 promptly."""
        if not self._connected.is_set():
            patience, why = CONNECT_PATIENCE_SECONDS, ""
            if self._etcd.is_replicated:
                patience, why = FAILOVER_SECONDS, "etcd has no quorum, or is out of reach: "
            try:
                await asyncio.wait_for(self._connected.wait(), patience)
            except TimeoutError:
                raise Unavailable(why + self.trouble, retryAfterSeconds=1) from None

    async def check(self) -> None:
        """Raises unless etcd answers. With several members, the pulse has just found that out."""
        await (self.connected() if self._etcd.is_replicated else self.sync())

    async def persist(self, call: Callable[[], Awaitable[T]]) -> T:
        """For a call that does no harm twice: if our member is lost, make it again on the next."""
        for _ in range(3 if self._etcd.is_replicated else 0):
            try:
                return await call()
            except Full:
                raise
            except Unavailable:
                await asyncio.sleep(RECONNECT.most_seconds / 3)  # The watch hears of it too.
                await self.connected()
        return await call()

    async def sync(self) -> None:
        """Return once the cache shows every write that was acknowledged before this call."""
        await self.connected()
        answer = asyncio.get_running_loop().create_future()
        self._askers.append(answer)
        self._asked.set()
        await self.reach(await answer)

    async def reach(self, revision: int) -> None:
        """Wait for a revision that etcd is known to have."""
        if self._cache.revision >= revision:
            return
        reached = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiters, (revision, next(self._tickets), reached))
        if not self._watchdog:
            self._set_watchdog()
        await reached

    def _set_watchdog(self) -> None:
        loop = asyncio.get_running_loop()
        due = loop.time() + CATCH_UP_SECONDS
        self._watchdog = loop.call_at(due, self._check_progress, self._cache.revision, due)

    def _check_progress(self, earlier: int, due: float) -> None:
        """If we are late, we were too busy to read the watch. To load it all would be worse."""
        self._watchdog = None
        is_late = asyncio.get_running_loop().time() > due + LATE_SECONDS
        if self._waiters and (is_late or self._cache.revision != earlier):
            self._set_watchdog()
        elif self._waiters:
            if self._connected.is_set() and self._following:
                self.trouble, self._cluster_id = f"etcd's watch is stuck at {earlier}", None
                self._following.cancel()
            _fail([waiter for _, _, waiter in self._waiters], self.trouble)
            self._waiters.clear()

    async def _answer_askers(self) -> None:
        """One call serves all readers who came before it was sent. Later ones need the next."""
        while True:
            await self._asked.wait()
            self._asked.clear()
            askers, self._askers = self._askers, []
            try:
                revision = (await self.persist(self._latest)).revision
            except Unavailable as error:
                # Those who came since would wait out a second deadline for the same answer.
                _fail(askers + self._askers, error.message)
                self._askers = []
            else:
                for asker in askers:
                    if not asker.done():
                        asker.set_result(revision)

    async def _latest(self) -> pb.ResponseHeader:
        return await self._etcd.header(through_raft=self._through_raft)

    async def _follow(self) -> None:
        """One connection's worth."""
        try:
            await self._etcd.connect()
            pulse = [self._take_pulse()] if self._etcd.is_replicated else []
            await first_of(self._copy(), *pulse)
        except (Compacted, Gap) as error:
            self.trouble, self._cluster_id = f"lost our place in etcd: {error!r}", None
        except Unavailable as error:
            self.trouble = error.message

    async def _take_pulse(self) -> None:
        """A member that is frozen or cut off says nothing. Nor does a write lost with a leader."""
        term = (await self._etcd.header(PULSE_DEADLINE_SECONDS)).raft_term
        while True:
            await asyncio.sleep(PULSE_SECONDS)
            if (await self._etcd.header(PULSE_DEADLINE_SECONDS)).raft_term != term:
                raise Unavailable("etcd has held an election")

    async def _copy(self) -> None:
        if self._mark:
            await take_possession(self._etcd, self._mark)
        header = await self._latest()
        if header.cluster_id != self._cluster_id or header.revision < self._cache.revision:
            await self._load(header.revision)
            self._cluster_id = header.cluster_id
        async with aclosing(self._etcd.watch_all(after=self._cache.revision)) as batches:
            async for events in batches:
                self._cache.advance(events)
                self._connected.set()
                self._announce()

    async def _load(self, revision: int) -> None:
        if warning := version_warning((await self._etcd.status()).version):
            log.warning("%s", warning)
        # In those releases a member that was paused can also answer a read with old data.
        self._through_raft = bool(warning) and self._etcd.is_replicated
        self._cache.load([pair async for pair in self._etcd.read_all(revision)], revision)
        log.info("loaded revision %d from etcd at %s", revision, self._etcd.member)

    def _announce(self) -> None:
        while self._waiters and self._waiters[0][0] <= self._cache.revision:
            _, _, waiter = heapq.heappop(self._waiters)
            if not waiter.done():  # Else its request has given up.
                waiter.set_result(None)


def _fail(waiters: Iterable[asyncio.Future[Any]], why: str) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_exception(Unavailable(why, retryAfterSeconds=1))
