"""A pod without a node. The scheduler has recorded each node's verdict; we only retell them."""

from collections import Counter
from collections.abc import Iterator

from wherry.api.kinds import NODES
from wherry.api.objects import Json, annotations_of, condition, controller_of, dig
from wherry.api.types import Pod
from wherry.rules.nodes import readiness
from wherry.rules.placement import SCHEDULER_NAME
from wherry.rules.resources import allocatable, format_amount, pod_amounts
from wherry.rules.taints import taints_of, untolerated
from wherry.rules.verdicts import ANNOTATION, Verdicts, verdicts_of

from . import leaders, storage
from .findings import Evidence, Finding, Fix, Level, Ref, finding, ref
from .fixes import change_spec, command, patch, workload_of
from .inquiry import Inquiry
from .words import count, listed, span

MOST_VERDICTS = 8
ADD_NODE = "wherry node add"
# Words in the scheduler's reason, the cause's name, and the reason in plain words.
_REASONS = [
    ("Insufficient", "no-room", "too little free {}"),
    ("Too many pods", "no-room", "no place for another pod"),
    ("unschedulable", "cordoned", "a cordon"),
    ("taint", "taint", "a taint that the pod does not tolerate"),
    ("PersistentVolume", "volume-placement", "no access to the pod's volume"),
    ("persistent volumes", "volume-placement", "no volume for the pod's claim"),
    ("node affinity/selector", "node-selector", "labels other than the pod asks for"),
    ("[NodeAffinity]", "node-selector", "a name other than the pod asks for"),
    ("free ports", "host-port", "the pod's hostPort in use"),
    ("anti-affinity", "anti-affinity", "a pod that this one must stay away from"),
    ("pod affinity", "affinity", "no pod that this one must be near"),
    ("topology spread", "spread", "no place within the pod's spread constraints"),
]
_ADVICE = {
    "volume-placement": "Make the node that holds the volume fit the pod, or use another claim",
    "host-port": "Drop the hostPort and use a Service, or run at most one such pod for each node",
    "anti-affinity": "Make the anti-affinity preferred rather than required, or run fewer pods",
    "affinity": "Start the pod that it must be near, or correct podAffinity",
    "spread": "Raise maxSkew, correct topologyKey, or set whenUnsatisfiable: ScheduleAnyway",
    "node-selector": "Correct the nodeSelector or the node affinity",
    "taint": "Tolerate the taint",
}


def examine(ask: Inquiry, pod: Pod) -> Iterator[Finding]:
    workload, scheduled = workload_of(ask, pod), condition(pod, "PodScheduled")
    if gates := [each["name"] for each in pod["spec"].get("schedulingGates", ())]:
        yield finding(
            "scheduling-gate",
            f"The scheduler may not look at the pod until the gate {listed(gates)} is removed.",
            Evidence("spec", f"schedulingGates: {', '.join(gates)}"),
            Fix(
                "Whoever set the gate should remove it. To do so yourself:",
                patch(ref(pod), {"spec": {"schedulingGates": None}}, "merge"),
            ),
            scope=workload,
        )
    elif claims := list(storage.claims_in_the_way(ask, pod)):
        yield from claims
    elif node := dig(pod, "status.nominatedNodeName"):
        summary = f"Pods of lower priority are being stopped on {node} to make room for the pod."
        yield finding("preempting", summary, level=Level.WAITING, scope=workload)
    elif scheduled.get("status") != "False":
        yield _unseen(ask, pod, workload)
    else:
        message = scheduled.get("message", "")
        alike = (
            dig(controller_of(pod), "uid", workload),
            annotations_of(pod).get(ANNOTATION),
            message,
        )
        yield ask.once(alike, lambda: _refused(ask, pod, workload, message))


def _unseen(ask: Inquiry, pod: Pod, workload: Ref) -> Finding:
    name = pod["spec"].get("schedulerName") or SCHEDULER_NAME
    waited = ask.seconds_since(pod["metadata"]["creationTimestamp"])
    if name != SCHEDULER_NAME and waited > leaders.PATIENCE_SECONDS:
        change = {"schedulerName": SCHEDULER_NAME}
        return finding(
            "unknown-scheduler",
            f'The pod asks for the scheduler "{name}", and no such scheduler has taken it up.',
            Evidence("pod", f"has waited {span(waited)} with no verdict"),
            change_spec(workload, "Start that scheduler, or remove schedulerName", change),
            scope=workload,
        )
    return leaders.absent(ask, "scheduler") or finding(
        "scheduling", "The scheduler has yet to choose a node.", level=Level.WAITING, scope=workload
    )


