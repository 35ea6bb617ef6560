"""What stands between a component and the store: a client that fails, and a process that dies."""

import asyncio
from bisect import bisect_right
from dataclasses import dataclass
from random import Random

from wherry.api.errors import Expired, Unreachable
from wherry.api.objects import clone
from wherry.client.asynchronous import Client
from wherry.client.protocol import WatchEvent
from wherry.client.writes import WriteLog

from . import clock

MOST_LAG_SECONDS = 3


@dataclass
class Weather:
    """The chances are for each write. The storm's end puts a stop to them all."""

    dice: Random
    stormy: bool = True
    lost_request: float = 0.02
    lost_reply: float = 0.03
    crash: float = 0.04
    writes: int = 0
    crashes: int = 0

    def strikes(self, chance):
        return self.stormy and self.dice.random() < chance

    def lag(self):
        return self.dice.uniform(0, MOST_LAG_SECONDS) if self.strikes(0.3) else 0.01


class FaultyClient(Client):
    """The real client above the wire, so it keeps the real log of its writes."""

    def __init__(self, store, weather, crash):
        self.writes = WriteLog()
        self._store, self._weather, self._crash = store, weather, crash
        self._dead = False

    async def send(self, request):
        if request.writes and request.writes.plural == "events":
            return {}
        weather = self._weather
        with self.writes.attempt(request.writes) as written:
            await asyncio.sleep(weather.dice.uniform(0.001, 0.03))
            if self._dead or weather.strikes(weather.lost_request):
                raise Unreachable("the request was lost")
            weather.writes += bool(request.writes)
            before = self._store.revision
            answer = clone(self._store.serve(request))
            revision = self._store.revision if self._store.revision > before else 0
            if revision and weather.strikes(weather.crash):
                self._dead = True  # The leader's term fences off whatever else is on its way.
                self._crash()
            await asyncio.sleep(weather.dice.uniform(0.001, 0.03))
            if revision and weather.strikes(weather.lost_reply):
                raise Unreachable("the reply was lost")
            written(revision)
            return answer

    async def watch(self, kind, since, **_):
        """Each kind lags by itself, so caches also disagree with each other."""
        history, stirred = self._store.history[kind.plural], asyncio.Event()
        place = bisect_right(history, since, key=lambda entry: entry[0])

        def stir(old, new):
            if place < len(history):
                stirred.set()

        self._store.listeners.append(stir)
        try:
            while True:
                while place == len(history):
                    stirred.clear()
                    await stirred.wait()
                _, when, event, thing = history[place]
                if (behind := when + self._weather.lag() - clock.seconds()) > 0:
                    await asyncio.sleep(behind)
                if self._weather.strikes(0.005):
                    raise Expired("too old resource version")
                place += 1
                yield WatchEvent(event, clone(thing))
        finally:
            self._store.listeners.remove(stir)


async def keep_running(component, store, weather):
    """Start `component(client)` afresh after each crash, with nothing left of its memory."""
    while True:
        crashed = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            process = tasks.create_task(component(FaultyClient(store, weather, crashed.set)))
            await crashed.wait()
            process.cancel()
        weather.crashes += 1
        await asyncio.sleep(weather.dice.uniform(0, 2))
