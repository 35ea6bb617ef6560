"""A pod, in the order of its life: a node, its volumes, its containers, readiness, and its end."""

from collections.abc import Iterator

from wherry.api.kinds import NODES
from wherry.api.objects import Object, condition, dig, holds, is_deleting
from wherry.api.types import Pod
from wherry.rules import resizing
from wherry.rules.pods import is_ready, node_name, phase

from . import containers, nodes, scheduling, storage
from .findings import Evidence, Finding, Fix, Level, finding, ref
from .fixes import change_spec, on, workload_of
from .inquiry import Inquiry
from .references import missing, missing_source
from .view import Hidden
from .words import count, listed, said, span

SLOW_START_SECONDS = 300
_DISRUPTIONS = {
    "PreemptionByScheduler": ("preempted", "to make room for a pod of higher priority"),
    "EvictionByEvictionAPI": ("evicted", "through the eviction API, as by a drain"),
    "DeletionByTaintManager": ("evicted", "because of a taint on its node"),
}


def examine(ask: Inquiry, pod: Pod) -> Iterator[Finding]:
    if phase(pod) == "Succeeded":
        return
    if phase(pod) == "Failed":
        yield from [] if is_deleting(pod) else _failed(ask, pod)
        return
    if not node_name(pod):
        yield from [] if is_deleting(pod) else scheduling.examine(ask, pod)
        return
    if trouble := _node_trouble(ask, pod):
        yield trouble  # Its status is as old as the node's last word, and tells nothing more.
    elif is_deleting(pod):
        yield from _stopping(ask, pod)
    else:
        found = list(containers.examine(ask, pod))
        yield from found
        yield from _not_resized(ask, pod)
        if not is_ready(pod) and all(each.level is Level.HEALTHY for each in found):
            yield from _not_ready(ask, pod)


def standing(pod: Pod) -> str:
    if is_deleting(pod):
        return "is being deleted"
    if not node_name(pod):
        return "is Pending, and has no node"
    if phase(pod) != "Running":
        states = {"Succeeded": "has finished", "Failed": "has failed"}
        return f"{states.get(phase(pod), 'has not started')} on {node_name(pod)}"
    restarts = sum(each.get("restartCount", 0) for each in dig(pod, "status.containerStatuses", ()))
    state = "is running and ready" if is_ready(pod) else "is not ready"
    return f"{state} on {node_name(pod)}" + (
        f", after {count(restarts, 'restart')}" * bool(restarts)
    )


def _node_trouble(ask: Inquiry, pod: Pod) -> Finding | None:
    if is_ready(pod) and ask.is_hidden(NODES, ""):
        return None  # Rather than be refused once for each node.
    try:
        node = ask.get(NODES, "", node_name(pod))
    except Hidden:
        is_ungated = not pod["spec"].get("readinessGates")
        if holds(pod, "ContainersReady") and is_ungated and not is_ready(pod):
            raise  # Only the node controller takes Ready away alone, and only the Node says why.
        return None
    if node is None:
        return missing(ask, NODES, "", node_name(pod), "the pods bound to it cannot run")
    return nodes.trouble_for(ask, node, pod)


def _failed(ask: Inquiry, pod: Pod) -> Iterator[Finding]:
    reason, workload = dig(pod, "status.reason", ""), workload_of(ask, pod)
    says = Evidence("kubelet", dig(pod, "status.message", ""))
    clear = Fix("A failed pod is kept only as a record. To clear it:", on(ref(pod), "delete"))
    if reason == "Evicted":
        if "limit" in says.text:
            why, advice = "it used more disk than its limit", "Write less, or raise that limit"
        else:
            why, advice = "the node ran short", "Request as much as the pod really uses"
        summary = f"The kubelet evicted the pod, because {why}."
        yield finding(
            "evicted", summary, says, change_spec(workload, advice), clear, scope=workload
        )
    elif reason == "DeadlineExceeded":
        seconds = pod["spec"].get("activeDeadlineSeconds", 0)
        summary = f"The pod was stopped at its deadline, {span(seconds)} after it began."
        fix = change_spec(workload, "Raise activeDeadlineSeconds, or remove it")
        yield finding("deadline-exceeded", summary, says, fix, scope=workload)
    elif reason and not dig(pod, "status.containerStatuses"):
        advice = "Leave nodeName to the scheduler, or take out what the node refuses"
        summary = f"The pod was bound to a node that refused to run it ({reason})."
        fix = change_spec(workload, advice)
        yield finding("rejected-by-node", summary, says, fix, scope=workload)
    elif found := [*_disrupted(ask, pod)] or [*containers.examine(ask, pod)]:
        yield from found
    else:
        summary = f"The pod has failed ({reason or 'no reason is recorded'})."
        yield finding("pod-failed", summary, says, clear, scope=workload)


def _disrupted(ask: Inquiry, pod: Pod) -> Iterator[Finding]:
    target = condition(pod, "DisruptionTarget")
    if holds(pod, "DisruptionTarget") and (known := _DISRUPTIONS.get(target.get("reason", ""))):
        workload, (cause, why) = workload_of(ask, pod), known
        advice = "Give it a higher priorityClassName, if it must keep its place"
        yield finding(
            cause,
            f"The pod was {cause} {why}.",
            Evidence("condition", said(target)),
            Evidence("scheduler", ask.last_event(pod, "Preempted").get("message", "")),
            change_spec(workload, advice) if cause == "preempted" else None,
            level=Level.BROKEN if workload == ref(pod) else Level.WAITING,  # None will replace it.
            scope=workload,
        )


