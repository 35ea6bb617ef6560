"""The CronJob loop makes Jobs when they are due. `plan` decides; this file acts."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from wherry.api.errors import ApiError, NotFound
from wherry.api.kinds import CRON_JOBS, JOBS
from wherry.api.objects import Json, Key, dig, key_of, name_of, uid_of
from wherry.api.types import CronJob, Job
from wherry.client.controller import Controller, its_controller, itself
from wherry.rules.jobs import ending

from ...context import Context, Loop
from ...edits import unless_namespace_is_ending, write_status
from ...pod_control import Trouble
from .plan import FORBIDDEN, beyond_history, plan, status

LONGEST_SLEEP = timedelta(minutes=1)  # Timers stand still while a laptop sleeps; schedules do not.


def setup(context: Context) -> Loop:
    loop = CronJobs(context)
    controller = Controller("cronjob", loop.reconcile, now=context.now)
    controller.watch(loop.cron_jobs, itself)
    controller.watch(loop.jobs, its_controller(CRON_JOBS))
    return controller


class CronJobs:
    def __init__(self, context: Context) -> None:
        self._client, self._now = context.client, context.now
        self.cron_jobs, self.jobs = context.informers.of(CRON_JOBS), context.informers.of(JOBS)
        self._events = context.events("cronjob-controller")
        self._told: dict[Key, Trouble | None] = {}

    async def reconcile(self, key: Key) -> datetime | None:
        if (cron := self.cron_jobs.get(key)) is None:
            self._told.pop(key, None)
            return None
        jobs = self.jobs.owned_by(cron)
        cron = await self._record(cron, jobs)
        await self._delete(cron, beyond_history(cron, jobs))
        todo = plan(cron, jobs, self._now())
        self._tell(cron, todo.trouble)
        await self._delete(cron, todo.supersede)
        if todo.create:
            await self._create(cron, todo.create)
        if todo.run:
            await self.jobs.caught_up()
            now_owned = self.jobs.owned_by(cron)
            await write_status(self._client, CRON_JOBS, cron, status(cron, now_owned, todo.run))
        return min(todo.wake_at, self._now() + LONGEST_SLEEP) if todo.wake_at else None

    async def _record(self, cron: CronJob, jobs: Sequence[Job]) -> CronJob:
        """Before any Job is deleted, as it may be the only record of its run."""
        stored = await write_status(self._client, CRON_JOBS, cron, status(cron, jobs))
        were_active = {each.get("uid") for each in dig(cron, "status.active", ())}
        for job in jobs:
            if uid_of(job) in were_active and (end := ending(job)):
                seen = f"Saw completed job: {name_of(job)}, condition: {end['type']}"
                self._events.normal(cron, "SawCompletedJob", seen)
        return stored

    def _tell(self, cron: CronJob, trouble: Trouble | None) -> None:
        if trouble and trouble != self._told.get(key_of(cron)):
            (self._events.normal if trouble == FORBIDDEN else self._events.warning)(cron, *trouble)
        self._told[key_of(cron)] = trouble

    async def _create(self, cron: CronJob, job: Json) -> None:
        try:
            with unless_namespace_is_ending():
                await self._client.create(JOBS, job)
                self._events.normal(cron, "SuccessfulCreate", f"Created job {name_of(job)}")
        except ApiError as error:
            self._events.warning(cron, "FailedCreate", f"Error creating job: {error}")
            raise

    async def _delete(self, cron: CronJob, jobs: Sequence[Job]) -> None:
        for job in jobs:
            with suppress(NotFound):
                await self._client.delete(
                    JOBS, key_of(job), uid=uid_of(job), propagation="Background"
                )
                self._events.normal(cron, "SuccessfulDelete", f"Deleted job {name_of(job)}")
