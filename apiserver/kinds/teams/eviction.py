"""`pods/eviction`: delete a pod, if its disruption budget can spare it.

The budget is charged first, and names the pod in `disruptedPods` so that its controller does not
count it healthy meanwhile. If the deletion then fails, the controller gives the charge back.
"""

from datetime import datetime
from functools import partial
from typing import cast

from wherry.api import times
from wherry.api.errors import ApiError, TooManyRequests, forbidden, not_found
from wherry.api.kinds import POD_DISRUPTION_BUDGETS, PODS, Kind
from wherry.api.objects import (
    Json,
    Object,
    conditions_of,
    key_of,
    name_of,
    with_condition,
)
from wherry.api.types import Pod
from wherry.rules import budgets
from wherry.rules.pods import is_ready

from ...call import Call
from ...deletion import is_released, marked
from ...metadata import check_preconditions
from ...options import delete_options
from ...resource import Command
from ...store.entries import Entry
from ...swaps import Decision, swap
from .ledger import book

EVICTIONS = Kind[Object]("policy/v1", "Eviction", "pods/eviction")
MOST_DISRUPTED_PODS = 2000
_TARGETED = {
    "type": "DisruptionTarget",
    "status": "True",
    "reason": "EvictionByEvictionAPI",
    "message": "Eviction API: evicting",
}


async def run(call: Call, eviction: Json) -> Object:
    options = delete_options(eviction.get("deleteOptions", {}))
    call.dry_run = call.dry_run or options.dry_run
    resource = call.server.catalog.stored(PODS.resource)
    assert resource is not None

    async def decide(entry: Entry | None) -> Decision:
        if not entry:
            raise not_found(PODS, call.target.name)
        old, now = entry.decoded(), times.now()
        check_preconditions(PODS, old, options.uid, options.version)
        await _charge_budget(call, cast(Pod, old), now)
        new = marked(resource, old, options, now)
        new["status"]["conditions"] = with_condition(conditions_of(new), _TARGETED, now)
        return Decision(old, old if new == old else new, remove=is_released(resource, new))

    await call.server.store.sync()  # A budget made a moment ago already protects its pods.
    await swap(call, resource, call.target.key, decide)
    return {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "code": 201}


async def _charge_budget(call: Call, pod: Pod, now: datetime) -> None:
    if not budgets.is_disrupted_by_eviction(pod):
        return
    nearby = call.server.store.peek_all(POD_DISRUPTION_BUDGETS, call.target.namespace)
    covering = budgets.covering(nearby, pod)
    if len(covering) > 1:
        raise ApiError(
            "This pod has more than one PodDisruptionBudget, "
            "which the eviction subresource does not support."
        )
    for budget in covering:
        await book(call, POD_DISRUPTION_BUDGETS, key_of(budget), partial(spend, pod=pod, now=now))


def spend(budget: Json, pod: Pod, now: datetime) -> None:
    """Take one disruption for the pod, or refuse. Trying the same pod again costs no more."""
    status, name = budget["status"], name_of(budget)
    if not is_ready(pod) and budgets.lets_unhealthy_go(budget):
        return
    if status.get("observedGeneration", 0) < budget["metadata"]["generation"]:
        raise _refusal(f"{name} is still being processed by the server.", retry_seconds=10)
    disrupted = status.setdefault("disruptedPods", {})
    if name_of(pod) not in disrupted:
        if len(disrupted) > MOST_DISRUPTED_PODS:
            why = "DisruptedPods map too big - too many evictions not confirmed by PDB controller"
            raise forbidden(POD_DISRUPTION_BUDGETS, name, why)
        if status["disruptionsAllowed"] <= 0:
            raise _refusal(f"{name} {budgets.why_exhausted(budget)}")
        status["disruptionsAllowed"] -= 1
        status["conditions"] = budgets.conditions_for(budget, status["disruptionsAllowed"], now)
    disrupted[name_of(pod)] = times.format_time(now)


def _refusal(why: str, retry_seconds: int = 0) -> TooManyRequests:
    return TooManyRequests(
        "Cannot evict pod as it would violate the pod's disruption budget.",
        causes=[{"reason": "DisruptionBudget", "message": f"The disruption budget {why}"}],
        retryAfterSeconds=retry_seconds,
    )


EVICTION = Command("eviction", EVICTIONS, run)
