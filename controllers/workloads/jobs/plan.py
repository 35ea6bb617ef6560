"""A Job's next step. Its status is written first, and all else rests on that being stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from wherry.api.objects import Json, Object, conditions_of, dig, holds, uid_of, with_condition
from wherry.api.times import format_time, parse_time
from wherry.api.types import Job, Pod
from wherry.rules.pods import is_ready

from ...pod_control import BURST
from ..availability import earliest
from .ledger import Ledger, counts_in_status, next_entries
from .pods import is_tracked
from .staffing import Pods, Staffing, staffing
from .verdict import FAILURE, FINAL, SUCCESS, Verdict, deadline, verdict


@dataclass(frozen=True)
class Plan:
    """To be done in this order."""

    status: Json
    release: Sequence[Pod] = ()  # Of the tracking finalizer.
    track: Sequence[Pod] = ()
    delete: Sequence[Pod] = ()
    create: Sequence[Json] = ()
    wake_at: datetime | None = None


def plan(job: Job, pods: Pods, now: datetime) -> Plan:
    """For a Job that is not over."""
    ledger, active, start = Ledger.of(job, pods.open), pods.active, _start(job, now)
    due = deadline(job, start)
    decided = verdict(ledger, active, overdue=due is not None and due <= now)
    has_failed = decided is not None and decided.type == FAILURE
    entries = next_entries(ledger, bool(decided), active + pods.terminating if has_failed else ())
    staff = (
        Staffing(dismiss=active)
        if decided or job["spec"].get("suspend")
        else staffing(ledger, pods, now)
    )

    release = {uid_of(pod): pod for pod in entries.release}
    if not has_failed:  # A pod that we dismiss is let go first, so that it counts as nothing.
        unwanted = [*staff.dismiss[:BURST], *(pods.terminating if decided else ())]
        release |= {uid_of(pod): pod for pod in unwanted if is_tracked(pod)}
    dismissed = set(map(uid_of, staff.dismiss))
    status = {
        **counts_in_status(ledger, entries),
        "active": len(active),
        "ready": sum(map(is_ready, active)),
        "terminating": len(pods.terminating),
        "startTime": format_time(start) if start else None,
    }
    return Plan(
        status | _standing(job, decided, start, is_quiet=not pods.open, now=now),
        release=list(release.values()),
        # A crash can fall between letting a pod go and deleting it. It may be wanted again since.
        track=[pod for pod in active if not is_tracked(pod) and uid_of(pod) not in dismissed],
        delete=[pod for pod in staff.dismiss if uid_of(pod) in release or not is_tracked(pod)],
        create=staff.create,
        wake_at=None if decided else earliest(due, staff.wake_at),
    )


def _start(job: Job, now: datetime) -> datetime | None:
    """Resuming starts the clock anew."""
    started = dig(job, "status.startTime")
    if job["spec"].get("suspend"):
        return parse_time(started) if started else None
    is_resumed = holds(job, "Suspended") and not any(holds(job, type_) for type_ in FINAL)
    return parse_time(started) if started and not is_resumed else now.replace(microsecond=0)


def _standing(
    job: Job, decided: Verdict | None, start: datetime | None, is_quiet: bool, now: datetime
) -> Json:
    conditions = conditions_of(job)
    suspended = bool(job["spec"].get("suspend"))
    if suspended and not decided:
        conditions = _with(conditions, Verdict("Suspended", "JobSuspended", "Job suspended"), now)
    elif holds(job, "Suspended") and not suspended:
        resumed = Verdict("Suspended", "JobResumed", "Job resumed")
        conditions = _with(conditions, resumed, now, "False")
    if decided:
        conditions = _with(conditions, decided, now)
    if not (decided and is_quiet):
        return {"conditions": conditions}
    conditions = _with(conditions, decided._replace(type=FINAL[decided.type]), now)
    end = format_time(max(now, start or now)) if decided.type == SUCCESS else None
    return {"conditions": conditions, "completionTime": end}


def _with(
    conditions: Sequence[Object], new: Verdict, now: datetime, status: str = "True"
) -> Sequence[Object]:
    if any((each["type"], each["status"]) == (new.type, status) for each in conditions):
        return conditions
    stamped = {**new._asdict(), "status": status, "lastProbeTime": format_time(now)}
    return with_condition(conditions, stamped, now)
