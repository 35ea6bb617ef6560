"""The scheduler's shell: feeds `Core` from the watches, and carries out what it decides.

Pods are decided one at a time, so each sees all earlier decisions. Their binds run side by side.
"""

import asyncio
import logging
import time
from collections import Counter

from wherry.api.errors import ApiError
from wherry.api.kinds import (
    NAMESPACES,
    NODES,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    POD_DISRUPTION_BUDGETS,
    PODS,
    STORAGE_CLASSES,
    Kind,
)
from wherry.api.objects import key_of, uid_of
from wherry.api.types import PersistentVolume, PersistentVolumeClaim, Pod
from wherry.client import instruments
from wherry.client.asynchronous import Client
from wherry.client.backoff import Backoff
from wherry.client.cache import Listener, T
from wherry.client.events import Recorder
from wherry.client.informer import Informers
from wherry.rules import verdicts
from wherry.rules.placement import SCHEDULER_NAME
from wherry.rules.volumes import holder_of

from .binding import bind
from .choice import Chosen, NoFit, Preemption
from .claim_binding import ClaimBinder, MatchFailed
from .core import Core, is_ours
from .eviction import evict
from .reports import Report, Reporter
from .views import PodView

log = logging.getLogger(__name__)

MOST_BINDS = 32
REBIND = Backoff(first_seconds=0.1, most_seconds=10)
RETRY_SECONDS = 60  # In case a change could help a parked pod in a way that we did not foresee.
ATTEMPTS = instruments.Counter(
    "scheduler_schedule_attempts_total", "Attempts to place a pod.", "profile", "result"
)
ATTEMPT_SECONDS = instruments.Histogram(
    "scheduler_scheduling_attempt_duration_seconds", "How long choosing took.", "profile", "result"
)
PENDING = instruments.Gauge("scheduler_pending_pods", "Pods that wait for a node.", "queue")


