"""Validation of a Job's status. With `managedBy` other programs write it, and CronJobs trust it."""

from collections.abc import Iterator

from wherry.api.objects import Object, condition, dig, holds
from wherry.api.types import Job
from wherry.rules.jobs import Indexes, ending, is_indexed

from ...field_errors import FieldError, duplicate, invalid, required
from .job_spec import indexes_below
from .shared import check_no_negatives

_EXCLUSIVE = (
    ("Complete", "Failed", "cannot set Complete=True and Failed=true conditions"),
    ("Complete", "FailureTarget", "cannot set Complete=True and FailureTarget=true conditions"),
    (
        "SuccessCriteriaMet",
        "Failed",
        "cannot set SuccessCriteriaMet=True and Failed=true conditions",
    ),
    (
        "SuccessCriteriaMet",
        "FailureTarget",
        "cannot set SuccessCriteriaMet=True and FailureTarget=true conditions",
    ),
)
_HERALDS = {"Complete": "SuccessCriteriaMet", "Failed": "FailureTarget"}


def validate_status(job: Job, old: Job) -> Iterator[FieldError]:
    yield from check_no_negatives(job["status"])
    yield from _uncounted(dig(job, "status.uncountedTerminatedPods", {}))
    yield from _indexes(job, old)
    yield from _conditions(job, old)
    yield from _times(job, old)
    # An indexed Job that is scaled down forgets the indexes that it no longer has.
    for field in ("failed",) if is_indexed(job) else ("failed", "succeeded"):
        if (count := dig(job, f"status.{field}", 0)) < dig(old, f"status.{field}", 0):
            yield invalid(f"status.{field}", count, f"cannot decrease the {field} counter")
    if ending(job):
        for field in ("active", "terminating"):
            if (count := dig(job, f"status.{field}", 0)) > 0:
                yield invalid(f"status.{field}", count, f"{field}>0 is invalid for finished job")
        if uncounted := dig(job, "status.uncountedTerminatedPods"):
            yield invalid(
                "status.uncountedTerminatedPods", uncounted, "must be empty for finished job"
            )
    if (ready := dig(job, "status.ready", 0)) > dig(job, "status.active", 0):
        yield invalid("status.ready", ready, "cannot set more ready pods than active")


def _uncounted(uncounted: Object) -> Iterator[FieldError]:
    seen = set()
    for field in ("succeeded", "failed"):
        for index, uid in enumerate(uncounted.get(field, ())):
            at = f"status.uncountedTerminatedPods.{field}[{index}]"
            if not uid:
                yield invalid(at, uid, "must not be empty")
            elif uid in seen:
                yield duplicate(at, uid)
            seen.add(uid)


def _indexes(job: Job, old: Job) -> Iterator[FieldError]:
    found = []
    for field, allowed, why in (
        (
            "completedIndexes",
            is_indexed(job),
            "non-empty completedIndexes when non-indexed completion mode",
        ),
        (
            "failedIndexes",
            "backoffLimitPerIndex" in job["spec"],
            "non-null failedIndexes when backoffLimitPerIndex is null",
        ),
    ):
        at = f"status.{field}"
        if (text := dig(job, at)) is None:
            continue
        if not allowed:
            yield invalid(at, text, f"cannot set {why}")
            continue
        try:
            is_new = text != dig(old, at)
            found.append(
                indexes_below(text, job["spec"]["completions"]) if is_new else Indexes.parse(text)
            )
        except ValueError as error:
            yield invalid(at, text, f"error parsing {field}: {error}")
    if len(found) == 2 and found[0].shared_with(found[1]):
        why = "failedIndexes and completedIndexes are overlapping"
        yield invalid("status.failedIndexes", dig(job, "status.failedIndexes"), why)


def _conditions(job: Job, old: Job) -> Iterator[FieldError]:
    def fault(type_: str, why: str) -> FieldError:
        return invalid("status.conditions", condition(job, type_) or None, why)

    for one, other, why in _EXCLUSIVE:
        if holds(job, one) and holds(job, other):
            yield fault(other, why)
    for last, herald in _HERALDS.items():
        if holds(job, last) and not holds(job, herald):
            yield fault(
                last, f"cannot set {last}=True condition without the {herald}=true condition"
            )
        for type_ in (last, herald):
            if holds(old, type_) and not holds(job, type_):
                yield fault(type_, f"cannot disable the terminal {type_}=True condition")


def _times(job: Job, old: Job) -> Iterator[FieldError]:
    start, end = dig(job, "status.startTime"), dig(job, "status.completionTime")
    at = "status.completionTime"
    if end and not holds(job, "Complete"):
        yield invalid(at, end, "cannot set completionTime when there is no Complete=True condition")
    if not end and holds(job, "Complete"):
        yield required(at, "completionTime is required for Complete jobs")
    if start and end and end < start:
        yield invalid(at, end, "must be equal to or after `startTime`")
    if dig(old, at, end) != end:
        yield invalid(at, end, "field is immutable")
    if ending(job) and not start and not job["spec"].get("suspend"):
        yield required("status.startTime", "startTime is required for finished job")
    may_restart = job["spec"].get("suspend") or holds(old, "Suspended")
    if dig(old, "status.startTime", start) != start and not may_restart:
        yield required("status.startTime", "startTime cannot be removed for unsuspended job")
