"""Keeping the node from running out: it measures, and does what `eviction.py` decides.

Memory has a loop of its own that reads only cgroup files, so no slow disk or hung Docker call
delays it. One pod is evicted at a time, and the next only once what it held has been given back.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from wherry.api.objects import name_of, uid_of
from wherry.rules.resources import amounts

from . import eviction
from .context import NodeContext
from .eviction import CONDITIONS, DISK, MEMORY, Use
from .runtime import Meter, RuntimeFailure
from .worker import PodWorker

log = logging.getLogger(__name__)

MEMORY_SECONDS, DISK_SECONDS, IMAGES_SECONDS = 1, 5, 300
MEASURE_SECONDS = 20  # For one pod's disk.
RELIEF_SECONDS = 30  # The condition outlasts the shortage, so that the node does not flap.
VICTIM_SECONDS = 30  # Then the next goes, even if this one is stuck.


class Pressure:
    def __init__(
        self,
        context: NodeContext,
        meter: Meter,
        workers: Mapping[str, PodWorker],
        on_change: Callable[[], None],
    ) -> None:
        self._context, self._meter = context, meter
        self._workers, self._on_change = workers, on_change
        self._capacity = amounts({**context.machine.capacity, **context.settings.capacity})
        self._short_at: dict[str, float] = {}
        self._victims: dict[str, tuple[PodWorker, float]] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(self._check_memory, MEMORY_SECONDS))
            tasks.create_task(_repeat(self._check_disk, DISK_SECONDS))
            tasks.create_task(_repeat(self._remove_images, IMAGES_SECONDS))

    async def _check_memory(self) -> None:
        capacity, uses = self._capacity[MEMORY], []
        # One read covers all pods. It also counts the cache of dead ones, so it is only a bound.
        if capacity - self._meter.memory_of_all() < eviction.margin(MEMORY, capacity):
            for worker in self._workers.values():
                used = {run.name: self._meter.memory_of(run.id) for run in worker.facts.running()}
                uses += [Use(worker.pod, used, {})] if used else []
        self._relieve(MEMORY, capacity - sum(use.total for use in uses), uses)

    async def _check_disk(self) -> None:
        capacity = self._capacity[DISK]
        margin = eviction.margin(DISK, capacity)
        if self._meter.free_disk_bytes() < margin:
            await self._remove_images()
        free, uses = self._meter.free_disk_bytes(), []
        of_all = free < margin or DISK in self._context.settings.capacity
        for worker in list(self._workers.values()):
            if worker.facts.running() and (of_all or eviction.has_disk_limits(worker.pod)):
                with suppress(OSError, RuntimeFailure, TimeoutError):
                    uses.append(use := await self._disk_use(worker))
                    if why := next(eviction.broken_disk_limits(use), None):
                        worker.evict(why, disrupted=False)
                        uses.pop()
        self._relieve(DISK, min(free, capacity - sum(use.total for use in uses)), uses)

    async def _disk_use(self, worker: PodWorker) -> Use:
        async with asyncio.timeout(MEASURE_SECONDS):
            found = await self._meter.disk_of(uid_of(worker.pod))
        latest = {name: found.runs.get(runs[0].id, 0) for name, runs in worker.facts.runs.items()}
        return Use(worker.pod, latest, found.volumes)

    async def _remove_images(self) -> None:
        store = self._context.runtime.images
        for image in eviction.images_to_remove(await store.stored(), self._meter.free_disk_bytes()):
            with suppress(RuntimeFailure):  # A container has taken it up.
                await store.remove(image)
                log.info("removed the unused image %s", ", ".join(image.tags) or image.id)

    def _relieve(self, resource: str, available: int, uses: list[Use]) -> None:
        now, margin = time.monotonic(), eviction.margin(resource, self._capacity[resource])
        if available < margin:
            self._short_at[resource] = now
        short_at = self._short_at.get(resource)
        self._set_condition(resource, short_at is not None and now - short_at < RELIEF_SECONDS)
        if available >= margin:
            return
        last, since = self._victims.get(resource, (None, now))
        if last and last.holds_resources and now - since < VICTIM_SECONDS:
            return
        workers = self._workers
        others = [use for use in uses if workers.get(uid_of(use.pod), last) is not last]
        if use := eviction.first_to_go(resource, others):
            log.warning("evicting %s: the node is low on %s", name_of(use.pod), resource)
            self._victims[resource] = (victim := workers[uid_of(use.pod)]), now
            why = eviction.shortage_message(resource, use, margin, available)
            victim.evict(why, disrupted=True)

    def _set_condition(self, resource: str, pressed: bool) -> None:
        context, name = self._context, CONDITIONS[resource]
        if pressed != (name in context.pressures):
            context.pressures ^= {name}
            self._on_change()
            if pressed:
                why = f"Attempting to reclaim {resource}"
                context.events.warning(context.node, "EvictionThresholdMet", why)


async def _repeat(check: Callable[[], Awaitable[None]], seconds: float) -> None:
    """The kernel announces neither a working set nor a folder's size, so these are sampled."""
    while True:
        try:
            await check()
        except (OSError, RuntimeFailure) as error:
            log.warning("cannot measure the node: %s", error)
        except Exception:  # One odd pod must not end the kubelet.
            log.exception("measuring the node failed")
        await asyncio.sleep(seconds)
