"""What a CronJob should do now, and what its status should say.

A Job is named after the minute that it is for, so an attempt that is repeated cannot make a second.
Of the runs that were missed only the last is made up for, however many they were.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from wherry.api.kinds import JOBS
from wherry.api.objects import (
    Json,
    annotations_of,
    controlled_by,
    dig,
    holds,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from wherry.api.times import format_time, parse_time
from wherry.api.types import CronJob, Job
from wherry.rules.jobs import ending
from wherry.rules.schedules import parse_schedule, parse_zone

from ...pod_control import Trouble

SCHEDULED_FOR = "batch.kubernetes.io/cronjob-scheduled-timestamp"
FORBIDDEN = Trouble(
    "JobAlreadyActive",
    "Not starting job because prior execution is running and concurrency policy is Forbid",
)


@dataclass(frozen=True)
class Plan:
    supersede: Sequence[Job] = ()  # To delete before the new one is made.
    create: Json | None = None
    run: datetime | None = None  # The run that is thereby seen to.
    trouble: Trouble | None = None
    wake_at: datetime | None = None


def plan(cron: CronJob, jobs: Sequence[Job], now: datetime) -> Plan:
    spec = cron["spec"]
    if spec.get("suspend") or is_deleting(cron):
        return Plan()
    try:
        zone = parse_zone(spec.get("timeZone"))
    except ValueError as error:  # The API server may know of zones that we do not.
        return Plan(trouble=Trouble("UnknownTimeZone", f"invalid timeZone: {error}"))
    schedule = parse_schedule(spec["schedule"], zone)
    last = _last_run(cron, jobs) or parse_time(cron["metadata"]["creationTimestamp"])
    due = schedule.latest(last, now)
    todo = Plan(wake_at=schedule.next_after(due or last))
    if due is None:
        never = Trouble(
            "InvalidSchedule", f"the schedule {spec['schedule']} names no day that comes"
        )
        return todo if todo.wake_at else Plan(trouble=never)
    if (now - due).total_seconds() > spec.get("startingDeadlineSeconds", float("inf")):
        missed = f"Missed scheduled time to start a job: {format_time(due)}"
        return replace(todo, trouble=Trouble("MissSchedule", missed))
    job, running, policy = (
        new_job(cron, due.astimezone(zone)),
        active(cron, jobs),
        spec.get("concurrencyPolicy"),
    )
    if name_of(job) in map(name_of, jobs):  # `@every 10s` comes more often than names change.
        return replace(todo, run=due)
    if running and policy == "Forbid":
        return replace(todo, trouble=FORBIDDEN)
    return replace(todo, supersede=running if policy == "Replace" else (), create=job, run=due)


def new_job(cron: CronJob, due: datetime) -> Json:
    template = cron["spec"]["jobTemplate"]
    stamp = due.isoformat().replace("+00:00", "Z")
    return {
        "apiVersion": JOBS.api_version,
        "kind": JOBS.name,
        "metadata": {
            "name": f"{name_of(cron)}-{int(due.timestamp()) // 60}",
            "namespace": namespace_of(cron),
            "labels": labels_of(template),
            "annotations": {**annotations_of(template), SCHEDULED_FOR: stamp},
            "ownerReferences": [controlled_by(cron)],
        },
        "spec": template["spec"],
    }


def status(cron: CronJob, jobs: Sequence[Job], run: datetime | None = None) -> Json:
    last = max(filter(None, (run, _last_run(cron, jobs))), default=None)
    successes = [dig(job, "status.completionTime") for job in jobs if holds(job, "Complete")]
    successes.append(dig(cron, "status.lastSuccessfulTime"))
    return {
        "active": [_reference(job) for job in active(cron, jobs)],
        "lastScheduleTime": format_time(last) if last else None,
        "lastSuccessfulTime": max(filter(None, successes), default=None),
    }


def active(cron: CronJob, jobs: Sequence[Job]) -> list[Job]:
    """A Job that someone started by hand is in nobody's way."""
    listed = {each.get("uid") for each in dig(cron, "status.active", ())}
    ours = (job for job in jobs if uid_of(job) in listed or _scheduled_for(job))
    return sorted((job for job in ours if not ending(job)), key=name_of)


def beyond_history(cron: CronJob, jobs: Sequence[Job]) -> list[Job]:
    surplus: list[Job] = []
    for end, limit in (
        ("Complete", cron["spec"].get("successfulJobsHistoryLimit", 3)),
        ("Failed", cron["spec"].get("failedJobsHistoryLimit", 1)),
    ):
        ended = [job for job in jobs if holds(job, end) and not is_deleting(job)]
        ended.sort(key=lambda job: (dig(job, "status.startTime", ""), name_of(job)))
        surplus += ended[: max(len(ended) - limit, 0)]
    return surplus


def _last_run(cron: CronJob, jobs: Sequence[Job]) -> datetime | None:
    """The Jobs count too: a crash can fall between making one and writing the status."""
    written = dig(cron, "status.lastScheduleTime")
    runs = [parse_time(written) if written else None, *map(_scheduled_for, jobs)]
    return max(filter(None, runs), default=None)


def _scheduled_for(job: Job) -> datetime | None:
    """Anyone may write an annotation, so it counts only if the Job's name bears it out."""
    with suppress(ValueError, OverflowError):
        moment = parse_time(annotations_of(job).get(SCHEDULED_FOR, "")).astimezone(UTC)
        if name_of(job).endswith(f"-{int(moment.timestamp()) // 60}"):
            return moment
    return None


def _reference(job: Job) -> Json:
    where = {"namespace": namespace_of(job), "name": name_of(job), "uid": uid_of(job)}
    return {"apiVersion": JOBS.api_version, "kind": JOBS.name, **where}
