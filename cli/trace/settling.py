"""Whether an object has come to rest, so that `apply --trace` can end."""

from wherry.api.objects import Object, condition, dig, holds
from wherry.failure import Failure

from ..rollout_progress import progress

_WORKLOADS = ("Deployment", "DaemonSet", "StatefulSet")


def is_settled(thing: Object) -> bool:
    """Raises Failure for one that has given up. A kind that promises nothing is always at rest."""
    name, status = f"{thing['kind'].lower()}/{thing['metadata']['name']}", thing.get("status") or {}
    match thing["apiVersion"], thing["kind"]:
        case "apps/v1", kind if kind in _WORKLOADS:
            is_manual = (
                dig(thing, "spec.paused") or dig(thing, "spec.updateStrategy.type") == "OnDelete"
            )
            return bool(is_manual) or progress(thing)[1]
        case ("apps/v1", "ReplicaSet") | ("v1", "ReplicationController"):
            counts = {status.get("replicas", 0), status.get("availableReplicas", 0)}
            return counts == {thing["spec"]["replicas"]}
        case "v1", "Pod":
            if status.get("phase") == "Failed":
                raise Failure(f"{name} failed")
            return status.get("phase") == "Succeeded" or holds(thing, "Ready")
        case "batch/v1", "Job":
            if holds(thing, "Failed"):
                raise Failure(f"{name} failed")
            return holds(thing, "Complete") or holds(thing, "Suspended")
    return not condition(thing, "Ready") or holds(thing, "Ready")
