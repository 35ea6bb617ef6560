"""A pod's status, from the facts and the plan. Pure.

The result is built on what the API holds now, so other writers' conditions stay, and a Ready
condition that a controller took away during an outage comes back. A terminal phase is final, and
is given only when nothing of the pod runs.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from wherry.api.objects import Json, Object, condition, conditions_of, with_condition
from wherry.api.times import format_time
from wherry.api.types import Container, Pod
from wherry.rules.pods import all_containers, is_finished, is_sidecar, phase
from wherry.rules.resizing import IN_PROGRESS, PENDING
from wherry.rules.resources import qos_class

from .facts import Facts, ephemeral_containers, init_progress, is_init_step, resize_subject
from .plan import Action, Release, Wait
from .runtime import Run


def pod_status(
    pod: Pod, facts: Facts, plan: Sequence[Action], node_address: str, now: datetime
) -> Json:
    spec, over = pod["spec"], Release() in plan
    waits = {each.subject: each for each in plan if isinstance(each, Wait)}
    status: Json = {"startTime": format_time(now), "qosClass": qos_class(spec)}
    status |= pod.get("status", {})
    status["observedGeneration"] = pod["metadata"].get("generation", 1)
    status["phase"] = _final_phase(pod, facts) if over else _live_phase(pod, facts)
    status |= {"hostIP": node_address, "hostIPs": [{"ip": node_address}]}
    if facts.sandbox and facts.sandbox.ready:
        address = facts.sandbox.address or node_address
        status |= {"podIP": address, "podIPs": [{"ip": address}]}
    if over and facts.ending and facts.ending.reason:
        status |= {"reason": facts.ending.reason, "message": facts.ending.message}
    elif not is_finished(pod):  # Such as NodeLost, from a controller that gave us up.
        status = {key: value for key, value in status.items() if key not in ("reason", "message")}
    # Given no containers' statuses, kubectl shows why the pod was refused.
    refused = over and "reason" in status and not facts.runs and "containerStatuses" not in status
    for field, containers in (
        ("initContainerStatuses", spec.get("initContainers", ())),
        ("containerStatuses", spec["containers"]),
        ("ephemeralContainerStatuses", ephemeral_containers(pod)),
    ):
        if containers and not refused:
            status[field] = [_container_status(pod, each, facts, waits) for each in containers]
    resizing = {} if facts.ending else {each["type"]: each for each in _resizing(pod, facts)}
    over_with = {PENDING, IN_PROGRESS} - resizing.keys()
    conditions = [dict(each) for each in conditions_of(pod) if each["type"] not in over_with]
    for new in *_conditions(pod, facts, status), *resizing.values():
        stamp = {"observedGeneration": status["observedGeneration"], "lastProbeTime": None}
        conditions = with_condition(conditions, new | stamp, now)
    return status | {"conditions": conditions}


def _live_phase(pod: Pod, facts: Facts) -> str:
    def has_run(container: Container) -> bool:
        run = facts.latest(container)
        return run is not None and (run.attempt > 0 or not _is_hooking(container, run, facts))

    if is_finished(pod):
        return phase(pod)
    return "Running" if all(map(has_run, pod["spec"]["containers"])) else "Pending"


def _final_phase(pod: Pod, facts: Facts) -> str:
    if is_finished(pod):
        return phase(pod)
    runs = map(facts.latest, pod["spec"]["containers"])
    clean = all(run and run.exit and run.exit.code == 0 for run in runs)
    return "Succeeded" if clean and not (facts.ending and facts.ending.reason) else "Failed"


def _is_hooking(container: Container, run: Run, facts: Facts) -> bool:
    has_hook = "postStart" in container.get("lifecycle", {})
    return has_hook and not run.exit and not facts.health_of(run).hooked


def _container_status(
    pod: Pod, container: Container, facts: Facts, waits: Mapping[str, Wait]
) -> Json:
    runs, run = facts.runs.get(container["name"], ()), facts.latest(container)
    states = [_state(each) for each in runs[:2]]
    waiting = _waiting(pod, container, facts, waits)
    if run and _is_hooking(container, run, facts):
        states[0] = {"waiting": {"reason": "ContainerCreating"}}
    elif not run or (run.exit and waiting):
        creating = "PodInitializing" if pod["spec"].get("initContainers") else "ContainerCreating"
        states.insert(0, {"waiting": waiting or {"reason": creating}})
    health = facts.health_of(run) if run and not run.exit else None
    ready = bool(health and health.ready and not health.failure and facts.has_sandbox)
    if is_init_step(pod, container):
        ready = bool(run and run.exit and run.exit.code == 0)
    return {
        "name": container["name"],
        "state": states[0],
        "lastState": states[1] if len(states) > 1 and "terminated" in states[1] else {},
        "ready": ready and container not in ephemeral_containers(pod),
        "started": bool(health and health.started),
        "restartCount": run.attempt if run else 0,
        "image": run.image if run else container["image"],
        "imageID": run.image_id if run else "",
        **({"containerID": run.id} if run else {}),
        **_granted(container, facts.former_size(container)),
    }


def _waiting(pod: Pod, container: Container, facts: Facts, waits: Mapping[str, Wait]) -> Json:
    """Why the container does not run, if something holds it back."""
    name = container["name"]
    if wait := waits.get(name):
        message = wait.message
        if wait.reason == "ImagePullBackOff":
            message = f'Back-off pulling image "{container["image"]}": ErrImagePull: {message}'
        return {"reason": wait.reason, "message": message}
    if setback := facts.setbacks.get(name):  # It stands until the next attempt has an outcome.
        return {"reason": setback.reason, "message": setback.message}
    return {}


def _granted(container: Container, former_size: Object | None) -> Json:
    resources = container.get("resources", {})
    mounts = [
        {"name": each["name"], "mountPath": each["mountPath"]}
        | ({"readOnly": True, "recursiveReadOnly": "Disabled"} if each.get("readOnly") else {})
        for each in container.get("volumeMounts", ())
    ]
    optional = {"allocatedResources": resources.get("requests"), "volumeMounts": mounts}
    actual = resources if former_size is None else former_size
    return {"resources": actual} | {key: value for key, value in optional.items() if value}


def _state(run: Run) -> Json:
    began = {"startedAt": format_time(run.started_at)}
    if not (end := run.exit):
        return {"running": began}
    ended = {"exitCode": end.code, "reason": end.reason, "finishedAt": format_time(end.at)}
    message = {"message": end.message} if end.message else {}
    return {"terminated": began | ended | message | {"containerID": run.id}}


def _conditions(pod: Pod, facts: Facts, status: Json) -> Iterator[Json]:
    over = status["phase"] in ("Succeeded", "Failed")
    prepared = facts.has_sandbox and (facts.mounted or bool(facts.runs)) and not over
    if facts.ending and facts.ending.disrupted:
        why = {"reason": "TerminationByKubelet", "message": facts.ending.message}
        yield {"type": "DisruptionTarget", "status": "True"} | why
    yield {"type": "PodReadyToStartContainers", "status": str(prepared)}
    yield _initialized(pod, facts, status)
    containers = _containers_ready(pod, status)
    yield {"type": "Ready"} | (_gates_open(pod) if containers["status"] == "True" else containers)
    yield {"type": "ContainersReady"} | containers
    yield {"type": "PodScheduled", "status": "True"}


def _resizing(pod: Pod, facts: Facts) -> Iterator[Json]:
    if facts.resize_refusal:
        yield {"type": PENDING, "status": "True", **facts.resize_refusal}
    if lagging := [c for c in all_containers(pod["spec"]) if facts.former_size(c) is not None]:
        failed = (facts.setbacks.get(resize_subject(each["name"])) for each in lagging)
        setback = next(filter(None, failed), None)
        why = {"reason": setback.reason, "message": setback.message} if setback else {}
        yield {"type": IN_PROGRESS, "status": "True"} | why


def _initialized(pod: Pod, facts: Facts, status: Json) -> Json:
    left = pod["spec"].get("initContainers", ())[init_progress(pod, facts) :]
    if facts.ending:  # Its sandbox may be gone, and with it the measure of progress.
        done = {each["name"] for each in status.get("initContainerStatuses", ()) if each["ready"]}
        left = [each for each in left if each["name"] not in done]
    if left and not any(map(facts.latest, pod["spec"]["containers"])):
        names = " ".join(each["name"] for each in left)
        why = _false("ContainersNotInitialized", f"containers with incomplete status: [{names}]")
        return {"type": "Initialized"} | why
    completed = {"reason": "PodCompleted"} if status["phase"] == "Succeeded" else {}
    return {"type": "Initialized", "status": "True"} | completed


def _containers_ready(pod: Pod, status: Json) -> Json:
    if reason := {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(status["phase"]):
        return {"status": "False", "reason": reason}
    inits = zip(
        pod["spec"].get("initContainers", ()), status.get("initContainerStatuses", ()), strict=True
    )
    serving = [each for spec, each in inits if is_sidecar(spec)] + status["containerStatuses"]
    if names := " ".join(each["name"] for each in serving if not each["ready"]):
        return _false("ContainersNotReady", f"containers with unready status: [{names}]")
    return {"status": "True"}


def _gates_open(pod: Pod) -> Json:
    closed = []
    for gate in pod["spec"].get("readinessGates", ()):
        name = gate["conditionType"]
        if not (found := condition(pod, name)):
            closed.append(f'corresponding condition of pod readiness gate "{name}" does not exist.')
        elif (value := found.get("status")) != "True":
            closed.append(f'the status of pod readiness gate "{name}" is not "True", but {value}')
    return _false("ReadinessGatesNotReady", ", ".join(closed)) if closed else {"status": "True"}


def _false(reason: str, message: str) -> Json:
    return {"status": "False", "reason": reason, "message": message}
