"""Runs the parts of the proxy side by side. One that fails is started again, and stops no other."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator

from wherry.client.asynchronous import Client
from wherry.client.backoff import Backoff
from wherry.client.config import load_config
from wherry.client.events import Recorder
from wherry.client.informer import Informers

from .context import NODE_DNS_ADDRESS, Loop, NodeContext, Settings
from .kernel import run_ip

log = logging.getLogger(__name__)

RESTART = Backoff(first_seconds=0.1, most_seconds=10)


async def run(settings: Settings) -> None:
    await run_ip([f"address replace {NODE_DNS_ADDRESS}/32 dev lo scope host"])
    async with Client(load_config(settings.credentials / "kubeconfig"), "kube-proxy") as client:
        events = Recorder(client, "kube-proxy", settings.name)
        node = NodeContext(client, Informers(client), events, settings)
        loops = {name: setup(node) for name, setup in _parts(settings)}
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(node.informers.run(), name="informers")
            tasks.create_task(events.run(), name="events")
            for name, loop in loops.items():
                tasks.create_task(keep_running(name, loop), name=name)


def _parts(settings: Settings) -> Iterator[tuple[str, Callable[[NodeContext], Loop]]]:
    yield from ()


async def keep_running(name: str, loop: Loop) -> None:
    failures = 0
    while True:
        began = time.monotonic()
        try:
            await loop.run()
        except Exception:
            log.exception("%s failed, and will be started again", name)
        failures = 1 if time.monotonic() - began > RESTART.most_seconds else failures + 1
        await asyncio.sleep(RESTART.delay(failures))
