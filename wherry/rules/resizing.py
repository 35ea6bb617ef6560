"""While a pod is being resized, its spec does not say how much of its node it holds."""

from collections import Counter
from collections.abc import Mapping
from typing import cast

from wherry.api.objects import Object, condition, conditions_of, dig
from wherry.api.types import Pod, PodSpec

from .resources import footprint

PENDING, IN_PROGRESS = "PodResizePending", "PodResizeInProgress"
DEFERRED, INFEASIBLE = "Deferred", "Infeasible"


def is_resizing(pod: Pod) -> bool:
    return any(each["type"] in (PENDING, IN_PROGRESS) for each in conditions_of(pod))


def room_held_by(pod: Pod) -> Counter[str]:
    """The larger of its old and new size, unless the node can never grant the new one."""
    if not is_resizing(pod):
        return footprint(pod["spec"])
    actual = footprint(with_sizes(pod["spec"], reported_sizes(pod)))
    is_hopeless = condition(pod, PENDING).get("reason") == INFEASIBLE
    return actual if is_hopeless else actual | footprint(pod["spec"])


def reported_sizes(pod: Pod) -> dict[str, Object]:
    """The resources that the kubelet says each container has, which lag behind a resize."""
    status = pod.get("status", {})
    statuses = *status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())
    return {each["name"]: each["resources"] for each in statuses if "resources" in each}


def with_sizes(spec: PodSpec, sizes: Mapping[str, Object]) -> PodSpec:
    """The spec, with other resources for the containers that `sizes` names."""
    resized = {
        field: [
            {**each, "resources": sizes[each["name"]]} if each["name"] in sizes else each
            for each in dig(spec, field)
        ]
        for field in ("containers", "initContainers")
        if field in spec
    }
    return cast(PodSpec, {**spec, **resized})
