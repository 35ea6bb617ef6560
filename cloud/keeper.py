"""Starts the gateway again the moment that it has ended, since the whole API is behind it.

Only one container can publish a port, so it can have no twin. Docker's restart policy covers a
crash, but not a kill. A cluster that is being stopped stops us first.
"""

import asyncio
import logging

from .engine import DockerEngine, EngineError
from .machines import Machines

log = logging.getLogger(__name__)

PAUSE_SECONDS = 0.5  # So that one which cannot start does not keep the engine busy.


class Keeper:
    def __init__(self, engine: DockerEngine, machines: Machines, container: str) -> None:
        self._engine, self._name, self._due = engine, container, asyncio.Event()
        machines.listen(lambda name: self._due.set() if name in (container, None) else None)

    async def run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            try:
                await self._start_if_ended()
            except EngineError as error:
                log.warning("cannot start %s: %s", self._name, error)
                self._due.set()
            await asyncio.sleep(PAUSE_SECONDS)

    async def _start_if_ended(self) -> None:
        found = await self._engine.inspect(self._name)
        if found and found.status == "exited":
            log.warning("%s has ended: starting it again", self._name)
            await self._engine.call(lambda api: api.start(found.id))
