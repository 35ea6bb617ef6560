"""A queue of keys that need attention.

A key stands in it at most once however often it is added, and is never with two workers at once.
One that is added while a worker has it comes round again when that worker is done.
"""

import asyncio
from collections import Counter
from collections.abc import Hashable
from typing import Generic, TypeVar

from .backoff import Backoff

K = TypeVar("K", bound=Hashable)

RETRY = Backoff(first_seconds=0.01, most_seconds=15)


class WorkQueue(Generic[K]):
    def __init__(self, backoff: Backoff = RETRY) -> None:
        self._backoff = backoff
        self._ready: asyncio.Queue[K] = asyncio.Queue()
        self._wanted: set[K] = set()
        self._working: set[K] = set()
        self._timers: dict[K, tuple[float, asyncio.TimerHandle]] = {}
        self._failures: Counter[K] = Counter()

    def __len__(self) -> int:
        return len(self._wanted)

    def add(self, key: K) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._working:
                self._ready.put_nowait(key)

    def add_after(self, key: K, seconds: float) -> None:
        """Of two times for one key, the earlier holds."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if key not in self._timers or due < self._timers[key][0]:
            self._cancel_timer(key)
            self._timers[key] = due, loop.call_later(seconds, self._ring, key)

    async def take(self) -> K:
        """The next key. Its timer is dropped, as the worker will decide anew when to come back."""
        key = await self._ready.get()
        self._wanted.remove(key)
        self._working.add(key)
        self._cancel_timer(key)
        return key

    def done(self, key: K, *, failed: bool = False) -> None:
        """A key that failed comes back by itself, later each time."""
        self._working.remove(key)
        if failed:
            self._failures[key] += 1
            self.add_after(key, self._backoff.delay(self._failures[key]))
        else:
            self._failures.pop(key, None)
        if key in self._wanted:
            self._ready.put_nowait(key)

    def _ring(self, key: K) -> None:
        del self._timers[key]
        self.add(key)

    def _cancel_timer(self, key: K) -> None:
        if timer := self._timers.pop(key, None):
            timer[1].cancel()
