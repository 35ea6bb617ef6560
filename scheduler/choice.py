"""The choice of a node for one pod: filter, then score. It changes nothing, and does no I/O."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from wherry.rules.verdicts import Rejection

from . import affinity, filters, scores, spread, volumes
from .cluster import ClusterView, Placement
from .filters import Check, Filter
from .scores import Score
from .storage import Match
from .views import NodeView, PodView

# In Kubernetes' order, since a node's verdict is that of the first filter to refuse it.
NODE_FILTERS: list[Filter] = [  # What happens on other nodes cannot change these.
    filters.is_named,
    filters.is_open,
    filters.is_tolerated,
    filters.is_selected,
    filters.has_free_ports,
    filters.has_room,
    volumes.has_volumes,
]
TOPOLOGY_FILTERS: list[Filter] = [
    volumes.is_sole_user,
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
    (1, scores.balanced),
]

SMALL_CLUSTER, SMALL_SAMPLE = 100, 16


@dataclass(frozen=True)
class Chosen:
    node: str
    examined: int  # How many nodes it took. The next search should start after them.
    matches: Sequence[Match] = ()  # For the pod's unbound claims.


@dataclass(frozen=True)
class Preemption:
    node: str = ""  # Where the pod is to go once its victims have. Empty if nowhere.
    victims: Sequence[PodView] = ()
    why_not: str = ""


@dataclass(frozen=True)
class NoFit:
    rejections: Mapping[str, Sequence[Rejection]]  # For every node.
    by_topology: bool  # Some node would do, but for where other pods are.
    obstacle: str = ""  # Set if the fault is not with the nodes.
    preemption: Preemption | None = None

    @property
    def message(self) -> str:
        if not (nodes := len(self.rejections)):
            return "no nodes available to schedule pods"
        counts = Counter(each.reason for verdict in self.rejections.values() for each in verdict)
        text = summary(nodes, counts)
        if self.obstacle:
            text = f"0/{nodes} nodes are available: {self.obstacle}."
        why_not = self.preemption.why_not if self.preemption else ""
        return f"{text} preemption: {why_not}" if why_not else text


def choose(pod: PodView, cluster: ClusterView, start: int = 0) -> Chosen | NoFit:
    """The search begins at node number `start`, so that samples take turns and ties go round."""
    if obstacle := volumes.obstacle(pod, cluster.storage):
        return NoFit(dict.fromkeys(cluster.nodes, (obstacle,)), False, obstacle.reason)
    local = _checks(NODE_FILTERS, pod, cluster)
    topological = _checks(TOPOLOGY_FILTERS, pod, cluster)
    enough = sample_size(pod, len(cluster.nodes))
    nominated = cluster.nominees[pod.uid].node if pod.uid in cluster.nominees else None
    feasible: list[NodeView] = []
    rejections: dict[str, Sequence[Rejection]] = {}
    by_topology = False
    with cluster.holding_room_against(pod) as rivals:
        if rivals:  # The pod must fit whether or not they come.
            topological += _checks(TOPOLOGY_FILTERS, pod, cluster)
        for node in _search_order(pod, nominated, cluster, start):
            if verdict := _verdict(local, node):
                rejections[node.name] = _naming(rivals, node, verdict) if rivals else verdict
            elif verdict := _verdict(topological, node):
                rejections[node.name], by_topology = verdict, True
            else:
                feasible.append(node)
                if len(feasible) == enough or node.name == nominated:
                    break
    if not feasible:
        return NoFit(rejections, by_topology)
    best = _best(pod, feasible, cluster)
    matches = volumes.matches_on(pod, best, cluster.storage)
    return Chosen(best.name, len(feasible) + len(rejections), matches)


def summary(nodes: int, reasons: Mapping[str, int]) -> str:
    counted = sorted(f"{count} {reason}" for reason, count in reasons.items())
    return f"0/{nodes} nodes are available: {', '.join(counted)}."


def verdict_on(pod: PodView, node: NodeView, cluster: ClusterView) -> Sequence[Rejection]:
    return _verdict(_checks(NODE_FILTERS, pod, cluster), node) or _verdict(
        _checks(TOPOLOGY_FILTERS, pod, cluster), node
    )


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


def _search_order(
    pod: PodView, nominated: str | None, cluster: ClusterView, start: int
) -> Iterable[NodeView]:
    """A node that is held or asked for by name comes first, so that it costs one check."""
    names = {nominated} if nominated else filters.named_nodes(pod.spec) or set()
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


def _naming(
    rivals: Sequence[Placement], node: NodeView, verdict: Sequence[Rejection]
) -> Sequence[Rejection]:
    """Or the numbers would not add up for someone who looks at the node's pods."""
    if not (held := sorted(str(each.pod.key) for each in rivals if each.node == node.name)):
        return verdict
    note = f" (room is held there for {', '.join(held)})"
    return [Rejection(each.reason, each.detail + note) for each in verdict]


def _best(pod: PodView, nodes: Sequence[NodeView], cluster: ClusterView) -> NodeView:
    totals = [0.0] * len(nodes)
    for weight, score in SCORES if len(nodes) > 1 else ():
        if points := score(pod, nodes, cluster):
            totals = [total + weight * more for total, more in zip(totals, points, strict=True)]
    return nodes[totals.index(max(totals))]
