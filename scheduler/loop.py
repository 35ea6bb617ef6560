"""The scheduler's shell: feeds `Core` from the watches, and carries out what it decides.

Pods are decided one at a time, so each sees all earlier decisions. Their binds run side by side.
"""

import asyncio
import logging
from collections import Counter

from wherry.api.errors import ApiError
from wherry.api.kinds import NAMESPACES, NODES, PODS
from wherry.api.objects import uid_of
from wherry.api.types import Pod
from wherry.client.asynchronous import Client
from wherry.client.backoff import Backoff
from wherry.client.events import Recorder
from wherry.client.informer import Informers
from wherry.rules import verdicts
from wherry.rules.pods import node_name

from .binding import bind
from .choice import Chosen, NoFit
from .core import SCHEDULER_NAME, Core
from .reports import Report, Reporter
from .views import PodView

log = logging.getLogger(__name__)

MOST_BINDS = 32
REBIND = Backoff(first_seconds=0.1, most_seconds=10)
RETRY_SECONDS = 60  # In case a change could help a parked pod in a way that we did not foresee.


class Scheduler:
    """For one term of leadership."""

    def __init__(self, client: Client, identity: str, retry_seconds: float = RETRY_SECONDS) -> None:
        self._client, self._retry_seconds = client, retry_seconds
        self._core = Core()
        self._stirred = asyncio.Event()
        self._free_binds = asyncio.Semaphore(MOST_BINDS)
        self._failed_binds: Counter[str] = Counter()
        self._events = Recorder(client, SCHEDULER_NAME, identity)
        self._informers = informers = Informers(client)
        self._pods = informers.of(PODS)
        self._reporter = Reporter(client, self._pods, self._events)
        self._pods.listen(self._core.pod_changed)
        self._pods.listen(self._forget_failures)
        informers.of(NODES).listen(self._core.node_changed)
        informers.of(NAMESPACES).listen(self._core.namespace_changed)
        for kind in PODS, NODES, NAMESPACES:
            informers.of(kind).listen(lambda _old, _new: self._stirred.set())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for part in self._informers, self._events, self._reporter:
                tasks.create_task(part.run(), name=f"scheduler/{type(part).__name__}")
            tasks.create_task(self._retry_on_a_timer(), name="scheduler/retry")
            await self._informers.synced()  # Without all its pods, a full node looks empty.
            while True:
                await self._free_binds.acquire()
                pod = await self._next_pod()
                if node := self._decide(pod):
                    tasks.create_task(self._bind(pod, node), name=f"scheduler/bind/{pod.key}")
                else:
                    self._free_binds.release()
                await asyncio.sleep(0)  # A long queue must not starve the watches.

    async def _next_pod(self) -> PodView:
        while (pod := self._core.take()) is None:
            self._stirred.clear()
            await self._stirred.wait()
        return pod

    def _decide(self, pod: PodView) -> str | None:
        try:
            outcome = self._core.decide(pod)
        except Exception as error:  # One bad pod must hold up no other.
            log.exception("cannot schedule %s", pod.key)
            self._reporter.report(pod.key, pod.uid, Report("SchedulerError", repr(error)))
            return None
        if isinstance(outcome, Chosen):
            self._reporter.withdraw(pod.uid)
            return outcome.node
        if isinstance(outcome, NoFit):
            report = Report("Unschedulable", outcome.message, verdicts.record(outcome.rejections))
            self._reporter.report(pod.key, pod.uid, report)
        return None

    async def _bind(self, pod: PodView, node: str) -> None:
        subject = self._pods.get(pod.key)
        try:
            if await bind(self._client, pod.key, pod.uid, node) and subject:
                message = f"Successfully assigned {pod.key} to {node}"
                self._events.normal(subject, "Scheduled", message)
            return
        except ApiError as error:
            why = f"Binding rejected: {error}"
        finally:
            self._free_binds.release()
        await self._back_off(pod, why)

    async def _back_off(self, pod: PodView, why: str) -> None:
        if not self._core.is_assumed(pod.uid):
            return
        log.warning("%s: %s", pod.key, why)
        self._reporter.report(pod.key, pod.uid, Report("SchedulerError", why))
        self._failed_binds[pod.uid] += 1
        self._core.bind_failed(pod.uid)
        self._stirred.set()
        await asyncio.sleep(REBIND.delay(self._failed_binds[pod.uid]))
        self._core.retry(pod.uid)
        self._stirred.set()

    def _forget_failures(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or node_name(new)):
            self._failed_binds.pop(uid_of(old), None)

    async def _retry_on_a_timer(self) -> None:
        while True:
            await asyncio.sleep(self._retry_seconds)
            self._core.retry_all()
            self._stirred.set()
