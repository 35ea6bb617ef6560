"""Runs the parts of the proxy side by side. One that fails is started again, and stops no other."""

import asyncio
import logging
import os
import time
from collections.abc import Iterator
from importlib import import_module

from wherry.api.kinds import PODS
from wherry.client.asynchronous import Client
from wherry.client.backoff import Backoff
from wherry.client.config import load_config
from wherry.client.events import Recorder
from wherry.client.informer import Informers
from wherry.client.monitoring import MetricsPort
from wherry.failure import Failure

from .context import NODE_DNS_ADDRESS, Loop, NodeContext, Settings
from .kernel import run_ip
from .node_rules import PROXY_GROUP
from .rules import Rules
from .tunnels import Tunnels

log = logging.getLogger(__name__)

RESTART = Backoff(first_seconds=0.1, most_seconds=10)
METRICS_PORT = 10249


async def run(settings: Settings) -> None:
    await _prepare()
    config = load_config(settings.credentials / "proxy-kubeconfig")
    async with Client(config, "kube-proxy") as client:
        events = Recorder(client, "kube-proxy", settings.name)
        node = NodeContext(client, Informers(client, {PODS: "spec.nodeName!="}), events, settings)
        loops: dict[str, Loop] = {"rules": Rules(node), "tunnels": Tunnels(node)}
        loops.update(_servers(node))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(node.informers.run(), name="informers")
            tasks.create_task(events.run(), name="events")
            port = MetricsPort(client, settings.credentials, "kube-proxy", METRICS_PORT)
            tasks.create_task(port.run(address=str(settings.address)), name="metrics-port")
            for name, loop in loops.items():
                tasks.create_task(keep_running(name, loop), name=name)


async def _prepare() -> None:
    try:
        os.setgid(PROXY_GROUP)
    except OSError as error:
        raise Failure(f"cannot join group {PROXY_GROUP}: the proxy must run as root") from error
    await run_ip([f"address replace {NODE_DNS_ADDRESS}/32 dev lo scope host"])


def _servers(node: NodeContext) -> Iterator[tuple[str, Loop]]:
    """Imported here, so that one that is turned off costs no memory."""
    for name in ["dns", "ingress"] if node.settings.ingress else ["dns"]:
        try:
            yield name, import_module(f".{name}", __package__).setup(node)
        except Exception:
            log.exception("%s cannot be set up, and the proxy runs without it", name)


async def keep_running(name: str, loop: Loop) -> None:
    failures = 0
    while True:
        began = time.monotonic()
        try:
            await loop.run()
        except* Failure as group:
            log.error("%s: %s", name, group.exceptions[0])
        except* Exception:
            log.exception("%s failed, and will be started again", name)
        failures = 1 if time.monotonic() - began > RESTART.most_seconds else failures + 1
        await asyncio.sleep(RESTART.delay(failures))
