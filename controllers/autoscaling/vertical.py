"""Gives each VerticalPodAutoscaler the recommendations that its target's history supports.

It reads only stored histories, so after a restart it says exactly what it said before.
"""

from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime

from wherry.api.objects import (
    Json,
    Key,
    Object,
    conditions_of,
    dig,
    key_of,
    namespace_of,
    with_condition,
)
from wherry.api.sizing import USAGE_HISTORIES, VERTICAL_POD_AUTOSCALERS
from wherry.client.controller import Controller
from wherry.rules.lineage import name_in
from wherry.rules.sizing import allowed, basis, controlled, policy_for, quantities, recommend
from wherry.rules.usage_history import History, combined, histories_in

from ..context import Context, Loop
from ..edits import write_status


def setup(context: Context) -> Loop:
    autoscalers = context.informers.of(VERTICAL_POD_AUTOSCALERS)
    histories = context.informers.of(USAGE_HISTORIES)
    by_target, by_subject = autoscalers.index(_target), histories.index(_subjects)

    async def reconcile(key: Key) -> None:
        if (autoscaler := autoscalers.get(key)) and is_ours(autoscaler):
            found = by_subject[_target(autoscaler)[0]]
            status = status_for(autoscaler, found, context.now())
            await write_status(context.client, VERTICAL_POD_AUTOSCALERS, autoscaler, status)

    def concerned(history: Object) -> list[Key]:
        return [key_of(each) for subject in _subjects(history) for each in by_target[subject]]

    def changed(old: Object | None, new: Object | None) -> None:
        """Not for a new status: an installed recommender and we would overwrite each other."""
        if new and dig(old, "spec") != new["spec"]:
            controller.queue.add(key_of(new))

    controller = Controller("vertical-autoscalers", reconcile, workers=1, now=context.now)
    controller.watch(histories, concerned)
    controller.reads(autoscalers)
    autoscalers.listen(changed)
    return controller


def is_ours(autoscaler: Object) -> bool:
    return all(each["name"] == "default" for each in dig(autoscaler, "spec.recommenders", ()))


def status_for(autoscaler: Object, stored: Sequence[Object], now: datetime) -> Json:
    histories = sorted(combined(map(histories_in, stored)).items())
    recommended = [
        found for name, history in histories if (found := _for_container(autoscaler, name, history))
    ]
    provided = {"type": "RecommendationProvided", "status": str(bool(recommended))}
    if recommended:
        provided["message"] = "; ".join(f"{name}: {basis(history)}" for name, history in histories)
    elif histories:
        provided |= {"reason": "NothingControlled", "message": "the policy exempts every container"}
    else:
        target = "{kind} {name}".format_map(autoscaler["spec"]["targetRef"])
        why = (
            f"no pod of {target} has been measured yet. The target must exist, and not be a "
            "Deployment's ReplicaSet or a CronJob's Job"
        )
        provided |= {"reason": "NoPodsMatched", "message": why}
    return {
        **({"recommendation": {"containerRecommendations": recommended}} if recommended else {}),
        "conditions": with_condition(conditions_of(autoscaler), provided, now),
        "observedGeneration": autoscaler["metadata"]["generation"],
    }


def _for_container(autoscaler: Object, name: str, history: History) -> Json | None:
    policy = policy_for(autoscaler, name)
    sizes = recommend(history, policy)
    if not (uncapped := controlled(sizes.target, policy)):
        return None
    return {
        "containerName": name,
        "target": quantities(allowed(sizes.target, policy)),
        "lowerBound": quantities(allowed(sizes.lower, policy)),
        "upperBound": quantities(allowed(sizes.upper, policy)),
        "uncappedTarget": quantities(uncapped),
    }


def _target(autoscaler: Object) -> list[Hashable]:
    return [(namespace_of(autoscaler), name_in(autoscaler["spec"]["targetRef"]))]


def _subjects(history: Object) -> Iterator[Hashable]:
    for reference in filter(None, (history["workload"], history.get("workloadOwner"))):
        yield namespace_of(history), name_in(reference)
