"""Leader election on a Lease.

A Lease alone cannot stop a leader that was paused from writing when it wakes. So a leader's term
is the revision at which it won, its client names the term in each write, and the store refuses
the write once anyone has won since. Leases are aged by monotonic time since we last saw them
change, so clocks need not agree and a laptop may sleep.
"""

import asyncio
import gc
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from wherry.api import times
from wherry.api.errors import ApiError, Conflict, NotFound
from wherry.api.kinds import LEASES
from wherry.api.objects import Json, Key, dig, version_of
from wherry.api.selectors import field_term
from wherry.api.types import Lease

from .asynchronous import Client
from .informer import Informer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Election:
    """`identity` should outlive a restart: the new process then takes over without waiting."""

    client: Client
    lease: Key
    identity: str
    lease_seconds: int = 7
    renew_seconds: float = 2
    deadline_seconds: float = 6  # With no renewal for this long we stop, before a rival may start.
    retry_seconds: float = 0.25

    async def lead(self, work: Callable[[], Coroutine[None, None, None]]) -> None:
        """Run `work()` whenever we lead, and cancel it when we no longer do. Never returns.

        `work` must build its informers anew, so that they start at or after the term.
        """
        resume = True
        while True:
            won = await self._campaign(resume)
            log.info("leading %s, term %d", self.lease, version_of(won))
            self.client.term = f"{self.lease}@{version_of(won)}"
            try:
                async with asyncio.TaskGroup() as tasks:
                    working = tasks.create_task(work(), name=f"{self.lease.name}/work")
                    resume = await self._renew(won)
                    working.cancel()
            except asyncio.CancelledError:
                await self._release(won)
                raise
            finally:
                self.client.term = None
            log.warning("no longer leading %s", self.lease)
            del working, tasks
            gc.unfreeze()  # The term's caches were frozen, and would else stay for ever.
            gc.collect()

    async def _campaign(self, resume: bool) -> Lease:
        by_name = field_term("metadata.name", self.lease.name)
        leases = Informer(self.client, LEASES, namespace=self.lease.namespace, fields=by_name)
        changed = asyncio.Event()
        leases.listen(lambda _old, _new: changed.set())
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(leases.run())
            await leases.synced.wait()
            while True:
                changed.clear()
                seen = leases.get(self.lease)
                holder = dig(seen, "spec.holderIdentity")
                if holder and not (resume and holder == self.identity):
                    with suppress(TimeoutError):
                        patience = dig(seen, "spec.leaseDurationSeconds", self.lease_seconds)
                        await asyncio.wait_for(changed.wait(), patience)
                        continue
                if won := await self._take(seen):
                    following.cancel()
                    return won
                await asyncio.sleep(self.retry_seconds)

    async def _take(self, seen: Lease | None) -> Lease | None:
        write = self.client.replace if seen else self.client.create
        try:
            return await write(LEASES, self._claim(seen, times.now()))
        except ApiError as error:
            log.debug("did not win %s: %s", self.lease, error)
            return None

    def _claim(self, seen: Lease | None, now: datetime) -> Json:
        metadata = seen["metadata"] if seen else self.lease._asdict()
        return {
            "metadata": metadata,
            "spec": {
                "holderIdentity": self.identity,
                "leaseDurationSeconds": self.lease_seconds,
                "acquireTime": times.format_micro_time(now),
                "renewTime": times.format_micro_time(now),
                "leaseTransitions": dig(seen, "spec.leaseTransitions", -1) + 1,
            },
        }

    async def _renew(self, won: Lease) -> bool:
        """Until we are deposed (False) or cannot reach the API in time (True)."""
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(self.deadline_seconds) as deadline:
                pause = self.renew_seconds
                while True:
                    await asyncio.sleep(pause)
                    sent_at, pause = loop.time(), self.retry_seconds
                    try:
                        await self._change(won, "renewTime", times.format_micro_time(times.now()))
                    except ApiError as error:
                        if isinstance(error, Conflict | NotFound) or error.code == 422:
                            return False
                    else:
                        deadline.reschedule(sent_at + self.deadline_seconds)
                        pause = self.renew_seconds
        except TimeoutError:
            await self.client.drop_connections()
            return True

    async def _release(self, won: Lease) -> None:
        """So that a rival need not wait for the Lease to run out."""
        with suppress(ApiError, TimeoutError):
            await asyncio.wait_for(self._change(won, "holderIdentity", ""), 1)

    async def _change(self, won: Lease, field: str, value: str) -> None:
        """A test of the term's own mark, not of the version: a renewal's reply may get lost."""
        steps = [
            {"op": "test", "path": "/spec/holderIdentity", "value": self.identity},
            {"op": "test", "path": "/spec/acquireTime", "value": won["spec"]["acquireTime"]},
            {"op": "replace", "path": f"/spec/{field}", "value": value},
        ]
        await self.client.patch(LEASES, self.lease, steps, "json")
