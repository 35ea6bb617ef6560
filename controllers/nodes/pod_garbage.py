"""Collects the pods that no kubelet will ever finish off, and finished ones beyond a limit.

Such a pod is marked Failed before it is deleted, so that a Job whose finalizer holds it can count
it. A Node is taken for gone only on the API's own word, never on the cache's.
"""

import asyncio
import heapq
from collections.abc import Collection
from datetime import datetime, timedelta

from wherry.api.kinds import NODES, PODS
from wherry.api.objects import Json, Key, is_deleting, key_of, name_of, uid_of
from wherry.api.types import Node, Pod
from wherry.client.controller import Controller
from wherry.rules.fencing import is_let_go, runs_nothing
from wherry.rules.nodes import readiness
from wherry.rules.pods import is_finished, node_name

from ..context import Context
from .pod_status import amend, disruption, its_node

MOST_FINISHED = 12_500
ORPHANED = disruption("DeletionByPodGC", "PodGC: node no longer exists")


def is_abandoned(pod: Pod, node: Node | None) -> bool:
    """It is being deleted, and there is no kubelet to say that it has ended."""
    if not node_name(pod):
        return is_deleting(pod)
    return is_let_go(pod) and node is not None and runs_nothing(node)


def surplus(finished: Collection[Pod], most: int) -> list[Pod]:
    """Evicted pods go first, as they tell least; then the oldest."""

    def worth(pod: Pod) -> tuple[bool, str]:
        evicted = pod.get("status", {}).get("reason") == "Evicted"
        return not evicted, pod["metadata"]["creationTimestamp"]

    return heapq.nsmallest(max(len(finished) - most, 0), finished, key=worth)


class PodGarbage:
    def __init__(self, context: Context, most_finished: int = MOST_FINISHED) -> None:
        self._context, self._most_finished = context, most_finished
        self._nodes, self._pods = context.informers.of(NODES), context.informers.of(PODS)
        self._pods_on = self._pods.index(its_node)
        self._finished: dict[Key, Pod] = {}
        self._given_up_at: dict[str, datetime] = {}  # For each missing Node that has pods.

        self._abandoned = Controller("abandoned-pods", self._collect_abandoned, now=context.now)
        self._orphans = Controller("orphaned-pods", self._collect_orphans, now=context.now)
        self._surplus = Controller("finished-pods", self._collect_surplus, now=context.now)
        for controller in self._abandoned, self._orphans, self._surplus:
            controller.reads(self._pods)
            controller.reads(self._nodes)
        self._pods.listen(self._pod_changed)
        self._nodes.listen(self._node_changed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for controller in self._abandoned, self._orphans, self._surplus:
                tasks.create_task(controller.run(), name=controller.name)

    async def _collect_abandoned(self, key: Key) -> None:
        if (pod := self._pods.get(key)) and is_abandoned(pod, self._node_of(pod)):
            await self._discard(pod)

    async def _collect_orphans(self, name: str) -> datetime | None:
        """A missing Node gets a grace period, as its kubelet may be about to register it."""
        key, now = Key("", name), self._context.now()
        if self._nodes.get(key) or not self._pods_on[name]:
            self._given_up_at.pop(name, None)
            return None
        grace = timedelta(seconds=self._context.settings.node_grace_seconds)
        if now < (due := self._given_up_at.setdefault(name, now + grace)):
            return due
        left = [pod for pod in self._pods_on[name] if not (is_finished(pod) and is_let_go(pod))]
        if left and await self._context.client.find(NODES, key) is None:
            discards = (self._discard(pod, None if is_finished(pod) else ORPHANED) for pod in left)
            for outcome in await asyncio.gather(*discards, return_exceptions=True):
                if outcome:
                    raise outcome
        return None

    async def _collect_surplus(self, _: None) -> None:
        for pod in surplus(self._finished.values(), self._most_finished):
            await self._discard(pod)

    async def _discard(self, pod: Pod, why: Json | None = None) -> None:
        await amend(self._context, pod, why, failed=True)
        if not is_let_go(pod):
            await self._context.client.delete(PODS, key_of(pod), uid=uid_of(pod), grace_seconds=0)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old or {}
        key, node = key_of(pod), self._node_of(pod)
        if new and is_finished(new) and not is_deleting(new):
            self._finished[key] = new
            if len(self._finished) > self._most_finished:
                self._surplus.queue.add(None)
        else:
            self._finished.pop(key, None)
        if new and is_deleting(new):
            self._abandoned.queue.add(key)
        if node_name(pod) and node is None:
            self._orphans.queue.add(node_name(pod))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        name = name_of(new or old or {})
        if new:
            self._given_up_at.pop(name, None)
            for pod in filter(is_let_go, self._pods_on[name]) if runs_nothing(new) else ():
                self._abandoned.queue.add(key_of(pod))
        elif old:
            if readiness(old) == "Unknown" or runs_nothing(old):  # No kubelet will bring it back.
                self._given_up_at[name] = self._context.now()
            self._orphans.queue.add(name)

    def _node_of(self, pod: Pod) -> Node | None:
        return self._nodes.get(Key("", node_name(pod)))


def setup(context: Context) -> PodGarbage:
    return PodGarbage(context)
