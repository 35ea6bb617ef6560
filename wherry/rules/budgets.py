"""What a PodDisruptionBudget covers and allows, as eviction and its controller must both see it."""

from collections.abc import Iterable
from datetime import datetime

from wherry.api.objects import (
    Json,
    Object,
    condition,
    conditions_of,
    dig,
    labels_of,
    namespace_of,
    with_condition,
)
from wherry.api.selectors import Selector
from wherry.api.types import Pod, PodDisruptionBudget

from .pods import is_alive, phase

ALLOWED = "DisruptionAllowed"  # The type of a budget's one condition.
SYNC_FAILED = "SyncFailed"


def selector_of(budget: PodDisruptionBudget) -> Selector:
    """An empty selector covers the whole namespace, and a missing one nothing."""
    return Selector.of(dig(budget, "spec.selector"))


def covering(budgets: Iterable[PodDisruptionBudget], pod: Pod) -> list[PodDisruptionBudget]:
    return [
        budget
        for budget in budgets
        if namespace_of(budget) == namespace_of(pod) and selector_of(budget).matches(labels_of(pod))
    ]


def conditions_for(budget: Object, allowed: int, now: datetime, failure: str = "") -> list[Json]:
    """The budget's conditions, once it allows so many disruptions or could not be counted."""
    reason = "SufficientPods" if allowed > 0 else "InsufficientPods"
    verdict = {
        "type": ALLOWED,
        "status": str(allowed > 0),
        "observedGeneration": budget["metadata"].get("generation", 0),
        "reason": SYNC_FAILED if failure else reason,
        "message": failure,
    }
    return with_condition(conditions_of(budget), verdict, now)


def is_disrupted_by_eviction(pod: Pod) -> bool:
    """Any other serves nobody, so its going costs no budget anything."""
    return is_alive(pod) and phase(pod) != "Pending"


def lets_unhealthy_go(budget: Object) -> bool:
    if budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow":
        return True
    return bool(budget["status"]["currentHealthy"] >= budget["status"]["desiredHealthy"] > 0)


def why_exhausted(budget: Object) -> str:
    verdict, status = condition(budget, ALLOWED), budget["status"]
    if verdict.get("reason") == SYNC_FAILED:
        why = verdict.get("message", "")
        return f"does not allow evicting pods currently because it failed sync: {why}"
    wanted, healthy = status["desiredHealthy"], status["currentHealthy"]
    if healthy <= wanted:
        return f"needs {wanted} healthy pods and has {healthy} currently"
    return "does not allow evicting pods currently"
