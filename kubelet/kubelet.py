"""One node's kubelet: it hands each pod to a worker, and decides when pods may start at all.

They may start only after the API holds this boot's id, never while the node is tainted
out-of-service, and after that taint only on the word of a fresh list. So a pod that was replaced
while this node was dead never runs here again. Nothing is removed before the first list is in.
"""

import asyncio
import logging
import random
from collections import Counter
from contextlib import suppress
from functools import partial

from wherry.api.errors import ApiError, Conflict, Unreachable
from wherry.api.kinds import NODES, PODS
from wherry.api.objects import Key, dig, is_deleting, uid_of
from wherry.api.types import Node, Pod
from wherry.client.asynchronous import Client
from wherry.client.events import Recorder
from wherry.client.informer import Informer
from wherry.rules.pods import is_finished
from wherry.rules.taints import OUT_OF_SERVICE, has_taint

from . import node as own_node
from .admission import Refusal, refusals
from .claims import reclaim
from .context import NodeContext, Settings
from .lender import Lender
from .pressure import Pressure
from .runtime import Runtime, RuntimeFailure
from .sources import Sources
from .worker import PodWorker

log = logging.getLogger(__name__)

ORPHAN_GRACE_SECONDS = 2


class Kubelet:
    def __init__(
        self,
        settings: Settings,
        client: Client,
        runtime: Runtime,
        sources: Sources,
        lender: Lender | None = None,
    ) -> None:
        self.settings, self.runtime = settings, runtime
        self.pods = Informer(client, PODS, fields=f"spec.nodeName={settings.name}")
        self.workers: dict[str, PodWorker] = {}
        self._client, self._sources, self._lender = client, sources, lender
        self._nodes = Informer(client, NODES, fields=f"metadata.name={settings.name}")
        self._key = Key("", settings.name)
        self._tasks = asyncio.TaskGroup()
        self._arrivals: dict[str, Pod] = {}  # Pods that have no worker yet.
        self._orphans: set[str] = set()
        self._runtime_problem = ""
        self._fenced = 0  # How often the node has been seen tainted out-of-service.
        self._status_due, self._admission_due = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        machine = await self.runtime.connect()
        node = await own_node.register(self._client, self.settings, machine)
        events = Recorder(self._client, "kubelet", self.settings.name)
        self.context = NodeContext(
            self.settings,
            self._client,
            self.runtime,
            machine,
            self._sources,
            events,
            node,
            self._lender,
        )
        log.info("%s is registered, with boot id %s", self.settings.name, machine.info["bootID"])
        events.normal(node, "Starting", "Starting kubelet.")
        self._nodes.listen(self._node_changed)
        self.pods.listen(self._pod_changed)
        async with self._tasks as tasks:
            for loop in self._beat, events.run, self._nodes.run, self._keep_status:
                tasks.create_task(loop(), name=f"{self.settings.name}/{loop.__qualname__}")
            await self._nodes.synced.wait()
            # The Node first: a list of pods is of use only if it was made with the taint gone.
            listed_after = self._fenced if self._in_service() else -1
            tasks.create_task(self.pods.run(), name=f"{self.settings.name}/pods")
            await self.pods.synced.wait()
            tasks.create_task(self.runtime.watch(self), name=f"{self.settings.name}/runtime")
            tasks.create_task(reclaim(self.context), name=f"{self.settings.name}/reclaim")
            if meter := self.runtime.meter:
                pressure = Pressure(self.context, meter, self.workers, self._status_due.set)
                tasks.create_task(pressure.run(), name=f"{self.settings.name}/pressure")
            await self._admit_for_ever(listed_after)

    def pod_changed(self, uid: str) -> None:
        if worker := self.workers.get(uid):
            worker.runtime_changed()
        elif uid not in self._arrivals and uid not in self._orphans:
            self._orphans.add(uid)
            self._tasks.create_task(self._remove_orphan(uid), name=f"orphan/{uid}")

    def images_changed(self) -> None:
        for worker in self.workers.values():
            worker.images_changed()

    def health_changed(self, problem: str) -> None:
        if problem != self._runtime_problem:
            self._runtime_problem = problem
            self._status_due.set()

    def _node_changed(self, _: Node | None, node: Node | None) -> None:
        if node:
            self.context.node = node
        if not self._in_service():
            self.context.may_start = False
            self._fenced += 1
        self._status_due.set()
        self._admission_due.set()

    def _in_service(self) -> bool:
        return not has_taint(self.context.node, OUT_OF_SERVICE)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        uid = uid_of(new or old or {})
        if worker := self.workers.get(uid):
            if new:
                worker.update(new)
            elif old:
                worker.forget(old)
        elif new:
            self._arrivals[uid] = new
            self._admission_due.set()
        elif self._arrivals.pop(uid, None):
            self.pod_changed(uid)

    async def _admit_for_ever(self, listed_after: int) -> None:
        while True:
            self._admission_due.clear()
            while self._in_service() and listed_after != self._fenced:
                listed_after = self._fenced
                await self.pods.refresh()
            if self._in_service() and not self.context.may_start:
                self.context.may_start = True
                for worker in self.workers.values():
                    worker.wake()
            for pod in sorted(self._arrivals.values(), key=_seniority):
                await self._admit(uid_of(pod))
            await self._admission_due.wait()

    async def _admit(self, uid: str) -> None:
        pod = self._arrivals.get(uid)
        refusal = self._refusal(pod) if pod and self.context.may_start else None
        if pod and refusal:
            await self._nodes.refresh()  # The scheduler may have seen a newer Node than we have.
            refusal = self._refusal(pod)
        if not (pod := self._arrivals.get(uid)) or (_is_new(pod) and not self.context.may_start):
            return
        worker = PodWorker(self.context, self._arrivals.pop(uid), partial(self._used_beside, uid))
        self.workers[uid] = worker
        if refusal:
            worker.holds_resources = False
            worker.end(refusal.reason, f"Pod was rejected: {refusal.message}")
        task = self._tasks.create_task(worker.run(), name=f"pod/{uid}")
        task.add_done_callback(lambda _: self.workers.pop(uid))

    def _refusal(self, pod: Pod) -> Refusal | None:
        if not _is_new(pod):
            return None
        used = self._used_beside(uid_of(pod))
        specs = [worker.pod["spec"] for worker in self.workers.values() if worker.holds_resources]
        return next(refusals(pod, self.context.node, used, specs, self.context.pressures), None)

    def _used_beside(self, uid: str) -> Counter[str]:
        used: Counter[str] = Counter()
        for other, worker in self.workers.items():
            if worker.holds_resources and other != uid:
                used.update(worker.grant.footprint)
        return used

    async def _remove_orphan(self, uid: str) -> None:
        """What is left of a pod that was deleted while we were away."""
        try:
            while True:
                try:
                    for run in (await self.runtime.observe(uid)).runs:
                        if not run.exit:
                            await self.runtime.stop(run.id, ORPHAN_GRACE_SECONDS)
                    return await self.runtime.remove_pod(uid)
                except (OSError, RuntimeFailure) as error:
                    log.warning("cannot remove what is left of the pod %s: %s", uid, error)
                    await asyncio.sleep(own_node.HEARTBEAT_SECONDS)
        finally:
            self._orphans.remove(uid)

    async def _keep_status(self) -> None:
        failures = 0
        while True:
            await self._status_due.wait()
            self._status_due.clear()
            if not (node := self._nodes.get(self._key)):
                continue  # As in Kubernetes, a deleted Node comes back only with a new kubelet.
            try:
                with suppress(Conflict):  # The watch is about to bring the newer Node.
                    machine = self.context.machine
                    troubles = own_node.Troubles(self._runtime_problem, self.context.pressures)
                    await own_node.post_status(self._client, node, self.settings, machine, troubles)
                failures = 0
            except ApiError:
                failures += 1
                await asyncio.sleep(own_node.RETRY.delay(failures))
                self._status_due.set()

    async def _beat(self) -> None:
        """The first pause is of any length, or nodes that start together would beat together.

        After a failure it is more patient, and keeps its connections: if the server is only slow,
        a thousand nodes that connect anew at each attempt would keep it so.
        """
        failures, share = 0, random.random()
        while True:
            try:
                async with asyncio.timeout(own_node.HEARTBEAT_SECONDS * (2 if failures else 1)):
                    if self._nodes.get(self._key) or not self._nodes.synced.is_set():
                        await own_node.renew_lease(self._client, self.context.node)
                failures = 0
            except (ApiError, TimeoutError) as error:
                failures += 1
                if failures == 1:
                    log.warning("%s missed a heartbeat: %r", self.settings.name, error)
                if failures == 1 and isinstance(error, TimeoutError | Unreachable):
                    await self._client.drop_connections()  # The watches are likely dead too.
            if failures:
                await asyncio.sleep(own_node.RETRY.delay(failures))
                share = random.random()  # An outage brings them into step, too.
            else:
                await asyncio.sleep(share * self.settings.heartbeat_seconds)
                share = 1


def _is_new(pod: Pod) -> bool:
    """It has yet to be admitted. One that runs is never refused, whatever has changed since."""
    return not (dig(pod, "status.startTime") or is_finished(pod) or is_deleting(pod))


def _seniority(pod: Pod) -> tuple[bool, str]:
    return _is_new(pod), pod["metadata"].get("creationTimestamp", "")
