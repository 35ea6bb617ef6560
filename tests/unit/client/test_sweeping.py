"""A daemon frees old cycles, though it makes too few objects for Python to look."""

import asyncio
import gc
import weakref

from wherry.client.daemon import keep_sweeping


class Cycle:
    def __init__(self):
        self.itself = self


async def test_an_old_cycle_is_freed():
    freed, cycle = asyncio.Event(), Cycle()
    weakref.finalize(cycle, freed.set)
    gc.collect()  # It is now in the oldest generation.
    del cycle
    async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
        sweeping = tasks.create_task(keep_sweeping(0.01))
        await freed.wait()
        sweeping.cancel()
    assert freed.is_set()