def _not_resized(ask: Inquiry, pod: Pod) -> Iterator[Finding]:
    if holds(pod, resizing.PENDING):
        pending = condition(pod, resizing.PENDING)
        yield finding(
            "resize-pending",
            "The pod runs with its old resources, because its node has no room for the new ones.",
            Evidence("kubelet", said(pending)),
            Fix("Ask for less, make room on the node, or replace the pod."),
            level=Level.BROKEN if pending.get("reason") == "Infeasible" else Level.WAITING,
            scope=workload_of(ask, pod),
        )


def _stopping(ask: Inquiry, pod: Pod) -> Iterator[Finding]:
    """Finalizers are `deletion`'s matter."""
    yield from _disrupted(ask, pod)
    grace, due = dig(pod, "metadata.deletionGracePeriodSeconds", 0), pod["metadata"]
    if not grace:
        return
    late, workload = ask.seconds_since(due["deletionTimestamp"]), workload_of(ask, pod)
    hook = Evidence("kubelet", "")
    if any("preStop" in each.get("lifecycle", {}) for each in pod["spec"]["containers"]):
        hook = Evidence("spec", "it has a preStop hook, which runs first")
    if late < 10:
        yield finding(
            "terminating",
            f"The pod has {span(grace)} to stop by itself, and is killed if it does not.",
            Evidence("time left", span(-late)),
            hook,
            Fix("To cut the wait short:", on(ref(pod), "delete", "--grace-period=1")),
            level=Level.WAITING,
            scope=workload,
        )
    else:
        yield finding(
            "stuck-terminating",
            f"The kubelet of {node_name(pod)} has not confirmed that the pod has stopped.",
            Evidence("deadline", f"passed {span(late)} ago"),
            Fix(
                "Only if you know that its containers are gone, remove it without that word:",
                on(ref(pod), "delete", "--force", "--grace-period=0"),
            ),
            scope=workload,
        )


def _not_ready(ask: Inquiry, pod: Pod) -> Iterator[Finding]:
    """No container has a fault of its own."""
    workload = workload_of(ask, pod)
    gates = [each["conditionType"] for each in pod["spec"].get("readinessGates", ())]
    if holds(pod, "ContainersReady") and (shut := [g for g in gates if not holds(pod, g)]):
        yield finding(
            "readiness-gate",
            f"The containers are ready, but the readiness gate {listed(shut)} is not open.",
            Evidence("kubelet", condition(pod, "Ready").get("message", "")),
            Fix("Some controller must set that condition on the pod: see that it runs."),
            change_spec(
                workload,
                "Remove the gate, if there is no such controller",
                {"readinessGates": None},
            ),
            scope=workload,
        )
        return
    states = {c["name"]: s.get("state", {}) for c, s in containers.statuses(pod)}
    mains = [each["name"] for each in pod["spec"]["containers"]]
    done = [name for name in mains if "terminated" in states[name]]
    if done and (going := [name for name in mains if "running" in states[name]]):
        advice = "Make any that only helps the others an init container with restartPolicy: Always"
        summary = (
            f"The container {listed(done)} has finished, but {listed(going)} keeps the pod going."
        )
        fix = change_spec(workload, advice)
        yield finding("container-lingers", summary, fix, level=Level.WAITING, scope=workload)
        return
    has_begun = any(each.get("containerID") for _, each in containers.statuses(pod))
    if not has_begun and (found := list(_before_containers(ask, pod))):
        yield from found
        return
    waited = ask.seconds_since(dig(pod, "status.startTime") or pod["metadata"]["creationTimestamp"])
    pulling = ask.last_event(pod, "Pulling")
    is_slow = waited > SLOW_START_SECONDS and not pulling and phase(pod) == "Pending"
    yield finding(
        "not-starting" if is_slow else "starting",
        "The pod has not started, and its node gives no reason."
        if is_slow
        else "The pod is starting.",
        Evidence(node_name(pod), f"has had it for {span(waited)}"),
        Evidence("kubelet", pulling.get("message", "")),
        Fix("See all that is recorded of it:", on(ref(pod), "describe")) if is_slow else None,
        level=Level.BROKEN if is_slow else Level.WAITING,
        scope=workload,
    )


def _before_containers(ask: Inquiry, pod: Pod) -> Iterator[Finding]:
    """Only Events tell of volumes and the sandbox."""
    if claims := list(storage.claims_in_the_way(ask, pod)):
        yield from claims
        return
    event: Object = next(iter(ask.events(pod, "FailedMount", "FailedCreatePodSandBox")), {})
    message, workload = event.get("message", ""), workload_of(ask, pod)
    if found := missing_source(ask, pod, message):
        yield found
    elif event.get("reason") == "FailedMount":
        fix = change_spec(workload, "Provide what the volume asks for, or correct the volume")
        summary = "A volume cannot be mounted, so no container can start."
        yield finding("mount-failed", summary, Evidence("kubelet", message), fix, scope=workload)
    elif event and not holds(pod, "PodReadyToStartContainers"):
        yield finding(
            "sandbox-failed",
            f"The node {node_name(pod)} cannot set up the pod's network and namespaces.",
            Evidence("kubelet", message),
            Fix("If the fault is the node's, a new pod may get another:", on(ref(pod), "delete")),
            scope=workload,
        )
