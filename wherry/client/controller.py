"""The runner that every control loop shares.

A loop is level-triggered: `reconcile` gets a name, never an event, looks at how things stand and
moves them towards how they should be. So missed, repeated or reordered events do no harm.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from typing import Any, Generic

from wherry.api import times
from wherry.api.errors import ApiError, Conflict, NotFound
from wherry.api.kinds import Kind
from wherry.api.objects import Key, Object, controller_of, namespace_of

from .cache import T
from .informer import Informer
from .instruments import Counter, Gauge, Histogram
from .queue import K, WorkQueue
from .writes import current_loop

log = logging.getLogger(__name__)

RECONCILE_SECONDS = Histogram("workqueue_work_duration_seconds", "How long a key took.", "name")
RETRIES = Counter("workqueue_retries_total", "Keys that failed, and will come again.", "name")
DEPTH = Gauge("workqueue_depth", "Keys that wait for a worker.", "name")
_QUEUES: dict[str, WorkQueue[Any]] = {}  # Of the loops that run.
DEPTH.read = lambda: (((name,), len(queue)) for name, queue in _QUEUES.items())


class Controller(Generic[K]):
    """`reconcile` returns when to be called again even if nothing changes, or None.

    If it raises, it is called again with back-off. Before each call the watched caches have caught
    up with this process's own writes.
    """

    def __init__(
        self,
        name: str,
        reconcile: Callable[[K], Awaitable[datetime | None]],
        *,
        workers: int = 4,
        now: Callable[[], datetime] = times.now,
    ) -> None:
        self.name = name
        self.queue = WorkQueue[K]()
        self._reconcile, self._workers, self._now = reconcile, workers, now
        self._informers: list[Informer[Any]] = []

    def watch(self, informer: Informer[T], keys_for: Callable[[T], Iterable[K]]) -> None:
        """When an object changes, reconcile the keys that its old and its new state concern."""

        def changed(old: T | None, new: T | None) -> None:
            for state in filter(None, (old, new)):
                for key in keys_for(state):
                    self.queue.add(key)

        self.reads(informer)
        informer.listen(changed)

    def reads(self, informer: Informer[T]) -> None:
        """Declare a cache that `reconcile` relies on, though its changes trigger nothing."""
        if informer not in self._informers:
            self._informers.append(informer)

    async def run(self) -> None:
        for informer in self._informers:
            await informer.synced.wait()  # An unfilled cache looks like an empty cluster.
        _QUEUES[self.name] = self.queue
        try:
            async with asyncio.TaskGroup() as tasks:
                for index in range(self._workers):
                    tasks.create_task(self._work(), name=f"{self.name}/worker-{index}")
        finally:
            _QUEUES.pop(self.name, None)

    async def _work(self) -> None:
        current_loop.set(self.name)
        while True:
            key = await self.queue.take()
            began = time.perf_counter()
            if failed := not await self._attempt(key):
                RETRIES.add(self.name)
            self.queue.done(key, failed=failed)
            RECONCILE_SECONDS.observe(time.perf_counter() - began, self.name)
            await asyncio.sleep(0)  # A run of keys that need no I/O must not starve the watches.

    async def _attempt(self, key: K) -> bool:
        try:
            for informer in self._informers:
                await informer.caught_up()
            if wake_at := await self._reconcile(key):
                self.queue.add_after(key, (wake_at - self._now()).total_seconds())
        except (Conflict, NotFound) as error:  # Someone was faster, and the cache will show it.
            log.debug("%s %s: %s", self.name, key, error)
        except ApiError as error:
            log.warning("%s %s: %s", self.name, key, error)
        except Exception:
            log.exception("%s %s failed", self.name, key)
        else:
            return True
        return False


def itself(thing: Object) -> list[Key]:
    """For `Controller.watch`: a change to an object concerns that object."""
    return [Key(namespace_of(thing), thing["metadata"]["name"])]


def its_controller(kind: Kind[Object]) -> Callable[[Object], list[Key]]:
    """For `Controller.watch`: a change to an object concerns its controller, if of this kind."""

    def keys_for(thing: Object) -> list[Key]:
        owner = controller_of(thing)
        if not owner or (owner["apiVersion"], owner["kind"]) != (kind.api_version, kind.name):
            return []
        return [Key(namespace_of(thing) if kind.namespaced else "", owner["name"])]

    return keys_for
