"""Fencing: a node known to be powered off is tainted, so that its pods can be replaced at once.

The cloud controller sets and lifts the taint, and notes which boot of the node it saw dead. A
person may set the same taint without the note; then it is theirs to lift.
"""

from wherry.api.objects import annotations_of, is_deleting
from wherry.api.types import Node, Pod, Taint

from .nodes import readiness
from .taints import OUT_OF_SERVICE, has_taint, taints_of, toleration_for

FENCED_BOOT_ANNOTATION = "wherry.dev/fenced-boot-id"
FENCE: Taint = {"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"}


def boot_id(node: Node) -> str:
    return node.get("status", {}).get("nodeInfo", {}).get("bootID", "")


def is_fenced(node: Node) -> bool:
    """By the cloud controller. Its kubelet may be back by now, but starts no pod."""
    return FENCED_BOOT_ANNOTATION in annotations_of(node) and has_taint(node, OUT_OF_SERVICE)


def is_known_dead(node: Node) -> bool:
    """It is fenced, and has not booted since."""
    return is_fenced(node) and annotations_of(node)[FENCED_BOOT_ANNOTATION] == boot_id(node)


def runs_nothing(node: Node) -> bool:
    """Its pods may be deleted without its kubelet's word.

    A person's taint is believed, as in Kubernetes, only while the node is not Ready.
    """
    return is_fenced(node) or (has_taint(node, OUT_OF_SERVICE) and readiness(node) != "True")


def holds_up_return(pod: Pod, node: Node) -> bool:
    """Whether the fence must stand until this pod of the node is gone."""
    fences = [taint for taint in taints_of(node) if taint["key"] == OUT_OF_SERVICE]
    return not is_let_go(pod) and any(toleration_for(pod["spec"], t) is None for t in fences)


def is_let_go(pod: Pod) -> bool:
    """It was deleted with no grace, so only finalizers keep it, and no kubelet will start it."""
    return is_deleting(pod) and pod["metadata"].get("deletionGracePeriodSeconds") == 0
