"""Which nodes a DaemonSet wants, and the pod that it sends to one.

The scheduler places that pod like any other, so it may wait for room or preempt. All that the
controller does is to tie it to its node by affinity.
"""

from enum import Enum, auto
from typing import cast

from wherry.api.objects import Json, annotations_of, dig, labels_of, name_of
from wherry.api.types import DaemonSet, Node, Pod, PodSpec
from wherry.rules.placement import wants_node
from wherry.rules.pods import node_name
from wherry.rules.revisions import REVISION_LABEL, TEMPLATE_GENERATION
from wherry.rules.taints import NOT_READY, UNREACHABLE, UNSCHEDULABLE, taints_of, untolerated

from ...pod_control import pod_from

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TOLERATED = {  # A daemon is often what would heal the node.
    NOT_READY: "NoExecute",
    UNREACHABLE: "NoExecute",
    "node.kubernetes.io/disk-pressure": "NoSchedule",
    "node.kubernetes.io/memory-pressure": "NoSchedule",
    "node.kubernetes.io/pid-pressure": "NoSchedule",
    UNSCHEDULABLE: "NoSchedule",
}
_ON_HOST_NETWORK = {"node.kubernetes.io/network-unavailable": "NoSchedule"}


class Welcome(Enum):
    WANTED = auto()
    SUFFERED = auto()  # A pod that is there may stay, but no new one may come.
    BARRED = auto()


def daemon_spec(ds: DaemonSet) -> PodSpec:
    """The template's, with the tolerations that every daemon gets."""
    spec = ds["spec"]["template"]["spec"]
    tolerated = _TOLERATED | (_ON_HOST_NETWORK if spec.get("hostNetwork") else {})
    added = [
        {"key": key, "operator": "Exists", "effect": effect} for key, effect in tolerated.items()
    ]
    own = [
        each
        for each in spec.get("tolerations", ())
        if {key: value for key, value in each.items() if key != "tolerationSeconds"} not in added
    ]
    return cast(PodSpec, {**spec, "tolerations": own + added})


def welcome(spec: PodSpec, node: Node | None) -> Welcome:
    if node is None or spec.get("nodeName", name_of(node)) != name_of(node):
        return Welcome.BARRED
    if not wants_node(spec, node) or untolerated(spec, taints_of(node), ["NoExecute"]):
        return Welcome.BARRED
    return (
        Welcome.SUFFERED if untolerated(spec, taints_of(node), ["NoSchedule"]) else Welcome.WANTED
    )


def new_pod(ds: DaemonSet, node: str, revision_hash: str) -> Json:
    pod, spec = pod_from(ds["spec"]["template"], ds), daemon_spec(ds)
    labels = pod["metadata"]["labels"] = {**labels_of(pod), REVISION_LABEL: revision_hash}
    if generation := annotations_of(ds).get(TEMPLATE_GENERATION):
        labels["pod-template-generation"] = generation
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    tied = {**dig(spec, "affinity.nodeAffinity", {}), _REQUIRED: {"nodeSelectorTerms": [term]}}
    return pod | {"spec": {**spec, "affinity": {**spec.get("affinity", {}), "nodeAffinity": tied}}}


def destination(pod: Pod) -> str:
    """The node that it is on or is tied to, if any."""
    terms = dig(pod, f"spec.affinity.nodeAffinity.{_REQUIRED}.nodeSelectorTerms", ())
    named = (
        each["values"][0]
        for term in terms
        for each in term.get("matchFields", ())
        if each["operator"] == "In" and len(each.get("values", ())) == 1
    )
    return node_name(pod) or next(named, "")
