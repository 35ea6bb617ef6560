"""One pod's worker: it looks, decides and acts, from the pod's arrival until nothing of it is left.

Each pod has its own, keyed by UID, so a call that hangs holds up that pod alone. The pod leaves the
API only after its last status is stored and the node is clean: a kubelet killed half-way finds the
pod again and finishes the job.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import cast

from wherry.api import times
from wherry.api.objects import (
    Json,
    annotations_of,
    is_deleting,
    key_of,
    labels_of,
    uid_of,
    version_of,
)
from wherry.api.types import Pod, PodStatus
from wherry.client.instruments import Histogram
from wherry.rules.pods import all_containers, is_finished
from wherry.rules.resizing import DEFERRED
from wherry.rules.resources import Amounts

from .actions import RESIZE_ERROR, Actions
from .context import NodeContext
from .facts import (
    SANDBOX,
    VOLUMES,
    Ending,
    Facts,
    Health,
    container_statuses,
    containers_by_name,
    history,
    status_of,
)
from .jobs import Jobs
from .plan import Action, MountVolumes, Release, Stop, Wait, ending_of, grace_seconds, next_actions
from .probes import first_health
from .reporter import Reporter
from .runtime import Observed, RuntimeFailure
from .sizes import Grant, needs_restart
from .status import pod_status

log = logging.getLogger(__name__)

REPORT, CLEAN_UP = "report/", "clean-up/"
EVICTED = "Evicted"
RETRY = timedelta(seconds=1)
RESIZE_RETRY = timedelta(seconds=1)  # While a resize waits for other pods to make room.
# Most pods run within this time, or have stopped, and one write tells it all. A status in between,
# such as "ContainerCreating", only slows them down, so it is sent no sooner and no more often.
QUIET = timedelta(seconds=1)
ABOUT_IMAGES = ("ErrImagePull", "ErrImageNeverPull")
ABOUT_SOURCES = ("FailedMount", "CreateContainerConfigError", "ErrImagePull")
LONGEST_SLEEP_SECONDS = 60  # Timers stand still while a laptop sleeps, and tokens go on ageing.
START_SECONDS = Histogram(
    "kubelet_pod_start_duration_seconds",
    "From the kubelet's first sight of a pod until it runs.",
    bounds=(0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 20, 30, 60, 120, 300, 600),
)


class PodWorker:
    def __init__(
        self, context: NodeContext, pod: Pod, used_by_others: Callable[[], Amounts]
    ) -> None:
        self.pod = pod
        self.is_annotated = bool(annotations_of(pod))  # For those who look through all pods.
        self.grant = Grant(pod)
        self.facts = Facts()
        self.status: PodStatus = pod.get("status", {})  # Our latest view, sent or not.
        self.holds_resources = not is_finished(pod)
        self._context, self._uid = context, uid_of(pod)
        self._tasks = asyncio.TaskGroup()
        self._woken = asyncio.Event()
        self._jobs = Jobs(self._tasks, self.wake)
        self._actions = Actions(context, self._jobs, self._source_changed)
        self._actions.sizes |= {
            (each["name"], each["restartCount"]): each["resources"]
            for each in container_statuses(self.status)
            if "resources" in each and "containerID" in each
        }
        self._used_by_others = used_by_others
        self._outgrown: set[str] = set()
        self._reporter = Reporter(context.client, context.report_turns, self.update)
        self._seen: Observed | None = None  # None when the runtime must be asked again.
        self._health: dict[str, Health] = {}
        self._probing: dict[str, asyncio.Task[None]] = {}
        self._ending: Ending | None = None
        self._arrived_at = times.now()
        self._quiet_until = self._arrived_at + QUIET
        self._volumes_stale = self._gone = self._released = self._removed = False

    def wake(self) -> None:
        self._woken.set()

    def update(self, pod: Pod) -> None:
        if version_of(pod) <= version_of(self.pod):  # The watch repeats our own writes.
            return
        old, self.pod, self.is_annotated = self.pod, pod, bool(annotations_of(pod))
        if is_deleting(pod) and not is_deleting(old):
            self._quiet_until = times.now() + QUIET
        if (labels_of(old), annotations_of(old)) != (labels_of(pod), annotations_of(pod)):
            self._volumes_stale = True
        if old["spec"] != pod["spec"]:
            self._jobs.hurry(ABOUT_IMAGES)
        self.wake()

    def forget(self, last: Pod) -> None:
        """The pod has left the API, perhaps by force, without waiting for us."""
        self.update(last)
        self._gone, self.holds_resources = True, False
        self.end()

    def end(self, reason: str = "", message: str = "") -> None:
        """Stop the pod for good. With a reason, such as a refusal, it has failed."""
        stop_by = times.now() + timedelta(seconds=grace_seconds(self.pod))
        self._ending = self._ending or Ending(stop_by, reason, message)
        if reason:
            self._context.events.warning(
                self.pod, reason, message.removeprefix("Pod was rejected: ")
            )
        self.wake()

    def evict(self, why: str, disrupted: bool) -> None:
        """With no grace period. A pod that is ending anyway is only hurried."""
        if self._ending:
            self._ending = replace(self._ending, stop_by=min(self._ending.stop_by, times.now()))
        else:
            self._ending = Ending(times.now(), EVICTED, why, disrupted)
            self._context.events.warning(self.pod, EVICTED, why)
        self.wake()

    def runtime_changed(self) -> None:
        self._seen = None
        self.wake()

    def images_changed(self) -> None:
        self._jobs.hurry(ABOUT_IMAGES)
        self.wake()

    async def run(self) -> None:
        try:
            async with self._tasks:
                while True:
                    self._woken.clear()
                    wake_at = await self._try_step()
                    if self._gone and self._removed and not self._jobs.subjects:
                        break
                    with suppress(TimeoutError):
                        seconds = (wake_at - times.now()).total_seconds() if wake_at else None
                        async with asyncio.timeout(seconds and min(seconds, LONGEST_SLEEP_SECONDS)):
                            await self._woken.wait()
        finally:
            self._context.sources.release(self._source_changed)

    async def _try_step(self) -> datetime | None:
        try:
            return await self._step()
        except RuntimeFailure as error:
            log.warning("cannot look at the pod %s: %s", key_of(self.pod), error)
        except Exception:  # One bad pod must not end the others.
            log.exception("the pod %s failed", key_of(self.pod))
        self._seen = None
        return times.now() + RETRY

    async def _step(self) -> datetime | None:
        seen = await self._look()
        pod, now = self._granted_pod(), times.now()
        facts = self.facts = self._gather(pod, seen, now)
        plan = list(next_actions(pod, facts, now))
        if facts.ending:
            self._actions.abandon_starts()
        for action in plan:
            self._actions.perform(action, pod, facts)
        times_due = [each.until for each in plan if isinstance(each, Wait)]
        times_due += filter(None, [self._refresh_volumes(pod, now)])
        if self.grant.refusal.get("reason") == DEFERRED and not facts.ending:
            times_due.append(now + RESIZE_RETRY)
        status = pod_status(pod, facts, plan, self._context.settings.address, now)
        status["startTime"] = self.status.get("startTime", status["startTime"])
        if (self.status.get("phase"), status["phase"]) == ("Pending", "Running"):
            START_SECONDS.observe((now - self._arrived_at).total_seconds())
        self.status = cast(PodStatus, status)
        is_in_between = self._is_in_between(status, plan)
        if is_in_between and now < self._quiet_until:
            times_due.append(self._quiet_until)
        else:
            if is_in_between and not self._reporter.is_settled(self.pod, status):
                self._quiet_until = now + QUIET
            self._report(self.pod, status)
        if Release() in plan:
            self.holds_resources = False
            self._clean_up(pod, self._gone or self._reporter.is_settled(pod, status))
        return min(times_due, default=None)

    def _granted_pod(self) -> Pod:
        pod, before = self.pod, self.grant.refusal.get("reason")
        if not self._ending and self.grant.review(pod, self._context.node, self._used_by_others):
            self._volumes_stale = True  # They may tell of its limits.
            self._jobs.hurry([RESIZE_ERROR])
        if (refusal := self.grant.refusal) and refusal["reason"] != before:
            self._context.events.warning(pod, f"Resize{refusal['reason']}", refusal["message"])
        return self.grant.applied_to(pod)

    async def _look(self) -> Observed:
        if set(self._jobs.reap()) - {REPORT, VOLUMES}:
            self._seen = None
        if seen := self._seen:
            return seen
        self._seen = asked = Observed()
        seen = await self._context.runtime.observe(self._uid)
        if self._seen is asked:  # Else something changed meanwhile, and the next step asks again.
            self._seen = seen
        return seen

    def _gather(self, pod: Pod, seen: Observed, now: datetime) -> Facts:
        facts = Facts(
            sandbox=seen.sandbox,
            runs=history(seen, self.status, now),
            health=self._health,
            setbacks=self._jobs.setbacks,
            starting=self._starting(),
            mounted=self._actions.mounted,
            may_start=self._context.may_start,
            ending=self._ending,
            sizes=self._actions.sizes,
            outgrown=self._outgrown,
            resize_refusal=self.grant.refusal,
        )
        self._follow_health(pod, facts)
        self._follow_sizes(pod, facts)
        ending = ending_of(pod, facts, now)
        if ending and ending.reason and not self._ending:
            self._context.events.normal(pod, ending.reason, ending.message)
        self._ending = ending
        return replace(facts, ending=ending)

    def _is_in_between(self, status: Json, plan: Sequence[Action]) -> bool:
        if is_deleting(self.pod):
            return any(isinstance(each, Stop) for each in plan)
        return status["phase"] == "Pending" and bool(self._starting())

    def _starting(self) -> set[str]:
        subjects = self._jobs.subjects
        return {each for each in subjects if each in (SANDBOX, VOLUMES) or "/" not in each}

    def _follow_health(self, pod: Pod, facts: Facts) -> None:
        """Give each running container a prober, and take it away when the container has ended."""
        containers, running = containers_by_name(pod), {run.id: run for run in facts.running()}
        for run_id in self._probing.keys() - running.keys():
            self._probing.pop(run_id).cancel()
        for run_id in self._health.keys() - {runs[0].id for runs in facts.runs.values()}:
            del self._health[run_id]
        for run in running.values():
            if run.id in self._probing or run.name not in containers:
                continue
            reported = status_of(self.status, run.name)
            health = self._health[run.id] = first_health(containers[run.name], run, reported)
            prober = self._actions.prober(pod, facts, run.name)
            watching = prober.watch(health, partial(self._health_changed, run.id))
            self._probing[run.id] = self._tasks.create_task(watching, name=f"probe/{run.id}")

    def _follow_sizes(self, pod: Pod, facts: Facts) -> None:
        """A run that a resize ends is remembered, since it must be followed by another."""
        self._outgrown.intersection_update(runs[0].id for runs in facts.runs.values())
        for container in all_containers(pod["spec"]):
            former = facts.former_size(container) if "resizePolicy" in container else None
            if former is not None and needs_restart(container, former):
                self._outgrown.add(facts.runs[container["name"]][0].id)

    def _health_changed(self, run_id: str, health: Health) -> None:
        self._health[run_id] = health
        self.wake()

    def _source_changed(self) -> None:
        self._volumes_stale = True
        self._jobs.hurry(ABOUT_SOURCES)
        self.wake()

    def _refresh_volumes(self, pod: Pod, now: datetime) -> datetime | None:
        """Keep mounted volumes current. Returns when to look again."""
        if not self.facts.mounted or self._ending or VOLUMES in self._jobs.subjects:
            return None
        setback = self._jobs.setbacks.get(VOLUMES)
        due = setback.retry_at if setback else self._actions.volumes.renew_at
        if (self._volumes_stale and not setback) or (due and now >= due):
            self._volumes_stale = False
            self._actions.perform(MountVolumes(), pod, self.facts)
            return None
        return due

    def _report(self, pod: Pod, status: Json) -> None:
        self._reporter.want(pod, status)
        if self._gone:
            self._jobs.cancel(REPORT)
        elif not self._reporter.is_settled(pod, status):
            self._jobs.ensure(REPORT, self._reporter.send)

    def _clean_up(self, pod: Pod, reported: bool) -> None:
        """A finished pod keeps its logs until it is deleted, unless their room was wanted."""
        runtime = self._context.runtime
        self._context.sources.release(self._source_changed)

        evicted = self.status.get("reason") == EVICTED

        async def release() -> None:
            await (runtime.remove_pod if evicted else runtime.release_pod)(self._uid)
            self._released = True

        async def remove() -> None:
            await runtime.remove_pod(self._uid)
            if not self._gone:
                await self._reporter.confirm_deletion(pod)
            self._removed = True

        if self._gone or is_deleting(pod):
            if reported and not self._removed:
                self._jobs.ensure(CLEAN_UP, remove)
        elif not self._released and (reported or not evicted):
            self._jobs.ensure(CLEAN_UP, release)
