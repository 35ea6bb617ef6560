"""The scheduler's picture of the cluster: which pods are where, counting those being bound.

Each change updates the totals and indexes that it touches, so no question asked for one pod has
to walk all pods. Pods may be known before their node is, or after it has gone.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

from wherry.api.objects import Key, name_of
from wherry.api.selectors import Selector
from wherry.api.types import Node, PodDisruptionBudget
from wherry.client.cache import Cache

from .storage import StorageView
from .views import Labels, NodeView, PodView, Stance

K = TypeVar("K", bound=Hashable)
Label = tuple[str, str]


class Placement(NamedTuple):
    pod: PodView
    node: str


class _Look(NamedTuple):
    """All that a selector can tell of a pod. The replicas of a workload share one."""

    namespace: str
    labels: frozenset[Label]
    deleting: bool


class ClusterView:
    def __init__(self) -> None:
        self.nodes: dict[str, NodeView] = {}
        self.namespaces: dict[str, Labels] = {}
        self.placed: dict[str, Placement] = {}  # By UID.
        self.nominees: dict[str, Placement] = {}  # Those that wait for their victims to go.
        self.users: dict[Key, set[str]] = {}  # By claim: the UIDs of the placed pods that have it.
        self.storage = StorageView()
        self.budgets = Cache[PodDisruptionBudget]()
        self._absent: dict[str, NodeView] = {}  # Nodes that exist only in their pods' `nodeName`.
        self._looks = _Tally[_Look]()
        self._stances = _Tally[Stance]()
        self._owners = _Tally[str]()

    def put_node(self, node: Node) -> bool:
        """Whether a filter might now judge differently."""
        name = name_of(node)
        if is_new := name not in self.nodes:
            self.nodes[name] = self._absent.pop(name, NodeView(name))
        return self.nodes[name].update(node) or is_new

    def remove_node(self, name: str) -> None:
        if (view := self.nodes.pop(name, None)) and view.pods:
            self._absent[name] = view

    def place(self, pod: PodView, node: str) -> None:
        self.release(pod.uid)
        self.placed[pod.uid] = Placement(pod, node)
        (self.nodes.get(node) or self._absent.setdefault(node, NodeView(node))).add(pod)
        self._count(pod, node, 1)

    def release(self, uid: str) -> Placement | None:
        if was := self.placed.pop(uid, None):
            view = self.nodes.get(was.node) or self._absent[was.node]
            view.remove(was.pod)
            if not view.pods:
                self._absent.pop(was.node, None)
            self._count(was.pod, was.node, -1)
        return was

    def rivals(self, pod: PodView) -> list[Placement]:
        """The nominees whose room the pod may not take: all but those of lower priority."""
        others = (each for each in self.nominees.values() if each.pod.uid != pod.uid)
        return [each for each in others if each.pod.priority >= pod.priority]

    @contextmanager
    def holding_room_against(self, pod: PodView) -> Iterator[list[Placement]]:
        """Inside it, the pod's rivals count as placed."""
        for rival in (rivals := self.rivals(pod)):
            self.place(*rival)
        try:
            yield rivals
        finally:
            for rival in rivals:
                self.release(rival.pod.uid)

    def matching(self, namespace: str, selector: Selector, *, deleting: bool) -> Counter[str]:
        """How many such pods each node has, with or without those being deleted."""
        shelves = [(namespace, label) for label in _anchors(selector)]
        counts: Counter[str] = Counter()
        for look, by_node in self._looks.filed_under(shelves):
            if (deleting or not look.deleting) and selector.matches(dict(look.labels)):
                counts.update(by_node)
        return counts

    def siblings(self, pod: PodView) -> Mapping[str, int]:
        """How many pods of the same controller each node has."""
        return self._owners.counts.get(pod.owner, {})

    def stances_on(self, pod: PodView) -> Iterator[tuple[Stance, Mapping[str, int]]]:
        """What placed pods think of having this one near, and how many on each node think so."""
        for stance, by_node in self._stances.filed_under([None, *pod.labels.items()]):
            if stance.term.matches(pod, self.namespaces):
                yield stance, by_node

    def by_domain(self, by_node: Mapping[str, int], topology_key: str) -> Counter[str]:
        """Counts by node, added up by the nodes' values for a label. Others are in no domain."""
        totals: Counter[str] = Counter()
        for name, count in by_node.items():
            if (node := self.nodes.get(name)) and topology_key in node.labels:
                totals[node.labels[topology_key]] += count
        return totals

    def _count(self, pod: PodView, node: str, step: int) -> None:
        look = _Look(pod.key.namespace, frozenset(pod.labels.items()), pod.deleting)
        self._looks.add(look, node, step, ((look.namespace, e) for e in (None, *look.labels)))
        for stance in pod.stances:
            self._stances.add(stance, node, step, _anchors(stance.term.selector))
        if pod.owner and not pod.deleting:
            self._owners.add(pod.owner, node, step, ())
        for claim in pod.claims:
            users = self.users.setdefault(claim, set())
            (users.add if step > 0 else users.remove)(pod.uid)
            if not users:
                del self.users[claim]


def _anchors(selector: Selector) -> Iterable[Label | None]:
    """Labels of which any matching pod has exactly one; or None, which stands for all pods."""
    for each in selector.requirements:
        if each.operator == "In":
            return [(each.key, value) for value in each.values]
    return [None]


class _Tally(Generic[K]):
    """A count by node for each key. Keys are filed on shelves, and forgotten at zero."""

    def __init__(self) -> None:
        self.counts: dict[K, Counter[str]] = {}
        self._shelves: dict[Hashable, set[K]] = {}

    def filed_under(self, shelves: Iterable[Hashable]) -> Iterator[tuple[K, Mapping[str, int]]]:
        for shelf in shelves:
            for key in self._shelves.get(shelf, ()):
                yield key, self.counts[key]

    def add(self, key: K, node: str, step: int, shelves: Iterable[Hashable]) -> None:
        if (by_node := self.counts.get(key)) is None:
            by_node = self.counts[key] = Counter()
            for shelf in shelves:
                self._shelves.setdefault(shelf, set()).add(key)
        by_node[node] += step
        if not by_node[node]:
            del by_node[node]
        if not by_node:
            del self.counts[key]
            for shelf in shelves:
                self._shelves[shelf].remove(key)
                if not self._shelves[shelf]:
                    del self._shelves[shelf]
