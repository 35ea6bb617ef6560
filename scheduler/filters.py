"""The filters that look at one node alone.

A filter is called once for a pod and returns a check to run on each node, or None if it has no
say about this pod. So what is the same for all nodes is worked out once. A check yields why the
node will not do, and nothing if it will.
"""

from collections.abc import Callable, Iterable, Iterator

from wherry.api.selectors import Selector
from wherry.api.types import NodeSelectorTerm, PodSpec, Taint
from wherry.rules.placement import wants_node
from wherry.rules.resources import format_amount, shortages
from wherry.rules.taints import UNSCHEDULABLE, toleration_for, untolerated
from wherry.rules.verdicts import Rejection

from .cluster import ClusterView
from .views import NodeView, PodView

Check = Callable[[NodeView], Iterable[Rejection]]
Filter = Callable[[PodView, ClusterView], Check | None]

BARRING_EFFECTS = ("NoSchedule", "NoExecute")
PORTS_TAKEN = "node(s) didn't have free ports for the requested pod ports"


def is_named(pod: PodView, _: ClusterView) -> Check | None:
    if (names := named_nodes(pod.spec)) is None:
        return None
    rejection = Rejection(
        "node(s) didn't satisfy plugin(s) [NodeAffinity]",
        f"the pod asks by name for {', '.join(sorted(names)) or 'no possible node'}",
    )
    return lambda node: () if node.name in names else [rejection]


def is_open(pod: PodView, _: ClusterView) -> Check | None:
    if toleration_for(pod.spec, {"key": UNSCHEDULABLE, "effect": "NoSchedule"}) is not None:
        return None
    rejection = Rejection("node(s) were unschedulable", "is cordoned")
    return lambda node: [rejection] if node.cordoned else ()


def is_tolerated(pod: PodView, _: ClusterView) -> Check:
    def check(node: NodeView) -> Iterator[Rejection]:
        if node.taints and (barring := untolerated(pod.spec, node.taints, BARRING_EFFECTS)):
            detail = f"has {', '.join(map(_taint_text, barring))}"
            yield Rejection("node(s) had untolerated taint(s)", detail)

    return check


def is_selected(pod: PodView, _: ClusterView) -> Check | None:
    if not pod.spec.get("nodeSelector") and not _required_terms(pod.spec):
        return None

    def check(node: NodeView) -> Iterator[Rejection]:
        if not wants_node(pod.spec, node.node):
            reason = "node(s) didn't match Pod's node affinity/selector"
            yield Rejection(reason, _mismatch(pod.spec, node))

    return check


def has_free_ports(pod: PodView, _: ClusterView) -> Check | None:
    def check(node: NodeView) -> Iterator[Rejection]:
        if taken := [
            f"{held} is held by {holder}"
            for held, holder in node.ports
            if any(map(held.clashes_with, pod.ports))
        ]:
            yield Rejection(PORTS_TAKEN, ", ".join(sorted(taken)))

    return check if pod.ports else None


def has_room(pod: PodView, _: ClusterView) -> Check:
    def check(node: NodeView) -> Iterator[Rejection]:
        for short in shortages(pod.requests, node.requested, node.allocatable):
            wanted, free, total = (
                format_amount(short.resource, amount)
                for amount in (short.wanted, max(short.capacity - short.used, 0), short.capacity)
            )
            reason = (
                "Too many pods" if short.resource == "pods" else f"Insufficient {short.resource}"
            )
            yield Rejection(reason, f"needs {wanted}, has {free} free of {total}")

    return check


def named_nodes(spec: PodSpec) -> set[str] | None:
    """The only nodes that could do, if each term of the affinity names some, as a DaemonSet's."""
    terms, names = _required_terms(spec), set[str]()
    for term in terms:
        fields = term.get("matchFields") or ()
        if not (named := [set(e.get("values", ())) for e in fields if e["operator"] == "In"]):
            return None
        names |= set.intersection(*named)
    return names if terms else None


def _required_terms(spec: PodSpec) -> list[NodeSelectorTerm]:
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    return list(required.get("nodeSelectorTerms") or ())


def _mismatch(spec: PodSpec, node: NodeView) -> str:
    """What the node lacks: of the node selector, or else of each of the affinity's terms."""
    labels = {**node.labels, "metadata.name": node.name}

    def has(key: str) -> str:
        return f"{key}={labels[key]}" if key in labels else "no such label"

    def unmet(selector: Selector) -> str:
        return " and ".join(
            f"{each} (has {has(each.key)})"
            for each in selector.requirements
            if not each.matches(labels)
        )

    if missing := unmet(Selector.equal_to(spec.get("nodeSelector", {}))):
        return f"needs {missing}"
    return "needs " + ", or ".join(
        unmet(
            Selector.of_expressions(
                [*term.get("matchExpressions", ()), *term.get("matchFields", ())]
            )
        )
        or "to match an empty term, which no node does"
        for term in _required_terms(spec)
    )


def _taint_text(taint: Taint) -> str:
    value = f"={taint['value']}" if taint.get("value") else ""
    return f"{taint['key']}{value}:{taint['effect']}"
