"""One run: the real controllers and scheduler weather a storm, and must then come to rest.

All chance comes from the seed and all time from the virtual clock, so a seed replays exactly.
"""

import asyncio
import gc
import logging
import random
from contextlib import ExitStack
from functools import cache
from ipaddress import IPv4Network
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from wherry.api import times
from wherry.client.events import Recorder
from wherry.controllers import deletion, deployments, replica_sets, workloads
from wherry.controllers.context import Context, Settings
from wherry.controllers.informers import SharedInformers
from wherry.controllers.nodes import pod_garbage
from wherry.controllers.teams import budgets
from wherry.scheduler.loop import Scheduler

from . import clock
from .faults import Weather, keep_running
from .nodes import Kubelets
from .rules import Rules
from .store import Store
from .story import Story

STORM_SECONDS, SETTLING_SECONDS, QUIET_SECONDS = 130, 3600, 900
MOST_WRITES = 20_000
LOOPS = [
    *(deployments.setup, replica_sets.setup, *workloads.LOOPS),
    *(deletion.setup, pod_garbage.setup, budgets.setup),
]


class Outcome(NamedTuple):
    faults: list[str]
    writes: int
    crashes: int
    history: dict


def simulate(seed):
    faults = []
    with ExitStack() as stack:
        stack.enter_context(patch.object(times, "now", clock.now))
        stack.enter_context(patch.object(gc, "freeze", lambda: None))
        stack.callback(random.setstate, random.getstate())
        random.seed(seed)  # For generated names and jitter.
        log, errors = logging.getLogger("wherry"), _Errors(faults)
        stack.enter_context(patch.multiple(log, handlers=[errors], propagate=False))
        runner = stack.enter_context(asyncio.Runner(loop_factory=clock.VirtualLoop))
        runner.get_loop().set_exception_handler(lambda _, context: faults.append(repr(context)))
        return runner.run(_run(Weather(random.Random(seed)), faults))


async def _run(weather, faults):
    store = Store()
    rules, story = Rules(store, Kubelets(store, weather), faults), Story(store, weather.dice)
    story.begin()
    async with asyncio.TaskGroup() as tasks:
        running = [
            tasks.create_task(keep_running(each, store, weather))
            for each in (_controllers, _scheduler)
        ]
        running.append(tasks.create_task(_storm(story, weather)))
        await _settle(rules, weather, faults)
        for task in running:
            task.cancel()
    return Outcome(list(faults), weather.writes, weather.crashes, store.history)


async def _storm(story, weather):
    await story.meddle(STORM_SECONDS)
    weather.stormy = False


async def _settle(rules, weather, faults):
    while weather.stormy or any(rules.unsettled()):
        if clock.seconds() > SETTLING_SECONDS or weather.writes > MOST_WRITES:
            faults += [f"it does not converge: {each}" for each in rules.unsettled()]
        if faults:
            return
        await asyncio.sleep(5)
    await asyncio.sleep(180)  # A budget remembers an eviction for two minutes.
    before = weather.writes
    await asyncio.sleep(QUIET_SECONDS)
    if weather.writes != before:
        faults.append(f"it does not come to rest: {weather.writes - before} more writes")
    faults += [f"it does not stay converged: {each}" for each in rules.unsettled()]


async def _controllers(client):
    settings = Settings(Path(), IPv4Network("10.244.0.0/16"), node_grace_seconds=40)
    unheard = cache(lambda name: Recorder(client, name))
    context = Context(client, SharedInformers(client), unheard, settings, clock.now)
    async with asyncio.TaskGroup() as tasks:
        for setup in LOOPS:
            tasks.create_task(setup(context).run())
        tasks.create_task(context.informers.run())


async def _scheduler(client):
    await Scheduler(client, "simulated").run()


class _Errors(logging.Handler):
    """A loop survives its own bugs and invalid writes, by logging them. Here they are faults."""

    def __init__(self, faults):
        super().__init__(logging.WARNING)
        self._faults = faults

    def emit(self, record):
        if record.levelno >= logging.ERROR or " is invalid: " in record.getMessage():
            self._faults.append(self.format(record))
