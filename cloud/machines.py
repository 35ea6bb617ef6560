"""Follows the cluster's containers, and tells its listeners when one needs a look.

Docker's events are lossy, so they are only wake-ups: all containers get a look after each
reconnection and on a slow timer, and every answer comes from a fresh inspection.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable

from wherry.client.backoff import Backoff

from .engine import Engine, EngineError
from .fate import Fate, History, fate_of

log = logging.getLogger(__name__)

Listener = Callable[[str | None], object]  # A container's name, or None for all.

RECONNECT = Backoff(first_seconds=0.1, most_seconds=5)
RELIST_SECONDS = 60


class Machines:
    def __init__(self, engine: Engine, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self.engine_id = ""
        self.connected = asyncio.Event()  # Set once we first hear the engine's events.
        self._engine, self._started = engine, clock()
        self._histories: defaultdict[str, History] = defaultdict(History)
        self._listeners: list[Listener] = []

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)

    async def look(self, name: str, stopped_run: str) -> tuple[Fate, bool]:
        """The container's fate as of now, and whether it exists. Raises EngineError."""
        container = await self._engine.inspect(name)
        history = self._histories[name] = self._histories[name].on_seeing(container, self.clock())
        return fate_of(container, history, stopped_run, self._started, self.clock()), bool(
            container
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow(), name="machines/events")
            while True:
                await asyncio.sleep(RELIST_SECONDS)
                self._announce(None)

    async def _follow(self) -> None:
        failures = 0
        while True:
            try:
                self.engine_id = await self._engine.identity()
                async with self._engine.happenings() as happenings:
                    self._catch_up()
                    async for each in happenings:
                        failures = 0
                        self._histories[each.name] = self._histories[each.name].after(each)
                        self._announce(each.name)
            except EngineError as error:
                if not failures:
                    log.warning("%s; until it is back, lost nodes take the slow path", error)
            failures += 1
            await asyncio.sleep(RECONNECT.delay(failures))

    def _catch_up(self) -> None:
        """While we were away, a container may have run and ended again in some other way."""
        for name, history in self._histories.items():
            self._histories[name] = History(seen_alive=history.seen_alive)
        self.connected.set()
        self._announce(None)

    def _announce(self, name: str | None) -> None:
        for listener in self._listeners:
            listener(name)
