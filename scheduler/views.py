"""Pods and nodes as the scheduler needs them: parsed once, not once for each pod on each node."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from wherry.api.objects import (
    Key,
    Object,
    controller_of,
    is_deleting,
    key_of,
    labels_of,
    namespace_of,
    uid_of,
)
from wherry.api.selectors import Requirement, Selector
from wherry.api.types import (
    Node,
    Pod,
    PodAffinity,
    PodAffinityTerm,
    PodAntiAffinity,
    PodSpec,
    Taint,
)
from wherry.rules.host_ports import HostPort, host_ports
from wherry.rules.resizing import is_resizing, room_held_by
from wherry.rules.resources import Amounts, allocatable
from wherry.rules.taints import taints_of
from wherry.rules.volumes import claims_of

Labels = Mapping[str, str]

# For scores alone, so that pods which request nothing do not all land on one node.
ASSUMED_CPU, ASSUMED_MEMORY = 100, 200 * 2**20


@dataclass(frozen=True, slots=True)
class Term:
    """Some pods, and the node label whose values count as "the same place" as them."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None
    topology_key: str

    @classmethod
    def of(cls, term: PodAffinityTerm, pod: Pod) -> Self:
        namespaces = frozenset(term.get("namespaces") or ())
        by_label = Selector.of(term["namespaceSelector"]) if "namespaceSelector" in term else None
        if not namespaces and by_label is None:
            namespaces = frozenset([namespace_of(pod)])
        return cls(selector_for(term, labels_of(pod)), namespaces, by_label, term["topologyKey"])

    def covers(self, namespace: str, namespaces: Mapping[str, Labels]) -> bool:
        return namespace in self.namespaces or (
            self.namespace_selector is not None
            and self.namespace_selector.matches(namespaces.get(namespace, {}))
        )

    def matches(self, pod: "PodView", namespaces: Mapping[str, Labels]) -> bool:
        return self.covers(pod.key.namespace, namespaces) and self.selector.matches(pod.labels)


class Stance(NamedTuple):
    """A pod's wish to be near (a positive weight) or away from (a negative one) other pods."""

    term: Term
    weight: int
    required: bool


@dataclass(frozen=True, slots=True)
class PodView:
    key: Key
    uid: str
    labels: Labels
    spec: PodSpec
    owner: str  # The UID of its controller, if any.
    deleting: bool
    requests: Amounts
    resizing: bool  # Then its status has a say in its requests.
    load: tuple[int, int]  # CPU and memory, as scores count them.
    ports: Sequence[HostPort]
    stances: Sequence[Stance]
    priority: int
    created: str
    claims: Mapping[Key, bool]  # True for those of ephemeral volumes.

    @classmethod
    def of(cls, pod: Pod) -> Self:
        spec, owner = pod["spec"], controller_of(pod)
        requests, affinity = room_held_by(pod), spec.get("affinity", {})
        return cls(
            key=key_of(pod),
            uid=uid_of(pod),
            labels=labels_of(pod),
            spec=spec,
            owner=owner["uid"] if owner else "",
            deleting=is_deleting(pod),
            requests=requests,
            resizing=is_resizing(pod),
            load=(requests["cpu"] or ASSUMED_CPU, requests["memory"] or ASSUMED_MEMORY),
            ports=host_ports(spec),
            stances=[
                *_stances(affinity.get("podAffinity", {}), 1, pod),
                *_stances(affinity.get("podAntiAffinity", {}), -1, pod),
            ],
            priority=spec.get("priority", 0),
            created=pod["metadata"].get("creationTimestamp", ""),
            claims=dict(claims_of(pod)),
        )

    def describes(self, pod: Pod) -> bool:
        """Whether the view still holds. Most changes to a pod are to its status, and leave it."""
        owner = controller_of(pod)
        return (
            self.labels == labels_of(pod)
            and self.deleting == is_deleting(pod)
            and self.owner == (owner["uid"] if owner else "")
            and self.spec == pod["spec"]
            and not (self.resizing or is_resizing(pod))
        )


@dataclass(slots=True, eq=False)
class NodeView:
    """A node and the running totals of its pods. Only `ClusterView` changes it."""

    name: str
    node: Node = field(default_factory=lambda: Node())
    labels: Labels = field(default_factory=dict)
    taints: Sequence[Taint] = ()
    cordoned: bool = False
    allocatable: Amounts = field(default_factory=dict)
    pods: dict[str, PodView] = field(default_factory=dict)
    requested: Counter[str] = field(default_factory=Counter)
    load: tuple[int, int] = (0, 0)
    ports: list[tuple[HostPort, Key]] = field(default_factory=list)
    priorities: Counter[int] = field(default_factory=Counter)

    def update(self, node: Node) -> bool:
        """Whether anything changed that a filter looks at. A heartbeat does not."""
        before = self.labels, self.taints, self.cordoned, self.allocatable
        self.node, self.labels, self.taints = node, labels_of(node), taints_of(node)
        self.cordoned = node.get("spec", {}).get("unschedulable", False)
        self.allocatable = dict(allocatable(node))
        return before != (self.labels, self.taints, self.cordoned, self.allocatable)

    def has_pods_below(self, priority: int) -> bool:
        return any(each < priority for each in self.priorities)

    def add(self, pod: PodView) -> None:
        self.priorities[pod.priority] += 1
        self.pods[pod.uid] = pod
        self.requested.update(pod.requests)
        self.load = self.load[0] + pod.load[0], self.load[1] + pod.load[1]
        self.ports += [(port, pod.key) for port in pod.ports]

    def remove(self, pod: PodView) -> None:
        self.priorities[pod.priority] -= 1
        if not self.priorities[pod.priority]:
            del self.priorities[pod.priority]
        del self.pods[pod.uid]
        self.requested.subtract(pod.requests)
        self.load = self.load[0] - pod.load[0], self.load[1] - pod.load[1]
        for port in pod.ports:
            self.ports.remove((port, pod.key))


def selector_for(rule: Object, labels: Labels) -> Selector:
    """A rule's `labelSelector`, narrowed by the pod's own values for its `(mis)matchLabelKeys`."""
    selector = Selector.of(rule.get("labelSelector"))
    merged = {each.key for each in selector.requirements}  # By the API server.
    return selector & Selector(
        tuple(
            Requirement(key, operator, frozenset([labels[key]]))
            for listed, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
            for key in rule.get(listed) or ()
            if key in labels and key not in merged
        )
    )


def _stances(rules: PodAffinity | PodAntiAffinity, sign: int, pod: Pod) -> list[Stance]:
    required = rules.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
    preferred = rules.get("preferredDuringSchedulingIgnoredDuringExecution") or ()
    return [Stance(Term.of(term, pod), sign, True) for term in required] + [
        Stance(Term.of(each["podAffinityTerm"], pod), sign * each["weight"], False)
        for each in preferred
    ]
