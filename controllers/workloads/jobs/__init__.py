"""The Job loop runs pods until enough have succeeded. `plan` decides; this file acts."""

from datetime import datetime
from functools import partial

from wherry.api.kinds import JOBS, PODS
from wherry.api.objects import Key, holds, is_deleting
from wherry.api.types import Job, Pod
from wherry.client.controller import Controller, itself
from wherry.rules.jobs import ending, is_managed_here

from ...context import Context, Loop
from ...edits import write_status
from ...ownership import Ownership, adoptable
from ...pod_control import LARGEST_BATCH, PodControl, Trouble, in_batches, with_trouble
from ..refusals import reporting
from .plan import Plan, plan
from .pods import TRACKING
from .staffing import Pods
from .tracking import OPEN, release, shelf, shelves, track


def setup(context: Context) -> Loop:
    loop = Jobs(context)
    controller = Controller("job", loop.reconcile, workers=8, now=context.now)
    controller.watch(loop.jobs, itself)
    controller.watch(loop.pods, loop.ownership.concerned)
    return controller


class Jobs:
    def __init__(self, context: Context) -> None:
        self._client, self._now = context.client, context.now
        self.jobs, self.pods = context.informers.of(JOBS), context.informers.of(PODS)
        self.ownership = Ownership(context.client, self.jobs, PODS, finalizer=TRACKING)
        self._shelved = self.pods.index(shelves)
        self._events = context.events("job-controller")
        self._control = PodControl(context.client, self._events)

    async def reconcile(self, key: Key) -> datetime | None:
        job = self.jobs.get(key)
        if job is None or not is_managed_here(job) or ending(job) or is_deleting(job):
            return None
        pods = self._pods_of(job)
        if not await self.ownership.settle(job, [*pods.open, *adoptable(self.pods, job)]):
            return None
        todo = plan(job, pods, self._now())
        stored = await write_status(self._client, JOBS, job, todo.status)
        self._announce(job, stored)
        await self._act(stored, todo)
        return todo.wake_at

    async def _act(self, job: Job, todo: Plan) -> None:
        report = partial(self._report, job)
        await in_batches(partial(release, self._client), todo.release, first=LARGEST_BATCH)
        await in_batches(partial(track, self._client), todo.track, first=LARGEST_BATCH)
        async with reporting("FailedDelete", report):
            await self._control.delete(job, todo.delete)
        async with reporting("FailedCreate", report):
            await self._control.create(job, todo.create)
        await report(None)

    async def _report(self, job: Job, trouble: Trouble | None) -> None:
        status = {**job.get("status", {}), "conditions": with_trouble(job, trouble, self._now())}
        await write_status(self._client, JOBS, job, status)

    def _pods_of(self, job: Job) -> Pods:
        def those(state: str) -> list[Pod]:
            return self._shelved[shelf(job, state)]

        return Pods(those(OPEN), partial(those, "Failed"), partial(those, "Succeeded"))

    def _announce(self, old: Job, new: Job) -> None:
        if holds(new, "Complete"):
            self._events.normal(new, "Completed", "Job completed")
        elif end := ending(new):
            self._events.warning(new, end.get("reason", "Failed"), end.get("message", ""))
        elif holds(new, "Suspended") and not holds(old, "Suspended"):
            self._events.normal(new, "Suspended", "Job suspended")
        elif holds(old, "Suspended") and not holds(new, "Suspended"):
            self._events.normal(new, "Resumed", "Job resumed")