def _refused(ask: Inquiry, pod: Pod, workload: Ref, message: str) -> Finding:
    record = verdicts_of(pod)
    if not record or not record.verdicts:
        says, add = Evidence("scheduler", message), Fix("Add a node that fits:", ADD_NODE)
        return finding("unschedulable", "No node can take the pod.", says, add, scope=workload)
    reasons = Counter[tuple[str, str]]()
    for verdict in record.verdicts:
        for rejection in verdict.rejections:
            reasons[_plainly(rejection.reason)] += verdict.count
    # The nodes that a DaemonSet's pod does not name are beside the point.
    telling = [each for each in reasons if "a name other" not in each[1]] or list(reasons)
    telling.sort(key=lambda each: -reasons[each])
    causes = list(dict.fromkeys(cause for cause, _ in telling)) or ["unschedulable"]
    why = listed(_how_many(reasons[each], record.nodes, each[1]) for each in telling)
    summary = f"No node can take the pod: {why}."
    # Those that the pod's own labels rule out are seldom the surprise.
    causes.sort(key=lambda cause: cause == "node-selector")
    fixes = [fix for cause in causes for fix in _fixes(ask, pod, workload, cause, record)]
    return finding(causes[0], summary, *_table(record), *fixes, scope=workload)


def _plainly(reason: str) -> tuple[str, str]:
    for words, cause, plain in _REASONS:
        if words in reason:
            return cause, plain.format(reason.removeprefix("Insufficient "))
    return "unschedulable", f"the verdict '{reason}'"


def _how_many(number: int, total: int, what: str) -> str:
    if number == total:
        return f"{'the only one has' if total == 1 else f'all {total} have'} {what}"
    return f"{number} {'has' if number == 1 else 'have'} {what}"


def _table(record: Verdicts) -> Iterator[Evidence]:
    shown = record.verdicts[:MOST_VERDICTS]
    for verdict in shown:
        names = ", ".join(verdict.nodes[:3])
        rest = f" +{verdict.count - 3}" if verdict.count > 3 else ""
        lines = (
            f"{each.reason.removeprefix('node(s) ')}: {each.detail}".removesuffix(": ")
            for each in verdict.rejections
        )
        yield Evidence(names + rest, "; ".join(lines))
    if (left := record.nodes - sum(each.count for each in shown)) > 0:
        yield Evidence(count(left, "more node"), "refuse it too")


def _fixes(ask: Inquiry, pod: Pod, workload: Ref, cause: str, record: Verdicts) -> Iterator[Fix]:
    concerned = [
        (name, rejection.reason)
        for verdict in record.verdicts
        for rejection in verdict.rejections
        for name in verdict.nodes[:1]
        if _plainly(rejection.reason)[0] == cause
    ]
    if not concerned:
        return
    name, node = concerned[0][0], ask.peek(NODES, "", concerned[0][0])
    if cause == "no-room":
        short = {reason.split()[-1] for _, reason in concerned}
        yield from _room(ask, pod, workload, short)
    elif cause == "cordoned":
        yield Fix("Open a node again:", command("", "uncordon", name))
    elif cause == "taint" and node and readiness(node) != "True":
        yield Fix("Bring back the node that is not ready:", command("", "why", ref(node)))
    elif cause == "taint" and node:
        taints = untolerated(pod["spec"], taints_of(node), ["NoSchedule", "NoExecute"])
        added: list[Json] = [{"key": each["key"], "operator": "Exists"} for each in taints]
        own = [e for e in pod["spec"].get("tolerations", ()) if e.get("tolerationSeconds") != 300]
        advice = f"Tolerate {listed(each['key'] for each in taints)}, if the pod belongs on {name}"
        yield change_spec(workload, advice, {"tolerations": [*own, *added]})
    elif cause in _ADVICE:
        yield change_spec(workload, _ADVICE[cause])
        if cause == "node-selector" and (labels := pod["spec"].get("nodeSelector")):
            pairs = [f"{key}={value}" for key, value in labels.items()]
            yield Fix("Or label a node:", command("", "label", "node", name, *pairs, "--overwrite"))


def _room(ask: Inquiry, pod: Pod, workload: Ref, short: set[str]) -> Iterator[Fix]:
    wanted, could_fit = pod_amounts(pod["spec"]), True
    for resource in sorted(short & wanted.keys()):
        most = max((allocatable(each)[resource] for each in ask.visible(NODES)), default=None)
        advice = f"Request less {resource} than {format_amount(resource, wanted[resource])}"
        if most is not None and most < wanted[resource]:
            could_fit = False
            advice += f" (even empty, the largest node has {format_amount(resource, most)})"
        yield change_spec(workload, advice)
    if could_fit:
        yield Fix("Remove other pods to make room, or add a node:", ADD_NODE)
