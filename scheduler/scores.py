"""The scores that look at one node alone.

A score gives each of the feasible nodes 0 to 100, or returns None if it has no say about the pod.
"""

from collections.abc import Callable, Sequence

from wherry.api.types import PodSpec, PreferredSchedulingTerm
from wherry.rules.placement import term_matches
from wherry.rules.taints import untolerated

from .cluster import ClusterView
from .views import NodeView, PodView

Score = Callable[[PodView, Sequence[NodeView], ClusterView], Sequence[float] | None]


def least_allocated(pod: PodView, nodes: Sequence[NodeView], _: ClusterView) -> list[float]:
    """The mean of the shares of CPU and of memory that would be left."""
    cpu, memory = pod.load
    return [
        50 * _left(node.load[0] + cpu, node.allocatable.get("cpu", 0))
        + 50 * _left(node.load[1] + memory, node.allocatable.get("memory", 0))
        for node in nodes
    ]


def balanced(pod: PodView, nodes: Sequence[NodeView], _: ClusterView) -> list[float] | None:
    """How alike those two shares would be, so that neither is stranded by lack of the other."""
    cpu, memory = pod.requests.get("cpu", 0), pod.requests.get("memory", 0)
    if not cpu and not memory:
        return None
    gaps = (
        _left(node.requested["cpu"] + cpu, node.allocatable.get("cpu", 0))
        - _left(node.requested["memory"] + memory, node.allocatable.get("memory", 0))
        for node in nodes
    )
    return [100 - 50 * abs(gap) for gap in gaps]


def preferred_nodes(pod: PodView, nodes: Sequence[NodeView], _: ClusterView) -> list[float] | None:
    if not (terms := node_preferences(pod.spec)):
        return None
    weights = [
        sum(term["weight"] for term in terms if term_matches(term.get("preference", {}), node.node))
        for node in nodes
    ]
    best = max(weights)
    return [100 * weight / best for weight in weights] if best else None


def fewest_taints(pod: PodView, nodes: Sequence[NodeView], _: ClusterView) -> list[float] | None:
    counts = [
        len(untolerated(pod.spec, node.taints, ["PreferNoSchedule"])) if node.taints else 0
        for node in nodes
    ]
    worst = max(counts)
    return [100 - 100 * count / worst for count in counts] if worst else None


def node_preferences(spec: PodSpec) -> Sequence[PreferredSchedulingTerm]:
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    return affinity.get("preferredDuringSchedulingIgnoredDuringExecution") or ()


def _left(load: int, capacity: int) -> float:
    return 1 - load / capacity if load < capacity else 0
