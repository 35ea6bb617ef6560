"""A node that is lost or short of something, and a drain that does not end."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from wherry.api.kinds import POD_DISRUPTION_BUDGETS, PODS
from wherry.api.objects import condition, dig, holds, is_deleting, name_of, namespace_of
from wherry.api.types import Node, Pod, PodDisruptionBudget
from wherry.rules import budgets
from wherry.rules.fencing import is_fenced, runs_nothing
from wherry.rules.nodes import readiness
from wherry.rules.pods import is_alive, is_finished, is_ready
from wherry.rules.taints import no_execute_taints, tolerated_seconds, tolerated_until

from .. import drain_plan
from .findings import Evidence, Finding, Fix, Level, finding, ref
from .fixes import command, on, patch, workload_of
from .inquiry import Inquiry
from .view import Hidden
from .words import count, listed, said, span

_PRESSURES = {"MemoryPressure": "memory", "DiskPressure": "disk", "PIDPressure": "process ids"}


def examine(ask: Inquiry, node: Node) -> Iterator[Finding]:
    name = name_of(node)
    if readiness(node) != "True":
        fates: dict[str, list[Pod]] = {}
        with suppress(Hidden):
            for pod in ask.where(PODS, "", "spec.nodeName", name):
                if not is_finished(pod):
                    fates.setdefault(_fate(ask, node, pod), []).append(pod)
        yield _lost(ask, node, [Evidence(count(len(v), "pod"), k) for k, v in fates.items()][:6])
        return
    for type_, what in _PRESSURES.items():
        if holds(node, type_):
            yield finding(
                "node-pressure",
                f"The node {name} is short of {what}, so it evicts pods and refuses new ones.",
                Evidence("kubelet", said(condition(node, type_))),
                Fix(f"Free some {what}. To see what runs there:", on(ref(node), "describe")),
            )
    if dig(node, "spec.unschedulable"):
        yield from _drain(ask, node)


def standing(node: Node) -> str:
    state = "is Ready" if readiness(node) == "True" else "is not Ready"
    return state + ", and cordoned" * bool(dig(node, "spec.unschedulable"))


def trouble_for(ask: Inquiry, node: Node, pod: Pod) -> Finding | None:
    """What the node means for a pod that is bound to it."""
    if readiness(node) != "True":
        return _lost(ask, node, [Evidence("the pod", _fate(ask, node, pod))]).under(ref(node))
    if not is_deleting(pod) and _evicted_at(ask, node, pod):
        keys = [each["key"] for each in no_execute_taints(node)]
        untaint = command("", "taint", "node", name_of(node), f"{keys[0]}-", program="kubectl")
        return finding(
            "taint-eviction",
            f"The node {name_of(node)} has the taint {listed(keys)}, which drives pods off it.",
            Evidence("the pod", _fate(ask, node, pod)),
            Fix("To let them stay, remove the taint:", untaint),
            level=Level.WAITING,
            at=ref(node),
        )
    return None


def examine_budget(ask: Inquiry, budget: PodDisruptionBudget) -> Iterator[Finding]:
    """It is in the way only of a drain, and `_drain` says so then."""
    name, selector = name_of(budget), budgets.selector_of(budget)
    if not (pods := ask.selected(PODS, namespace_of(budget), selector)):
        summary = f'The disruption budget "{name}" selects no pod, so it protects nothing.'
        yield finding("budget-unused", summary, level=Level.HEALTHY)
    elif not dig(budget, "status.disruptionsAllowed"):
        yield _exhausted(ask, budget, pods[0]).as_note()


def _lost(ask: Inquiry, node: Node, fates: list[Evidence]) -> Finding:
    name, ready = name_of(node), condition(node, "Ready")
    changed = ready.get("lastTransitionTime")
    since = Evidence("since", ask.ago(changed) if changed else "")
    fixes = [Fix("If its container is stopped, start it:", command("", "node", "start", name))]
    if is_fenced(node):
        cause, summary = "node-dead", f"The node {name} is down: its container has stopped."
    elif readiness(node) == "False":
        cause, summary = "node-not-ready", f"The node {name} reports that it cannot run pods."
        fixes = [Fix("Mend what it reports. For more:", on(ref(node), "describe"))]
    else:
        cause = "node-lost"
        summary = f"The node {name} is silent. Its pods may still run, but nobody can tell."
        taint = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
        fixes = [
            Fix("If it is paused or cut off, bring it back:", command("", "node", "heal", name)),
            *fixes,
            Fix(
                "Only if you know that it is off, have its pods replaced at once:",
                command("", "taint", "node", name, taint, program="kubectl"),
            ),
        ]
    says = Evidence("condition", said(ready) or "it has never reported")
    return finding(cause, summary, says, since, *fates, *fixes, scope=ref(node))


def _fate(ask: Inquiry, node: Node, pod: Pod) -> str:
    if runs_nothing(node):
        return "removed at once, unless it tolerates that the node is out of service"
    if is_deleting(pod):
        return "deleted, but Terminating until the node confirms that it has stopped"
    if due := _evicted_at(ask, node, pod):
        return f"will be evicted in {span((due - ask.now).total_seconds())}"
    if no_execute_taints(node):
        return "tolerates this for ever, and will not be evicted"
    return "not counting down to eviction: the node is tainted for that only while most are Ready"


def _evicted_at(ask: Inquiry, node: Node, pod: Pod) -> datetime | None:
    spans = ((each, tolerated_seconds(pod["spec"], each)) for each in no_execute_taints(node))
    ends = (tolerated_until(pod, taint, n, ask.now) for taint, n in spans if n is not None)
    return min(ends, default=None)


def _drain(ask: Inquiry, node: Node) -> Iterator[Finding]:
    name, pods = name_of(node), ask.where(PODS, "", "spec.nodeName", name_of(node))
    consent = drain_plan.Consent(ignore_daemon_sets=True)
    plan = drain_plan.plan(pods, consent, lambda _: True, ask.now)
    yield finding(
        "node-cordoned",
        f"The node {name} is cordoned, so it gets no new pods."
        + " A drain stops at some of those that it has." * bool(plan.obstacles),
        *(Evidence("drain", each) for each in plan.obstacles),
        Fix("To open it again:", command("", "uncordon", name)),
        level=Level.HEALTHY,
    )
    for pod in plan.remove:
        if is_deleting(pod):
            yield from ask.into(pod)
        elif budgets.is_disrupted_by_eviction(pod):
            covering = budgets.covering(ask.all(POD_DISRUPTION_BUDGETS), pod)
            yield from (each.under(ref(pod)) for each in _held_by(ask, pod, covering))


def _held_by(ask: Inquiry, pod: Pod, covering: list[PodDisruptionBudget]) -> Iterator[Finding]:
    if len(covering) > 1:
        names = listed(map(name_of, covering))
        summary = f"The disruption budgets {names} cover the same pod, so it cannot be evicted."
        fix = Fix("Keep only one of them:", on(ref(covering[-1]), "delete"))
        yield finding("budgets-overlap", summary, fix, at=ref(covering[0]))
        return
    for budget in covering:
        is_free = not is_ready(pod) and budgets.lets_unhealthy_go(budget)
        if not is_free and not dig(budget, "status.disruptionsAllowed"):
            yield _exhausted(ask, budget, pod).under(ref(budget))
            covered = ask.selected(PODS, namespace_of(pod), budgets.selector_of(budget))
            ill = [each for each in covered if is_alive(each) and not is_ready(each)]
            yield from (each.under(ref(budget)) for each in ask.into(*ill))


def _exhausted(ask: Inquiry, budget: PodDisruptionBudget, pod: Pod) -> Finding:
    workload, wanted = workload_of(ask, pod), dig(budget, "status.desiredHealthy", 0)
    can_grow = workload.kind in ("Deployment", "StatefulSet") and isinstance(
        dig(budget, "spec.minAvailable"), int
    )
    grow = on(workload, "scale", f"--replicas={wanted + 1}")
    loosen = patch(ref(budget), {"spec": {"minAvailable": None, "maxUnavailable": 1}}, "merge")
    return finding(
        "budget-exhausted",
        f'The disruption budget "{name_of(budget)}" can spare no pod, so a drain must wait.',
        Evidence(str(ref(budget)), budgets.why_exhausted(budget)),
        Fix("Run a pod to spare:", grow)
        if can_grow and dig(budget, "status.expectedPods", 0) <= wanted
        else None,
        Fix("Let one pod go at a time:", loosen)
        if dig(budget, "spec.maxUnavailable") != 1
        else Fix("Wait for its other pods to be ready, or mend them."),
        scope=ref(budget),
    )
