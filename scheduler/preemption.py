"""Making room for a pod that fits nowhere, at the cost of pods of lower priority.

On each node where that could help, all lower pods are taken off in thought and put back one by one,
the most important first. Those that cannot come back are the victims. As in Kubernetes, a budget is
broken only if no node can be had without. Unlike there, a pod that is leaving anyway costs nothing.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from wherry.api.objects import dig
from wherry.api.selectors import Selector
from wherry.api.types import PodDisruptionBudget
from wherry.rules.budgets import selector_of
from wherry.rules.resources import shortages
from wherry.rules.verdicts import Rejection

from . import affinity, filters, spread, volumes
from .choice import SMALL_CLUSTER, SMALL_SAMPLE, NoFit, Preemption, summary, verdict_on
from .cluster import ClusterView
from .views import NodeView, PodView

NOT_HELPFUL = "Preemption is not helpful for scheduling"
NO_VICTIMS = "No preemption victims found for incoming pod"
_CURABLE = (
    filters.PORTS_TAKEN,
    volumes.IN_USE,
    spread.SKEWED,
    affinity.ANTI_AFFINITY,
    affinity.EXISTING_ANTI_AFFINITY,
)


class _Cost(NamedTuple):
    """Compared in this order."""

    violations: int
    highest_priority: float
    victims: int
    total_priority: int


class _Allowance(NamedTuple):
    namespace: str
    selector: Selector
    disruptions: int


def preempt(pod: PodView, no_fit: NoFit, cluster: ClusterView) -> Preemption:
    """It leaves `cluster` as it found it."""
    if not may_preempt(pod):
        return Preemption(why_not="not eligible due to preemptionPolicy=Never.")
    reasons, hopeful = Counter[str](), []
    for name, rejections in no_fit.rejections.items():
        if not _is_curable(pod, cluster.nodes[name], rejections):
            reasons[NOT_HELPFUL] += 1
        elif not cluster.nodes[name].has_pods_below(pod.priority):
            reasons[NO_VICTIMS] += 1
        else:
            hopeful.append(cluster.nodes[name])
    floors = {node: _floor(pod, node) for node in hopeful}
    if (nominated := cluster.nominees.get(pod.uid)) and any(
        node.name == nominated.node and floor == -math.inf for node, floor in floors.items()
    ):
        why = "not eligible due to a terminating pod on the nominated node."
        return Preemption(nominated.node, why_not=why)
    if floors:
        with cluster.holding_room_against(pod):
            if found := _cheapest(pod, floors, cluster, reasons):
                return found
    return Preemption(why_not=summary(len(no_fit.rejections), reasons))


def may_preempt(pod: PodView) -> bool:
    return pod.spec.get("preemptionPolicy") != "Never"


def _cheapest(
    pod: PodView, floors: Mapping[NodeView, float], cluster: ClusterView, reasons: Counter[str]
) -> Preemption | None:
    """Adds to `reasons` why nodes would not do."""
    budgets = _Budgets(cluster)
    enough = SMALL_SAMPLE if len(cluster.nodes) > SMALL_CLUSTER else SMALL_CLUSTER
    best: tuple[_Cost, Preemption] | None = None
    for node in sorted(floors, key=lambda each: (floors[each], each.name)):
        unbeatable = _Cost(0, floors[node], 1, 0)[:3]
        if best and not best[0].violations and (enough <= 0 or best[0][:3] <= unbeatable):
            break
        victims, rejections = _victims(pod, node, cluster, budgets)
        reasons.update(each.reason for each in rejections)
        if not rejections:
            enough -= 1
            priorities = [victim.priority for victim in victims]
            highest = max(priorities, default=-math.inf)
            cost = _Cost(len(budgets.broken_by(victims)), highest, len(victims), sum(priorities))
            if best is None or cost < best[0]:
                best = cost, Preemption(node.name, victims)
    return best[1] if best else None


def _victims(
    pod: PodView, node: NodeView, cluster: ClusterView, budgets: "_Budgets"
) -> tuple[list[PodView], Sequence[Rejection]]:
    """Who must go, or else why the node would refuse the pod even without them all."""
    lower = [each for each in node.pods.values() if each.priority < pod.priority]
    staying = sorted((each for each in lower if not each.deleting), key=_importance)
    protected, victims = budgets.broken_by(staying), []
    try:
        for each in lower:
            cluster.release(each.uid)
        if rejections := verdict_on(pod, node, cluster):
            return [], rejections
        for each in sorted(staying, key=lambda each: each.uid not in protected):
            cluster.place(each, node.name)
            if verdict_on(pod, node, cluster):
                cluster.release(each.uid)
                victims.append(each)
    finally:
        for each in lower:
            if each.uid not in cluster.placed:
                cluster.place(each, node.name)
    return victims, ()


class _Budgets:
    """What each budget allows now. Its status may not yet show the victims of a moment ago."""

    def __init__(self, cluster: ClusterView) -> None:
        self._cluster = cluster
        self._by_namespace: dict[str, list[_Allowance]] = {}

    def broken_by(self, pods: Iterable[PodView]) -> set[str]:
        """The UIDs of those that are too many, if they go in this order."""
        spent, beyond = Counter[tuple[str, int]](), set()
        for pod in pods:
            for index, allowance in enumerate(self._in(pod.key.namespace)):
                if allowance.selector.matches(pod.labels):
                    spent[allowance.namespace, index] += 1
                    if spent[allowance.namespace, index] > allowance.disruptions:
                        beyond.add(pod.uid)
        return beyond

    def _in(self, namespace: str) -> list[_Allowance]:
        if namespace not in self._by_namespace:
            budgets = self._cluster.budgets.in_namespace(namespace)
            self._by_namespace[namespace] = [self._allowance(namespace, each) for each in budgets]
        return self._by_namespace[namespace]

    def _allowance(self, namespace: str, budget: PodDisruptionBudget) -> _Allowance:
        selector = selector_of(budget)
        left = self._cluster.matching(namespace, selector, deleting=False).total()
        unseen = max(dig(budget, "status.currentHealthy", 0) - left, 0)
        return _Allowance(namespace, selector, dig(budget, "status.disruptionsAllowed", 0) - unseen)


def _is_curable(pod: PodView, node: NodeView, rejections: Sequence[Rejection]) -> bool:
    if rejections[0].reason.startswith(("Insufficient", "Too many")):
        return not any(shortages(pod.requests, Counter(), node.allocatable))
    return rejections[0].reason in _CURABLE


def _floor(pod: PodView, node: NodeView) -> float:
    """No set of victims on the node can have a lower priority than this."""
    lower = (each for each in node.pods.values() if each.priority < pod.priority)
    return min(-math.inf if each.deleting else each.priority for each in lower)


def _importance(pod: PodView) -> tuple[int, str, str]:
    return -pod.priority, pod.created, pod.key.name
