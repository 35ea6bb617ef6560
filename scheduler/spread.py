"""Topology spread: keeping like pods evenly shared among nodes, zones or any other domains.

With zones holding 2, 1 and 1 matching pods and a `maxSkew` of 1, the next may not go to the
first: that would make 3, which is 2 more than the emptiest zone. Pods being deleted do not count.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wherry.api.types import TopologySpreadConstraint
from wherry.rules.placement import wants_node
from wherry.rules.taints import untolerated
from wherry.rules.verdicts import Rejection

from .cluster import ClusterView
from .filters import BARRING_EFFECTS, Check
from .views import NodeView, PodView, selector_for

ZONE = "topology.kubernetes.io/zone"
HOST_SKEW, ZONE_SKEW = 3, 5  # Kubernetes' defaults, for a pod with no constraints of its own.
SKEWED = "node(s) didn't match pod topology spread constraints"


class _Spread(NamedTuple):
    """One soft constraint, for scoring: the domain of each feasible node, and what is in each."""

    domains: Sequence[str | None]
    counts: Mapping[str, int]
    max_skew: int


def keeps_skew(pod: PodView, cluster: ClusterView) -> Check | None:
    if not (constraints := constraints_of(pod, "DoNotSchedule")):
        return None
    limits = []
    for constraint, counts in zip(constraints, _counts(constraints, pod, cluster), strict=True):
        too_few = len(counts) < constraint.get("minDomains", 1)  # The missing ones count as empty.
        itself = int(selector_for(constraint, pod.labels).matches(pod.labels))
        limits.append((constraint, counts, 0 if too_few else min(counts.values()), itself))

    def check(node: NodeView) -> Iterator[Rejection]:
        for constraint, counts, least, itself in limits:
            key, most = constraint["topologyKey"], constraint["maxSkew"]
            if (domain := node.labels.get(key)) is None:
                yield Rejection(f"{SKEWED} (missing required label)", f"has no label {key}")
                return
            if (count := counts[domain] + itself) - least > most:
                detail = f"{key}={domain} would have {count} such pod(s), the emptiest has {least}"
                yield Rejection(SKEWED, f"{detail}, and maxSkew is {most}")
                return

    return check


def evenly_spread(
    pod: PodView, nodes: Sequence[NodeView], cluster: ClusterView
) -> list[float] | None:
    """By the pod's soft constraints, or if it has none at all, among its controller's pods."""
    if constraints := constraints_of(pod, "ScheduleAnyway"):
        spreads = [
            _Spread(
                [node.labels.get(each["topologyKey"]) for node in nodes], counts, each["maxSkew"]
            )
            for each, counts in zip(constraints, _counts(constraints, pod, cluster), strict=True)
        ]
        return _ranked(spreads, [_has_keys(node, constraints) for node in nodes])
    if pod.spec.get("topologySpreadConstraints") or not (siblings := cluster.siblings(pod)):
        return None
    spreads = [_Spread([node.name for node in nodes], siblings, HOST_SKEW)]
    if any(zones := [node.labels.get(ZONE) for node in nodes]):
        spreads.append(_Spread(zones, cluster.by_domain(siblings, ZONE), ZONE_SKEW))
    return _ranked(spreads, [True] * len(nodes))


def constraints_of(pod: PodView, when_unsatisfiable: str) -> list[TopologySpreadConstraint]:
    constraints = pod.spec.get("topologySpreadConstraints") or ()
    return [each for each in constraints if each["whenUnsatisfiable"] == when_unsatisfiable]


def _ranked(spreads: Sequence[_Spread], eligible: Sequence[bool]) -> list[float] | None:
    """A pod weighs more where there are many domains, and a large `maxSkew` waters it down."""
    crowding = [0.0] * len(eligible)
    for domains, counts, max_skew in spreads:
        weight = math.log(len(set(domains) - {None}) + 2)
        for index, domain in enumerate(domains):
            if domain is not None:
                crowding[index] += counts.get(domain, 0) * weight + max_skew - 1
    pairs = list(zip(crowding, eligible, strict=True))
    if not (counted := [each for each, counts_in in pairs if counts_in]):
        return None
    low, high = min(counted), max(counted)
    return [(100 * (high + low - each) / high if high else 100) if ok else 0 for each, ok in pairs]


def _counts(
    constraints: Sequence[TopologySpreadConstraint], pod: PodView, cluster: ClusterView
) -> Iterator[Counter[str]]:
    """For each constraint, the matching pods in each eligible domain, the empty ones included."""
    labelled = [node for node in cluster.nodes.values() if _has_keys(node, constraints)]
    for constraint in constraints:
        selector = selector_for(constraint, pod.labels)
        by_node: Counter[str] = Counter()
        if selector.requirements:  # Here, unlike elsewhere, an empty selector counts no pods.
            by_node = cluster.matching(pod.key.namespace, selector, deleting=False)
        counts: Counter[str] = Counter()
        for node in labelled:
            if _is_eligible(node, constraint, pod):
                counts[node.labels[constraint["topologyKey"]]] += by_node.get(node.name, 0)
        yield counts


def _has_keys(node: NodeView, constraints: Sequence[TopologySpreadConstraint]) -> bool:
    return all(each["topologyKey"] in node.labels for each in constraints)


def _is_eligible(node: NodeView, constraint: TopologySpreadConstraint, pod: PodView) -> bool:
    if constraint.get("nodeAffinityPolicy") != "Ignore" and not wants_node(pod.spec, node.node):
        return False
    minds_taints = constraint.get("nodeTaintsPolicy") == "Honor"
    return not (minds_taints and untolerated(pod.spec, node.taints, BARRING_EFFECTS))
