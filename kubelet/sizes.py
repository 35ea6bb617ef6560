"""Resizing a pod in place. No I/O.

A container has three sizes: the one in its spec, the one that the node has granted, and the one
that its run really has. The rest of the kubelet sees only a pod of the granted size, and its plan
brings the runs there. The pod's status remembers the sizes through a restart of the kubelet.
"""

from collections.abc import Callable
from typing import cast

from wherry.api.objects import Json, Object
from wherry.api.types import Container, Node, Pod
from wherry.rules.pods import all_containers
from wherry.rules.resizing import DEFERRED, INFEASIBLE, reported_sizes, with_sizes
from wherry.rules.resources import Amounts, allocatable, amounts, footprint, shortages


class Grant:
    """What one pod has been granted of its node. A resize is granted whole or not at all."""

    def __init__(self, pod: Pod) -> None:
        self._sizes = _sizes_in(pod) | reported_sizes(pod)
        self.footprint = footprint(with_sizes(pod["spec"], self._sizes))
        self.refusal: Json = {}  # The reason and message for which the spec is not granted.

    def review(self, pod: Pod, node: Node, used_by_others: Callable[[], Amounts]) -> bool:
        """Grant what the spec asks for, if there is room. True if that changed the grant."""
        wanted, self.refusal = _sizes_in(pod), {}
        if wanted == self._sizes:
            return False
        needed = footprint(pod["spec"])
        growing = {name: n for name, n in needed.items() if n > self.footprint[name]}
        if refusal := _refusal(growing, used_by_others(), allocatable(node)):
            self.refusal = refusal
            return False
        self._sizes, self.footprint = wanted, needed
        return True

    def applied_to(self, pod: Pod) -> Pod:
        if not self.refusal:
            return pod
        return cast(Pod, {**pod, "spec": with_sizes(pod["spec"], self._sizes)})


def needs_restart(container: Container, actual: Object) -> bool:
    """Whether a resource changes that the container cannot take up while it runs."""
    wanted: Object = container.get("resources", {})
    return any(
        amounts(wanted.get(side, {}))[name] != amounts(actual.get(side, {}))[name]
        for policy in container.get("resizePolicy", ())
        if policy["restartPolicy"] == "RestartContainer"
        for name in [policy["resourceName"]]
        for side in ("requests", "limits")
    )


def _sizes_in(pod: Pod) -> dict[str, Object]:
    return {each["name"]: each.get("resources", {}) for each in all_containers(pod["spec"])}


def _refusal(wanted: Amounts, used: Amounts, capacity: Amounts) -> Json:
    for short in shortages(wanted, {}, capacity):
        figures = f"{short.resource}, requested: {short.wanted}, capacity: {short.capacity}"
        return {"reason": INFEASIBLE, "message": f"Node didn't have enough capacity: {figures}"}
    for short in shortages(wanted, used, capacity):
        return {"reason": DEFERRED, "message": str(short)}
    return {}
