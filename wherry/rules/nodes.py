"""A Node's readiness, and the one safe way to change its taints."""

from collections.abc import Sequence

from wherry.api.objects import Json, condition
from wherry.api.types import Node, Taint


def readiness(node: Node) -> str:
    """True, False or Unknown; empty if the node has never reported."""
    return str(condition(node, "Ready").get("status", ""))


def taints_patch(node: Node, taints: Sequence[Taint]) -> Json:
    """The list is replaced whole and has many writers, so the patch holds only for this version."""
    return {
        "metadata": {"resourceVersion": node["metadata"]["resourceVersion"]},
        "spec": {"taints": taints or None},
    }
