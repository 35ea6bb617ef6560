"""Jobs and CronJobs."""

from collections.abc import Iterator

from wherry.api.kinds import JOBS
from wherry.api.objects import Object, dig, holds, is_deleting, name_of
from wherry.api.times import parse_time
from wherry.api.types import CronJob, Job
from wherry.rules.jobs import ending, is_managed_here

from ..events import last_seen
from . import leaders, refusals
from .findings import Evidence, Finding, Fix, Level, finding, ref
from .fixes import on, patch
from .inquiry import Inquiry
from .words import count, said, span
from .workloads import pods_of

# What the controller says of a run that it did not start: the cause, in plain words, and the fix.
_SKIPPED = {
    "JobAlreadyActive": (
        "the one before is still going, and concurrencyPolicy is Forbid",
        "Wait for that Job or delete it. activeDeadlineSeconds bounds how long one may take.",
    ),
    "MissSchedule": (
        "it could not start within startingDeadlineSeconds",
        "Raise startingDeadlineSeconds, or remove it.",
    ),
    "InvalidSchedule": ("the schedule names no day that ever comes", "Correct spec.schedule."),
    "UnknownTimeZone": ("the time zone is unknown", "Correct spec.timeZone."),
}


def examine_job(ask: Inquiry, job: Job) -> Iterator[Finding]:
    end, me = ending(job), ref(job)
    if holds(job, "Complete") or is_deleting(job):
        return
    if not end and job["spec"].get("suspend"):
        yield _suspended(job, "it starts no pods", Level.BROKEN)
        return
    found = [] if end else list(refusals.examine(ask, job))
    yield from found
    pods = sorted(pods_of(ask, job), key=lambda pod: pod["metadata"]["creationTimestamp"])
    found += (of_pods := ask.into(*reversed(pods)))
    verdict = Evidence("Job", said(end))
    if end.get("reason") == "DeadlineExceeded":
        seconds = job["spec"].get("activeDeadlineSeconds", 0)
        summary = f"The Job was stopped at its deadline, {span(seconds)} after it began."
        fix = Fix("Raise activeDeadlineSeconds or make the work shorter, and create the Job anew.")
        yield finding("deadline-exceeded", summary, verdict, fix, scope=me)
    elif end:
        again = Fix(
            "A failed Job is never tried again. Delete it, to create it anew:", on(me, "delete")
        )
        causes = [each.adding(verdict, again) for each in of_pods if each.level is Level.BROKEN]
        advice = Fix("Its pods are gone. With restartPolicy: Never they stay, with their logs.")
        yield from causes or [finding("job-failed", "The Job has failed.", verdict, advice, again)]
    else:
        yield from of_pods
        if not found and not dig(job, "status.startTime"):
            yield _not_begun(ask, job)


def examine_cron_job(ask: Inquiry, cron: CronJob) -> Iterator[Finding]:
    if cron["spec"].get("suspend"):
        yield _suspended(cron, "it starts no Jobs", Level.HEALTHY)
    jobs = sorted(
        ask.owned(JOBS, cron), key=lambda j: (j["metadata"]["creationTimestamp"], name_of(j))
    )
    yield from ask.into(*[each for each in jobs if ending(each)][-1:])  # Earlier ones are history.
    yield from ask.into(*(each for each in jobs if not ending(each)))
    event, last = (
        ask.last_event(cron, "FailedCreate", *_SKIPPED),
        dig(cron, "status.lastScheduleTime"),
    )
    if not event or cron["spec"].get("suspend") or (last and last_seen(event) <= parse_time(last)):
        return
    if jobs and last_seen(event) < parse_time(jobs[-1]["metadata"]["creationTimestamp"]):
        return
    if event["reason"] == "FailedCreate":
        yield from refusals.refused(ask, cron, event.get("message", ""))
    else:
        why, advice = _SKIPPED[event["reason"]]
        says = Evidence("controller", event.get("message", ""))
        summary = f"A run does not start, because {why}."
        yield finding("run-skipped", summary, says, Fix(advice), scope=ref(cron))


def job_standing(job: Job) -> str:
    if end := ending(job):
        return "has completed" if end["type"] == "Complete" else "has failed"
    active, done, failed = (dig(job, f"status.{n}", 0) for n in ("active", "succeeded", "failed"))
    return f"has {count(active, 'active pod')}; {done} succeeded and {failed} failed"


def cron_job_standing(cron: CronJob) -> str:
    last = dig(cron, "status.lastScheduleTime")
    return f"last ran at {last}" if last else "has not run yet"


def _suspended(thing: Object, so: str, level: Level) -> Finding:
    return finding(
        "suspended",
        f"The {thing['kind']} is suspended, so {so}.",
        Evidence("spec", "suspend: true"),
        Fix("Resume it:", patch(ref(thing), {"spec": {"suspend": False}})),
        level=level,
        scope=ref(thing),
    )


def _not_begun(ask: Inquiry, job: Job) -> Finding:
    if is_managed_here(job) and (absent := leaders.absent(ask, "controller manager")):
        return absent
    who = "The controller" if is_managed_here(job) else f"Its manager {job['spec']['managedBy']}"
    return finding("progressing", f"{who} has yet to start the Job.", level=Level.WAITING)
