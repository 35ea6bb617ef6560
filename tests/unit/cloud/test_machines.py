import asyncio
from contextlib import asynccontextmanager

from wherry.cloud.engine import Container, EngineError, Happening
from wherry.cloud.fate import Dead
from wherry.cloud.machines import Machines


class FlakyEngine:
    """It tells of a stop, and hangs up. By the time it is back, a later run is crashing."""

    def __init__(self):
        self.connections = 0

    async def identity(self):
        return "engine"

    async def inspect(self, _name):
        return Container("id", "restarting", 1, "later run")

    @asynccontextmanager
    async def happenings(self):
        self.connections += 1
        yield self._stream()

    async def _stream(self):
        if self.connections > 1:
            await asyncio.Event().wait()
        for action in "die", "stop":
            yield Happening("node", action)
        raise EngineError("gone")


async def test_after_a_reconnection_all_get_a_look_and_old_events_count_no_more():
    machines, woken = Machines(FlakyEngine()), asyncio.Queue()
    machines.listen(woken.put_nowait)
    async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
        following = tasks.create_task(machines.run())
        assert [await woken.get() for _ in range(4)] == [None, "node", "node", None]
        assert await machines.look("node", "") == (Dead("died with exit code 1"), True)
        following.cancel()
