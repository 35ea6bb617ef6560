"""Taints keep pods off a node, unless the pods tolerate them."""

from collections.abc import Collection, Sequence

from wherry.api.types import Node, PodSpec, Taint, Toleration

NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
UNSCHEDULABLE = "node.kubernetes.io/unschedulable"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"  # The node is known to be powered off.


def taints_of(node: Node) -> Sequence[Taint]:
    return node.get("spec", {}).get("taints", ())


def has_taint(node: Node, key: str) -> bool:
    return any(taint["key"] == key for taint in taints_of(node))


def tolerates(toleration: Toleration, taint: Taint) -> bool:
    """An empty effect or key stands for any."""
    if toleration.get("effect", "") not in ("", taint["effect"]):
        return False
    if toleration.get("key", "") not in ("", taint["key"]):
        return False
    any_value = toleration.get("operator") == "Exists"
    return any_value or toleration.get("value", "") == taint.get("value", "")


def toleration_for(spec: PodSpec, taint: Taint) -> Toleration | None:
    return next((each for each in spec.get("tolerations", ()) if tolerates(each, taint)), None)


def untolerated(spec: PodSpec, taints: Sequence[Taint], effects: Collection[str]) -> list[Taint]:
    return [t for t in taints if t["effect"] in effects and toleration_for(spec, t) is None]
