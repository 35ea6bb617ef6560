"""A Deployment's status: its counts, whether it is available, and whether it is advancing."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from wherry.api.objects import Json, Object, condition, conditions_of, name_of, with_condition
from wherry.api.times import format_time, parse_time
from wherry.api.types import Deployment
from wherry.rules.rollouts import revision_of

from .revisions import current_revision
from .sizes import Rollout, is_observed, reported, size

NO_DEADLINE = 2**31 - 1
COMPLETE, TIMED_OUT = "NewReplicaSetAvailable", "ProgressDeadlineExceeded"
PAUSED, ADVANCED = "DeploymentPaused", "ReplicaSetUpdated"
CANNOT_CREATE = "ReplicaSetCreateError"


class Verdict(NamedTuple):
    status: str
    reason: str
    message: str


def status(rollout: Rollout, now: datetime, progress: Verdict | None = None) -> Json:
    """`progress` is news that the counts do not show."""
    deployment, counts = rollout.deployment, _counts(rollout)
    conditions = _judge(conditions_of(deployment), "Available", _availability(rollout), now)
    if _deadline_seconds(deployment) == NO_DEADLINE:
        conditions = _without(conditions, "Progressing")
    elif progress := progress or _progress(rollout, now):
        conditions = _judge(conditions, "Progressing", progress, now)
    failures = (condition(each, "ReplicaFailure") for each in reversed(rollout.sets))
    if failure := next(filter(None, failures), None):
        verdict = Verdict(*(failure.get(field, "") for field in Verdict._fields))
        conditions = _judge(conditions, "ReplicaFailure", verdict, now)
    else:
        conditions = _without(conditions, "ReplicaFailure")
    return {
        **counts,
        "observedGeneration": deployment["metadata"].get("generation", 0),
        "collisionCount": reported(deployment, "collisionCount") or None,
        "conditions": conditions,
    }


def is_complete(rollout: Rollout) -> bool:
    counts = _counts(rollout)
    fields = "replicas", "updatedReplicas", "availableReplicas"
    return bool(rollout.current) and all(counts[each] == rollout.replicas for each in fields)


def deadline(deployment: Deployment, progressing: Object) -> datetime | None:
    """When a rollout with that condition will have stalled, unless it moves before."""
    since = progressing.get("lastUpdateTime")
    if not since or progressing.get("reason") in (COMPLETE, TIMED_OUT, PAUSED):
        return None
    # One more second, as the timestamp was rounded down.
    return parse_time(since) + timedelta(seconds=_deadline_seconds(deployment) + 1)


def _counts(rollout: Rollout) -> dict[str, int]:
    fields = "replicas", "readyReplicas", "availableReplicas"
    counts = {field: sum(reported(each, field) for each in rollout.sets) for field in fields}
    return counts | {
        "updatedReplicas": reported(rollout.current, "replicas") if rollout.current else 0,
        "unavailableReplicas": max(sum(map(size, rollout.sets)) - counts["availableReplicas"], 0),
    }


def _availability(rollout: Rollout) -> Verdict:
    if _counts(rollout)["availableReplicas"] >= rollout.replicas - rollout.limits.unavailable:
        return Verdict("True", "MinimumReplicasAvailable", "Deployment has minimum availability.")
    message = "Deployment does not have minimum availability."
    return Verdict("False", "MinimumReplicasUnavailable", message)


def _progress(rollout: Rollout, now: datetime) -> Verdict | None:
    """None if there is nothing new to say."""
    deployment, current, counts = rollout.deployment, rollout.current, _counts(rollout)
    last = condition(deployment, "Progressing")
    subject = f'{(current or deployment)["kind"]} "{name_of(current or deployment)}"'
    if deployment["spec"].get("paused"):
        stalled = last.get("reason") == TIMED_OUT
        return None if stalled else Verdict("Unknown", PAUSED, "Deployment is paused")
    if last.get("reason") == PAUSED:
        return Verdict("Unknown", "DeploymentResumed", "Deployment is resumed")
    if current and (not last or revision_of(deployment) != current_revision(rollout)):
        return Verdict("True", "FoundNewReplicaSet", f'Found new replica set "{name_of(current)}"')
    if is_complete(rollout):
        return Verdict("True", COMPLETE, f"{subject} has successfully progressed.")
    if (
        last.get("reason") == COMPLETE
        and counts["replicas"] == counts["updatedReplicas"]
        and current
    ):
        return None  # Scaling, or losing a pod, is no rollout and has no deadline.
    # Or `rollout status` would fail on the old verdict while Recreate clears the way for a fix.
    second_chance = last.get("reason") == TIMED_OUT and not current and not is_observed(deployment)
    if second_chance or _has_advanced(deployment, counts):
        return Verdict("True", ADVANCED, f"{subject} is progressing.")
    if (due := deadline(deployment, last)) and due <= now:
        return Verdict("False", TIMED_OUT, f"{subject} has timed out progressing.")
    return None


def _has_advanced(deployment: Deployment, counts: dict[str, int]) -> bool:
    old_before = reported(deployment, "replicas") - reported(deployment, "updatedReplicas")
    rising = "updatedReplicas", "readyReplicas", "availableReplicas"
    return counts["replicas"] - counts["updatedReplicas"] < old_before or any(
        counts[field] > reported(deployment, field) for field in rising
    )


def _judge(
    conditions: Sequence[Object], type_: str, verdict: Verdict, now: datetime
) -> Sequence[Object]:
    """A verdict that stands keeps its times, except that each advance restarts the deadline."""
    new = {"type": type_, **verdict._asdict()}
    gist = dict(new)
    if verdict.reason == CANNOT_CREATE:
        del gist["message"]  # A refusal may be worded anew each time, and writing it would wake us.
    if verdict.reason != ADVANCED and any(gist.items() <= each.items() for each in conditions):
        return conditions
    return with_condition(conditions, {**new, "lastUpdateTime": format_time(now)}, now)


def _without(conditions: Sequence[Object], type_: str) -> list[Object]:
    return [each for each in conditions if each["type"] != type_]


def _deadline_seconds(deployment: Deployment) -> int:
    return deployment["spec"].get("progressDeadlineSeconds", NO_DEADLINE)