class Scheduler:
    """For one term of leadership."""

    def __init__(self, client: Client, identity: str, retry_seconds: float = RETRY_SECONDS) -> None:
        self._client, self._retry_seconds = client, retry_seconds
        self._core = Core()
        self._stirred = asyncio.Event()
        self._free_binds = asyncio.Semaphore(MOST_BINDS)
        self._failures: Counter[str] = Counter()
        self._events = Recorder(client, SCHEDULER_NAME, identity)
        self._informers = informers = Informers(client)
        self._pods = informers.of(PODS)
        self._reporter = Reporter(client, self._pods, self._events)
        self._claims = ClaimBinder(client, self._core.cluster)
        self._tasks = asyncio.TaskGroup()
        self._follow(PODS, self._core.pod_changed, self._pod_changed)
        self._follow(NODES, self._core.node_changed)
        self._follow(NAMESPACES, self._core.namespace_changed)
        self._follow(PERSISTENT_VOLUME_CLAIMS, self._core.claim_changed, self._claim_changed)
        self._follow(PERSISTENT_VOLUMES, self._core.volume_changed, self._volume_changed)
        self._follow(STORAGE_CLASSES, self._core.class_changed)
        self._follow(POD_DISRUPTION_BUDGETS, self._core.budget_changed)

    async def run(self) -> None:
        PENDING.read = lambda: (((queue,), n) for queue, n in self._core.pending().items())
        try:
            await self._schedule_for_ever()
        finally:
            PENDING.read = list

    async def _schedule_for_ever(self) -> None:
        async with self._tasks as tasks:
            for part in self._informers, self._events, self._reporter:
                tasks.create_task(part.run(), name=f"scheduler/{type(part).__name__}")
            tasks.create_task(self._retry_on_a_timer(), name="scheduler/retry")
            await self._informers.synced()  # Without all its pods, a full node looks empty.
            while True:
                await self._free_binds.acquire()
                pod = await self._next_pod()
                if chosen := self._decide(pod):
                    tasks.create_task(self._bind(pod, chosen), name=f"scheduler/bind/{pod.key}")
                else:
                    self._free_binds.release()
                await asyncio.sleep(0)  # A long queue must not starve the watches.

    def _follow(self, kind: Kind[T], *listeners: Listener[T]) -> None:
        for listener in listeners:
            self._informers.of(kind).listen(listener)
        self._informers.of(kind).listen(lambda _old, _new: self._stirred.set())

    async def _next_pod(self) -> PodView:
        while (pod := self._core.take()) is None:
            self._stirred.clear()
            await self._stirred.wait()
        return pod

    def _decide(self, pod: PodView) -> Chosen | None:
        began, result = time.perf_counter(), "error"
        try:
            outcome = self._core.decide(pod)
            result = "scheduled" if isinstance(outcome, Chosen) else "unschedulable"
        except Exception as error:  # One bad pod must hold up no other.
            log.exception("cannot schedule %s", pod.key)
            self._reporter.report(pod.key, pod.uid, Report("SchedulerError", repr(error)))
            return None
        finally:
            ATTEMPTS.add(SCHEDULER_NAME, result)
            ATTEMPT_SECONDS.observe(time.perf_counter() - began, SCHEDULER_NAME, result)
        if isinstance(outcome, Chosen):
            self._reporter.withdraw(pod.uid)
            return outcome
        if isinstance(outcome, NoFit):
            preemption, record = (
                outcome.preemption or Preemption(),
                verdicts.record(outcome.rejections),
            )
            report = Report("Unschedulable", outcome.message, record, preemption.node)
            self._reporter.report(pod.key, pod.uid, report)
            for victim in preemption.victims:
                evicting = self._evict(victim, pod, preemption.node)
                self._tasks.create_task(evicting, name=f"scheduler/evict/{victim.key}")
        return None

    async def _bind(self, pod: PodView, chosen: Chosen) -> None:
        """It comes with one of the free binds, and gives that back."""
        try:
            try:
                requests = [(match, await self._claims.request(match)) for match in chosen.matches]
                if not requests:
                    await self._assign(pod, chosen.node)
                    return
            finally:
                self._free_binds.release()  # A provisioner that is slow must hold up no other pod.
            await self._claims.wait(pod.uid, requests, lambda: self._core.is_assumed(pod.uid))
            if self._core.is_assumed(pod.uid):
                await self._assign(pod, chosen.node)
            return
        except MatchFailed as error:
            why = f'running PreBind plugin "VolumeBinding": binding volumes: {error}'
        except ApiError as error:
            why = f"Binding rejected: {error}"
        if self._core.is_assumed(pod.uid):
            self._reporter.report(pod.key, pod.uid, Report("SchedulerError", why))
            self._core.bind_failed(pod.uid)
            await self._back_off(pod, why)

    async def _assign(self, pod: PodView, node: str) -> None:
        subject = self._pods.get(pod.key)
        if await bind(self._client, pod.key, pod.uid, node) and subject:
            self._events.normal(subject, "Scheduled", f"Successfully assigned {pod.key} to {node}")

    async def _evict(self, victim: PodView, pod: PodView, node: str) -> None:
        subject = self._pods.get(victim.key)
        try:
            if subject and uid_of(subject) == victim.uid and await evict(self._client, subject):
                message = f"Preempted by pod {pod.uid} on node {node}"
                self._events.normal(subject, "Preempted", message)
        except ApiError as error:
            self._core.eviction_failed(victim.uid)
            await self._back_off(pod, f"cannot preempt {victim.key}: {error}")

    async def _back_off(self, pod: PodView, why: str) -> None:
        log.warning("%s: %s", pod.key, why)
        self._stirred.set()
        if self._core.is_waiting(pod.uid):
            self._failures[pod.uid] += 1
            await asyncio.sleep(REBIND.delay(self._failures[pod.uid]))
            self._core.retry(pod.uid)
            self._stirred.set()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or not is_ours(new)):
            self._failures.pop(uid_of(old), None)
            self._claims.notify(uid_of(old))

    def _claim_changed(
        self, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None
    ) -> None:
        self._claims.notify(key_of(new or old or {}))

    def _volume_changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        for volume in filter(None, (old, new)):
            self._claims.notify(holder_of(volume))

    async def _retry_on_a_timer(self) -> None:
        while True:
            await asyncio.sleep(self._retry_seconds)
            self._core.retry_all()
            self._stirred.set()
