"""Questions about a pod that every component must answer alike."""

from collections.abc import Iterator

from wherry.api.objects import holds, is_deleting
from wherry.api.types import Container, Pod, PodSpec


def phase(pod: Pod) -> str:
    return pod.get("status", {}).get("phase", "Pending")


def is_finished(pod: Pod) -> bool:
    """It will never run again, and holds no resources on its node."""
    return phase(pod) in ("Succeeded", "Failed")


def is_alive(pod: Pod) -> bool:
    """It runs or is going to, and so counts as a replica."""
    return not is_finished(pod) and not is_deleting(pod)


def is_ready(pod: Pod) -> bool:
    return holds(pod, "Ready")


def node_name(pod: Pod) -> str:
    """Empty until the pod is bound."""
    return pod["spec"].get("nodeName", "")


def is_sidecar(init_container: Container) -> bool:
    """It starts in the order of the init containers, but then runs beside the main ones."""
    return init_container.get("restartPolicy") == "Always"


def all_containers(spec: PodSpec) -> Iterator[Container]:
    """The init containers, then the main ones."""
    yield from spec.get("initContainers", ())
    yield from spec["containers"]
