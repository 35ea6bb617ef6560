"""The slow path of node failure: notices silent nodes, and acts on the triage.

Nothing polls. Each node has a timer that its heartbeats push back, and the triage runs only while
some node is unwell. Every write holds only for the version of the object that it was decided on.
"""

import asyncio
import time
from collections.abc import Callable
from datetime import datetime, timedelta

from wherry.api.errors import ApiError, Conflict, NotFound
from wherry.api.extensions import NODE_LEASE_NAMESPACE
from wherry.api.kinds import LEASES, NODES, PODS
from wherry.api.objects import Key, condition, conditions_of, dig, key_of, name_of, namespace_of
from wherry.api.types import Lease, Node, Pod
from wherry.client.controller import Controller, itself
from wherry.rules.fencing import is_known_dead
from wherry.rules.nodes import readiness, taints_patch
from wherry.rules.pods import is_ready, node_name

from ..context import Context
from . import triage
from .heartbeats import Heartbeats, is_status_beat, unknown_conditions
from .pod_status import amend, its_node


def is_stale_ready(pod: Pod, node: Node, *, silent: bool) -> bool:
    """Whether the pod of a lost node claims a readiness that nobody stands behind.

    A kubelet that reports its node not ready is still there. If it has called a pod Ready since,
    we let that stand, or we would overwrite each other for ever.
    """
    if not is_ready(pod):
        return False
    if silent or is_known_dead(node):
        return readiness(node) != "True"
    pod_since, node_since = (condition(x, "Ready").get("lastTransitionTime") for x in (pod, node))
    return readiness(node) == "False" and (pod_since or "") < (node_since or "")


class LifeCycle:
    def __init__(self, context: Context, clock: Callable[[], float] = time.monotonic) -> None:
        self._context, self._clock = context, clock
        self._events = context.events("node-controller")
        self._nodes, self._pods = context.informers.of(NODES), context.informers.of(PODS)
        self._leases = context.informers.of(LEASES)
        self._pods_on = self._pods.index(its_node)
        self._beats = Heartbeats(context.settings.node_grace_seconds, clock())
        self._last_taints: dict[triage.Zone, float] = {}
        self._unwell: set[str] = set()
        self._lost: set[str] = set()

        self._silence = Controller("node-silence", self._notice_silence, now=context.now)
        self._silence.watch(self._nodes, itself)
        self._triage = Controller("node-triage", self._act_on_triage, workers=1, now=context.now)
        self._triage.reads(self._nodes)
        self._readiness = Controller("pod-readiness", self._withdraw_readiness, now=context.now)
        self._readiness.watch(self._pods, self._if_on_lost_node)
        self._readiness.reads(self._nodes)
        self._nodes.listen(self._node_changed)
        self._leases.listen(self._lease_changed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for controller in self._silence, self._triage, self._readiness:
                tasks.create_task(controller.run(), name=controller.name)

    async def _notice_silence(self, key: Key) -> datetime | None:
        node = self._nodes.get(key)
        if node is None or is_known_dead(node):
            return None
        if not self._is_silent(key.name):
            return self._wall_time(self._beats.silent_at(key.name))
        conditions = unknown_conditions(node, self._context.now())
        if conditions == list(conditions_of(node)):
            return None
        await self._listen_closely(key.name)
        if not self._is_silent(key.name):
            return self._wall_time(self._beats.silent_at(key.name))
        version = {"resourceVersion": node["metadata"]["resourceVersion"]}
        patch = {"metadata": version, "status": {"conditions": conditions}}
        await self._context.client.patch(NODES, key, patch, subresource="status")
        if readiness(node) == "True":
            self._events.normal(node, "NodeNotReady", f"Node {key} status is now: NodeNotReady")
        return None

    async def _listen_closely(self, name: str) -> None:
        """A watch that lags, or an API that is away, looks just like a silent node."""
        key = Key(NODE_LEASE_NAMESPACE, name)
        try:
            live = await self._context.client.find(LEASES, key)
        except ApiError:
            self._beats.excuse_all(self._clock())
            raise
        self._lease_changed(self._leases.get(key), live)

    async def _act_on_triage(self, _: None) -> datetime | None:
        nodes = {name_of(node): node for node in self._nodes.all()}
        todo = triage.plan(nodes.values(), self._beats, self._last_taints, self._clock())
        newly_lost, self._lost = todo.lost - self._lost, todo.lost
        for name in newly_lost:
            self._check_pods_on(name)
        refusals = []
        for name, taint_key in todo.retaint.items():
            node = nodes[name]
            taints = triage.with_taint_key(node, taint_key, self._context.now())
            try:
                await self._context.client.patch(NODES, key_of(node), taints_patch(node, taints))
            except (Conflict, NotFound):
                continue  # The node has changed, and that brings us round again.
            except ApiError as error:
                refusals.append(error)  # It must not keep the other nodes waiting.
                continue
            if name in todo.paced:
                self._last_taints[triage.zone_of(node)] = self._clock()
        if refusals:
            raise refusals[0]
        return None if todo.wake_at is None else self._wall_time(todo.wake_at)

    async def _withdraw_readiness(self, key: Key) -> None:
        """One pod at a time, so that a node which recovers meanwhile keeps the rest."""
        if (pod := self._pods.get(key)) is None or (name := node_name(pod)) not in self._lost:
            return
        node = self._nodes.get(Key("", name))
        if node and is_stale_ready(pod, node, silent=self._is_silent(name)):
            await amend(self._context, pod, {"type": "Ready", "status": "False"})
            self._events.warning(pod, "NodeNotReady", "Node is not ready")

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        name = name_of(new or old or {})
        if new is None:
            self._beats.forget(name)
        elif old is None or is_status_beat(old, new):
            self._hear(name)
        if self._unwell:
            self._triage.queue.add(None)
        if new and (readiness(new) in triage.TAINT_KEYS or triage.taint_key(new)):
            self._unwell.add(name)
            self._triage.queue.add(None)
        else:
            self._unwell.discard(name)
        if name in self._lost:
            self._check_pods_on(name)

    def _lease_changed(self, old: Lease | None, new: Lease | None) -> None:
        if new is None or namespace_of(new) != NODE_LEASE_NAMESPACE:
            return
        renewed = dig(old, "spec.renewTime") != dig(new, "spec.renewTime")
        if renewed and self._nodes.get(Key("", name_of(new))):
            self._hear(name_of(new))

    def _hear(self, name: str) -> None:
        if name in self._unwell or (self._unwell and self._clock() >= self._beats.outage_at):
            self._triage.queue.add(None)
        self._beats.hear(name, self._clock())
        self._silence.queue.add(Key("", name))

    def _check_pods_on(self, name: str) -> None:
        for pod in self._pods_on[name]:
            self._readiness.queue.add(key_of(pod))

    def _if_on_lost_node(self, pod: Pod) -> list[Key]:
        return [key_of(pod)] if node_name(pod) in self._lost else []

    def _is_silent(self, name: str) -> bool:
        return self._clock() >= self._beats.silent_at(name)

    def _wall_time(self, moment: float) -> datetime:
        """For `Controller`, which turns it straight back into a monotonic delay."""
        return self._context.now() + timedelta(seconds=moment - self._clock())


def setup(context: Context) -> LifeCycle:
    return LifeCycle(context)
