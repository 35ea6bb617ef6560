"""A pod in a few words, as tables show it. Its status is no field, but the most telling fact."""

from datetime import datetime

from wherry.api.objects import condition, dig, holds, is_deleting
from wherry.api.times import age
from wherry.api.types import ContainerStateTerminated, ContainerStatus, Pod

from .pods import is_finished, is_sidecar


def status_word(pod: Pod, now: datetime) -> str:
    status = pod["status"]
    if is_deleting(pod) and status.get("reason") == "NodeLost":
        return "Unknown"
    if is_deleting(pod) and not is_finished(pod):
        return "Terminating"
    word = status.get("reason") or status.get("phase", "")
    if condition(pod, "PodScheduled").get("reason") == "SchedulingGated":
        word = "SchedulingGated"
    if (index := _awaited_init_container(pod)) is not None:
        word = _init_word(pod, index)
    if _is_initializing(pod):
        return word
    containers = status.get("containerStatuses", ())
    word = next(filter(None, map(_trouble, containers)), word)
    if word == "Completed":  # The first container is done. What of the others?
        running = any(map(_is_serving, containers))
        failed = (_trouble(each) for each in containers if dig(each, "state.terminated.exitCode"))
        if running and holds(pod, "Ready"):
            return "Running"
        return next(failed, "NotReady" if running else word)
    return word


def ready(pod: Pod, now: datetime) -> str:
    sidecars = _sidecars(pod)
    passed = pod["status"].get("initContainerStatuses", ())[: _awaited_init_container(pod)]
    count = sum(e["name"] in sidecars and e.get("started", False) and e["ready"] for e in passed)
    if not _is_initializing(pod):
        count += sum(map(_is_serving, pod["status"].get("containerStatuses", ())))
    return f"{count}/{len(pod['spec']['containers']) + len(sidecars)}"


def restarts(pod: Pod, now: datetime) -> str:
    """Those of the init containers count only while the pod still waits for them."""
    awaited = _awaited_init_container(pod)
    counted = pod["status"].get("initContainerStatuses", ())
    if awaited is not None:
        counted = counted[: awaited + 1]
    if not _is_initializing(pod):
        sidecars = _sidecars(pod)
        counted = [each for each in counted if each["name"] in sidecars]
        counted += pod["status"].get("containerStatuses", ())
    count = sum(each["restartCount"] for each in counted)
    last = max((dig(each, "lastState.terminated.finishedAt", "") for each in counted), default="")
    return f"{count} ({age(last, now)} ago)" if count and last else str(count)


def _sidecars(pod: Pod) -> set[str]:
    return {each["name"] for each in pod["spec"].get("initContainers", ()) if is_sidecar(each)}


def _awaited_init_container(pod: Pod) -> int | None:
    for index, each in enumerate(pod["status"].get("initContainerStatuses", ())):
        done = dig(each, "state.terminated.exitCode") == 0
        if not done and not (each.get("started") and each["name"] in _sidecars(pod)):
            return index
    return None


def _is_initializing(pod: Pod) -> bool:
    return _awaited_init_container(pod) is not None and not holds(pod, "Initialized")


def _init_word(pod: Pod, index: int) -> str:
    trouble = _trouble(pod["status"]["initContainerStatuses"][index])
    if trouble in ("", "PodInitializing"):
        return f"Init:{index}/{len(pod['spec'].get('initContainers', ()))}"
    return f"Init:{trouble}"


def _is_serving(container: ContainerStatus) -> bool:
    return container["ready"] and "running" in container["state"] and not _trouble(container)


def _trouble(container: ContainerStatus) -> str:
    """Why it does not run, if it says so."""
    state = container["state"]
    if reason := state.get("waiting", {}).get("reason"):
        return reason
    return _ending(state["terminated"]) if "terminated" in state else ""


def _ending(end: ContainerStateTerminated) -> str:
    by_number = f"Signal:{end['signal']}" if "signal" in end else f"ExitCode:{end['exitCode']}"
    return end.get("reason") or by_number
