"""What the node loops write into a pod's status in its kubelet's place, and how they find pods."""

from wherry.api.kinds import PODS
from wherry.api.objects import Json, Object, condition, conditions_of, key_of, with_condition
from wherry.api.types import Pod
from wherry.rules.pods import is_finished, node_name

from ..context import Context


def its_node(pod: Pod) -> list[str]:
    """For `Informer.index`."""
    return [name] if (name := node_name(pod)) else []


def disruption(reason: str, message: str) -> Json:
    """The condition by which a Job can tell that a pod's end was not its own fault."""
    return {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}


async def amend(context: Context, pod: Pod, new: Object | None, *, failed: bool = False) -> None:
    """Set a condition, and the phase, unless the pod has changed since or says so already."""
    status: Json = {"phase": "Failed"} if failed and not is_finished(pod) else {}
    if new and any(condition(pod, new["type"]).get(key) != value for key, value in new.items()):
        status["conditions"] = with_condition(conditions_of(pod), new, context.now())
    if status:
        version = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        patch = {"metadata": version, "status": status}
        await context.client.patch(PODS, key_of(pod), patch, subresource="status")
