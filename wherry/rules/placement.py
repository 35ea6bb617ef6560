"""Which nodes a pod asks for. The scheduler obeys it, and the kubelet checks it again."""

from wherry.api.objects import labels_of, name_of
from wherry.api.selectors import Selector
from wherry.api.types import Node, NodeSelector, NodeSelectorTerm, PodSpec

SCHEDULER_NAME = "default-scheduler"  # Any other in a pod's `schedulerName` is not ours.


def wants_node(spec: PodSpec, node: Node) -> bool:
    """Whether the node has what the pod's `nodeSelector` and required node affinity ask for."""
    labels = labels_of(node)
    if any(labels.get(key) != value for key, value in spec.get("nodeSelector", {}).items()):
        return False
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
    return required is None or selects_node(required, node)


def selects_node(selector: NodeSelector, node: Node) -> bool:
    return any(term_matches(term, node) for term in selector.get("nodeSelectorTerms") or ())


def term_matches(term: NodeSelectorTerm, node: Node) -> bool:
    """All of its expressions must hold, but a term with none matches no node."""
    by_label, by_field = term.get("matchExpressions", ()), term.get("matchFields", ())
    return (
        bool(by_label or by_field)
        and Selector.of_expressions(by_label).matches(labels_of(node))
        and Selector.of_expressions(by_field).matches({"metadata.name": name_of(node)})
    )
