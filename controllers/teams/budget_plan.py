"""How many of a budget's pods may be evicted now."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from wherry.api.objects import Json, dig, is_deleting, name_of
from wherry.api.times import parse_time
from wherry.api.types import Pod, PodDisruptionBudget
from wherry.rules.budgets import conditions_for
from wherry.rules.pods import is_ready
from wherry.rules.rollouts import amount

DELETION_PATIENCE = timedelta(minutes=2)  # An eviction that has not deleted its pod has failed.


@dataclass(frozen=True)
class Plan:
    status: Json
    not_deleted: Sequence[Pod] = ()  # Their evictions were paid for, but did not happen.
    wake_at: datetime | None = None


def needs_scale(budget: PodDisruptionBudget) -> bool:
    """All but a plain `minAvailable` is measured against what the pods' owners want."""
    return "maxUnavailable" in budget["spec"] or isinstance(budget["spec"].get("minAvailable"), str)


def plan(budget: PodDisruptionBudget, pods: Sequence[Pod], scale: int, now: datetime) -> Plan:
    """A pod whose eviction has been paid for is not healthy, though our cache may not show why."""
    evicted = dig(budget, "status.disruptedPods", {})
    staying = [pod for pod in pods if not is_deleting(pod)]
    due = {
        name_of(pod): parse_time(at) + DELETION_PATIENCE
        for pod in staying
        # A younger pod of that name is the replacement, as a StatefulSet makes it.
        if (at := evicted.get(name_of(pod))) and pod["metadata"].get("creationTimestamp", "") <= at
    }
    going = {name: moment for name, moment in due.items() if moment > now}
    healthy = sum(is_ready(pod) and name_of(pod) not in going for pod in staying)
    expected, desired = _targets(budget, len(pods), scale)
    allowed = max(healthy - desired, 0) if expected else 0
    status = {
        "observedGeneration": budget["metadata"]["generation"],
        "disruptedPods": {name: evicted[name] for name in going},
        "disruptionsAllowed": allowed,
        "currentHealthy": healthy,
        "desiredHealthy": desired,
        "expectedPods": expected,
        "conditions": conditions_for(budget, allowed, now),
    }
    not_deleted = [pod for pod in staying if name_of(pod) in due and name_of(pod) not in going]
    return Plan(status, not_deleted, min(going.values(), default=None))


def failed(budget: PodDisruptionBudget, why: str, now: datetime) -> Json:
    """The status of a budget that cannot be counted: it allows nothing, and says why."""
    return {
        **budget["status"],
        "observedGeneration": budget["metadata"]["generation"],
        "disruptionsAllowed": 0,
        "conditions": conditions_for(budget, 0, now, why),
    }


def _targets(budget: PodDisruptionBudget, pods: int, scale: int) -> tuple[int, int]:
    """Expected and desired. Both round up: of 3, 50% available is 2, and so is 50% unavailable."""
    spec = budget["spec"]
    if "maxUnavailable" in spec:
        return scale, max(scale - amount(spec["maxUnavailable"], scale, round_up=True), 0)
    if "minAvailable" in spec:
        expected = scale if needs_scale(budget) else pods
        return expected, amount(spec["minAvailable"], expected, round_up=True)
    return 0, 0
