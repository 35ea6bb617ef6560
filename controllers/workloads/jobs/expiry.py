"""Deletes a finished Job, with its pods, once its `ttlSecondsAfterFinished` is over."""

from datetime import datetime, timedelta

from wherry.api.kinds import JOBS
from wherry.api.objects import Key, is_deleting, key_of, uid_of, version_of
from wherry.api.times import parse_time
from wherry.api.types import Job
from wherry.client.controller import Controller
from wherry.rules.jobs import ending

from ...context import Context, Loop


def expires_at(job: Job) -> datetime | None:
    seconds, end = job["spec"].get("ttlSecondsAfterFinished"), ending(job).get("lastTransitionTime")
    if seconds is None or end is None or is_deleting(job):
        return None
    return parse_time(end) + timedelta(seconds=seconds)


def setup(context: Context) -> Loop:
    jobs = context.informers.of(JOBS)

    async def reconcile(key: Key) -> datetime | None:
        if (job := jobs.get(key)) is None:
            return None
        if (due := expires_at(job)) is None or due > context.now():
            return due
        # At this version only, since its time to live may have been extended just now.
        await context.client.delete(
            JOBS, key, uid=uid_of(job), version=version_of(job), propagation="Foreground"
        )
        return None

    controller = Controller("job-expiry", reconcile, now=context.now)
    controller.watch(jobs, lambda job: [key_of(job)] if expires_at(job) else [])
    return controller
