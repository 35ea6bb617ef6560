"""The fast path of node failure: reads the Node, then inspects its container, then acts.

That order is what makes it safe (see `fencing`). No timer or rate limit stands between Docker's
word that a container was killed and the taint.
"""

import asyncio
import logging
from contextlib import aclosing, suppress
from datetime import datetime, timedelta

from wherry.api import times
from wherry.api.kinds import NODES, PODS
from wherry.api.objects import Key, annotations_of, key_of, name_of
from wherry.api.selectors import field_term
from wherry.api.types import Node
from wherry.client.asynchronous import Client
from wherry.client.controller import Controller
from wherry.client.events import Recorder
from wherry.client.informer import Informers
from wherry.rules.fencing import holds_up_return

from .engine import EngineError
from .fate import Dead, Running, Undecided
from .fencing import STOPPED_ANNOTATION, container_of, is_on, plan
from .machines import Machines

log = logging.getLogger(__name__)

WORKERS = 16
PATIENCE_SECONDS = 2  # How long a worker waits, on the engine or on pods, before it looks afresh.


class Fencer:
    def __init__(
        self,
        client: Client,
        informers: Informers,
        events: Recorder,
        machines: Machines,
        cluster: str,
    ) -> None:
        self._client, self._events, self._machines = client, events, machines
        self._cluster = cluster
        self._nodes = informers.of(NODES)
        self._controller = Controller("fencing", self._reconcile, workers=WORKERS)
        self._controller.watch(self._nodes, lambda node: self._keys([node], None))
        machines.listen(self._wake)

    async def run(self) -> None:
        await self._machines.connected.wait()
        await self._controller.run()

    async def _reconcile(self, key: Key) -> datetime | None:
        node = self._nodes.get(key)
        if node is None or not (container := container_of(node, self._cluster)):
            return None
        try:
            stopped_run = annotations_of(node).get(STOPPED_ANNOTATION, "")
            fate, exists = await self._machines.look(container, stopped_run)
        except EngineError as error:
            log.debug("cannot inspect %s: %s", container, error)
            return times.now() + timedelta(seconds=PATIENCE_SECONDS)
        engine_id = self._machines.engine_id
        if not is_on(node, engine_id, exists=exists, running=isinstance(fate, Running)):
            return None
        step = plan(node, fate, engine_id, times.now())
        if step and step.lifts and not await self._pods_are_gone(node):
            return times.now()
        if step:
            await self._client.patch(NODES, key, step.patch, subresource=step.subresource)
            if step.fences and isinstance(fate, Dead):
                message = f"Container {container} {fate.cause}: its pods are replaced at once"
                log.info("fenced %s. %s", key, message)
                self._events.warning(node, "Fenced", message)
            elif step.lifts:
                log.info("%s is back", key)
                self._events.normal(node, "Unfenced", f"Container {container} has booted again")
        if isinstance(fate, Undecided):
            return times.now() + timedelta(seconds=fate.until - self._machines.clock())
        return None

    async def _pods_are_gone(self, node: Node) -> bool:
        """If not, waits a while for one to change. We keep no cache of pods for so rare a need."""
        on_node = field_term("spec.nodeName", name_of(node))
        pods = await self._client.list(PODS, fields=on_node)
        if not any(holds_up_return(pod, node) for pod in pods.items):
            return True
        async with aclosing(self._client.watch(PODS, pods.version, fields=on_node)) as changes:
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await anext(changes, None)
        return False

    def _wake(self, container: str | None) -> None:
        for key in self._keys(list(self._nodes.all()), container):
            self._controller.queue.add(key)

    def _keys(self, nodes: list[Node], container: str | None) -> list[Key]:
        """Of the Nodes that run in that container, or with None in any of this cluster's."""
        named = ((node, container_of(node, self._cluster)) for node in nodes)
        return [key_of(node) for node, name in named if name and container in (None, name)]
