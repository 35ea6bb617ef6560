"""The choice of a node for one pod: filter, then score. It changes nothing, and does no I/O."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from wherry.rules.verdicts import Rejection

from . import affinity, filters, scores, spread
from .cluster import ClusterView
from .filters import Check, Filter
from .scores import Score
from .views import NodeView, PodView

# In Kubernetes' order, since a node's verdict is that of the first filter to refuse it.
NODE_FILTERS: list[Filter] = [  # What happens on other nodes cannot change these.
    filters.is_named,
    filters.is_open,
    filters.is_tolerated,
    filters.is_selected,
    filters.has_free_ports,
    filters.has_room,
]
TOPOLOGY_FILTERS: list[Filter] = [
    spread.keeps_skew,
    affinity.is_near,
    affinity.is_away,
    affinity.is_welcome,
]
SCORES: list[tuple[int, Score]] = [  # With Kubernetes' weights.
    (3, scores.fewest_taints),
    (2, scores.preferred_nodes),
    (2, affinity.preferred_company),
    (2, spread.evenly_spread),
    (1, scores.least_allocated),
]

SMALL_CLUSTER, SMALL_SAMPLE = 100, 16


@dataclass(frozen=True)
class Chosen:
    node: str
    examined: int  # How many nodes it took. The next search should start after them.


@dataclass(frozen=True)
class NoFit:
    rejections: Mapping[str, Sequence[Rejection]]  # For every node.
    by_topology: bool  # Some node would do, but for where other pods are.

    @property
    def message(self) -> str:
        if not self.rejections:
            return "no nodes available to schedule pods"
        counts = Counter(each.reason for verdict in self.rejections.values() for each in verdict)
        reasons = sorted(f"{count} {reason}" for reason, count in counts.items())
        return f"0/{len(self.rejections)} nodes are available: {', '.join(reasons)}."


def choose(pod: PodView, cluster: ClusterView, start: int = 0) -> Chosen | NoFit:
    """The search begins at node number `start`, so that samples take turns and ties go round."""
    local, topological = (
        _checks(NODE_FILTERS, pod, cluster),
        _checks(TOPOLOGY_FILTERS, pod, cluster),
    )
    enough = sample_size(pod, len(cluster.nodes))
    feasible: list[NodeView] = []
    rejections: dict[str, Sequence[Rejection]] = {}
    by_topology = False
    for node in _search_order(pod, cluster, start):
        if verdict := _verdict(local, node):
            rejections[node.name] = verdict
        elif verdict := _verdict(topological, node):
            rejections[node.name], by_topology = verdict, True
        else:
            feasible.append(node)
            if len(feasible) == enough:
                break
    if not feasible:
        return NoFit(rejections, by_topology)
    return Chosen(_best(pod, feasible, cluster).name, len(feasible) + len(rejections))


def could_use(pod: PodView, nodes: Iterable[str], cluster: ClusterView) -> bool:
    """Whether any of these nodes passes the filters that need no other."""
    checks = _checks(NODE_FILTERS, pod, cluster)
    return any(
        name in cluster.nodes and not _verdict(checks, cluster.nodes[name]) for name in nodes
    )


def sample_size(pod: PodView, nodes: int) -> int:
    """How many feasible nodes are enough to choose among.

    A pod that states preferences gets Kubernetes' share: half, less 1% for each 125 nodes. For
    any other, one roomy node is as good as the next, and a few are enough.
    """
    if (names := filters.named_nodes(pod.spec)) is not None:
        return len(names)
    if nodes <= SMALL_CLUSTER:
        return nodes
    if (
        scores.node_preferences(pod.spec)
        or spread.constraints_of(pod, "ScheduleAnyway")
        or any(not stance.required for stance in pod.stances)
    ):
        return max(SMALL_CLUSTER, nodes * max(5, 50 - nodes // 125) // 100)
    return SMALL_SAMPLE


def _search_order(pod: PodView, cluster: ClusterView, start: int) -> Iterable[NodeView]:
    """Nodes asked for by name come first, so that a DaemonSet's pod costs one check."""
    names = filters.named_nodes(pod.spec) or set()
    yield from (cluster.nodes[name] for name in sorted(names) if name in cluster.nodes)
    nodes = list(cluster.nodes.values())
    start %= len(nodes) or 1
    yield from (node for node in nodes[start:] + nodes[:start] if node.name not in names)


def _checks(chosen: Sequence[Filter], pod: PodView, cluster: ClusterView) -> list[Check]:
    return [check for each in chosen if (check := each(pod, cluster))]


def _verdict(checks: Sequence[Check], node: NodeView) -> Sequence[Rejection]:
    for check in checks:
        if rejections := tuple(check(node)):
            return rejections
    return ()


def _best(pod: PodView, nodes: Sequence[NodeView], cluster: ClusterView) -> NodeView:
    totals = [0.0] * len(nodes)
    for weight, score in SCORES if len(nodes) > 1 else ():
        if points := score(pod, nodes, cluster):
            totals = [total + weight * more for total, more in zip(totals, points, strict=True)]
    return nodes[totals.index(max(totals))]
