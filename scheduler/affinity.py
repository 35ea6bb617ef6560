"""Pod affinity and anti-affinity: placing a pod by where other pods are.

The rules are symmetric. A placed pod's anti-affinity keeps newcomers away as firmly as their own
would, and its preferences count in their scores. Pods that are being deleted still count.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from wherry.api.selectors import EVERYTHING, Selector
from wherry.rules.verdicts import Rejection

from .cluster import ClusterView
from .filters import Check
from .views import NodeView, PodView, Term

AFFINITY = "node(s) didn't match pod affinity rules"
ANTI_AFFINITY = "node(s) didn't match pod anti-affinity rules"
EXISTING_ANTI_AFFINITY = "node(s) didn't satisfy existing pods anti-affinity rules"


def is_near(pod: PodView, cluster: ClusterView) -> Check | None:
    """As in Kubernetes, only a pod that matches all of the terms satisfies any of them."""
    if not (terms := [each.term for each in pod.stances if each.required and each.weight > 0]):
        return None
    by_node = _matching_all(terms, cluster)
    wanted = [(term, cluster.by_domain(by_node, term.topology_key)) for term in terms]
    # Replicas that want to be near each other could never start unless the first may go anywhere.
    is_first = not any(domains for _, domains in wanted) and all(
        term.matches(pod, cluster.namespaces) for term in terms
    )

    def check(node: NodeView) -> Iterator[Rejection]:
        for term, domains in wanted:
            key = term.topology_key
            if key not in node.labels:
                yield Rejection(AFFINITY, f"has no label {key}")
                return
            if not is_first and node.labels[key] not in domains:
                yield Rejection(AFFINITY, f"{key}={node.labels[key]} has no {_pods(*terms)}")
                return

    return check


def is_away(pod: PodView, cluster: ClusterView) -> Check | None:
    shunned = [
        (term, cluster.by_domain(_matching_all([term], cluster), term.topology_key))
        for term, weight, required in pod.stances
        if required and weight < 0
    ]
    return _avoiding(shunned, ANTI_AFFINITY, "")


def is_welcome(pod: PodView, cluster: ClusterView) -> Check | None:
    hostile = [
        (term, cluster.by_domain(by_node, term.topology_key))
        for (term, weight, required), by_node in cluster.stances_on(pod)
        if required and weight < 0
    ]
    hostile.sort(key=lambda each: (each[0].topology_key, str(each[0].selector)))  # A stable text.
    return _avoiding(hostile, EXISTING_ANTI_AFFINITY, "pod(s) that keep away ")


def preferred_company(
    pod: PodView, nodes: Sequence[NodeView], cluster: ClusterView
) -> list[float] | None:
    """Each matching pod in the node's domain adds its term's weight, whichever pod has the term."""
    own = [(e, _matching_all([e.term], cluster)) for e in pod.stances if not e.required]
    theirs = [
        (e, counts) for e, counts in cluster.stances_on(pod) if not e.required or e.weight > 0
    ]
    weights: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (term, weight, _), by_node in (*own, *theirs):
        for domain, count in cluster.by_domain(by_node, term.topology_key).items():
            weights[term.topology_key][domain] += weight * count
    if not weights:
        return None
    sums = [
        sum(by_domain[node.labels[key]] for key, by_domain in weights.items() if key in node.labels)
        for node in nodes
    ]
    low, high = min(sums), max(sums)
    return [100 * (each - low) / (high - low) for each in sums] if low < high else None


def _avoiding(places: Sequence[tuple[Term, Counter[str]]], reason: str, who: str) -> Check | None:
    def check(node: NodeView) -> Iterator[Rejection]:
        for term, domains in places:
            if (domain := node.labels.get(term.topology_key)) is not None and domain in domains:
                detail = f"{term.topology_key}={domain} has {domains[domain]} {who}{_pods(term)}"
                yield Rejection(reason, detail)
                return

    return check if places else None


def _matching_all(terms: Sequence[Term], cluster: ClusterView) -> Counter[str]:
    first = terms[0]
    namespaces = first.namespaces
    if first.namespace_selector is not None:
        namespaces = namespaces.union(cluster.namespaces)
    selector = _all_of(terms)
    by_node: Counter[str] = Counter()
    for namespace in namespaces:
        if all(term.covers(namespace, cluster.namespaces) for term in terms):
            by_node.update(cluster.matching(namespace, selector, deleting=True))
    return by_node


def _all_of(terms: Sequence[Term]) -> Selector:
    return Selector(tuple(each for term in terms for each in term.selector.requirements))


def _pods(*terms: Term) -> str:
    selector = _all_of(terms)
    return "pod(s)" if selector == EVERYTHING else f"pod(s) with {selector}"
