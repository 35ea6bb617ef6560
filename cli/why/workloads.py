"""Deployments, ReplicaSets, StatefulSets and DaemonSets: their pods, and their rollouts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from wherry.api.kinds import PODS, REPLICA_SETS
from wherry.api.objects import Object, condition, dig, is_deleting, labels_of, name_of
from wherry.api.selectors import Selector
from wherry.api.types import Deployment, Pod
from wherry.rules import rollouts
from wherry.rules.pods import is_alive, is_ready

from . import leaders, refusals
from .findings import Evidence, Finding, Fix, Level, finding, ref
from .fixes import on
from .inquiry import Inquiry
from .view import Hidden
from .words import count, listed, said, share

REVISION_LABEL = "controller-revision-hash"
_LINGERING = ("terminating", "stuck-terminating", "finalizer")  # These hold up a replacement.
_REPLACED = Evidence("rollout", "this is of an older version, which is being replaced")


def examine(ask: Inquiry, workload: Object) -> Iterator[Finding]:
    """One whose own status says that all is well is believed where its pods are hidden."""
    if is_deleting(workload):
        return
    found: list[Finding] = []
    with suppress(*[Hidden] if is_settled(workload) else []):
        for each in _below(ask, workload):
            if each.level is not Level.UNKNOWN or not is_settled(workload):
                found.append(each)
                yield each
    if not is_settled(workload) and all(each.level is Level.HEALTHY for each in found):
        pause = dig(workload, "spec.minReadySeconds", 0)
        yield leaders.absent(ask, "controller manager") or finding(
            "progressing",
            "The controller is still bringing the pods into line.",
            Evidence("spec", f"a pod counts once it has been ready for {pause}s" * bool(pause)),
            level=Level.WAITING,
        )


def standing(workload: Object) -> str:
    wanted, available, updated = _figures(workload)
    if not wanted:
        is_daemon = workload["kind"] == "DaemonSet"
        return "has no node that it may run on" if is_daemon else "is scaled to 0"
    text = f"has {available} of {count(wanted, 'pod')} available"
    if (old := _total(workload) - updated) > 0:
        return f"{text}, and {count(old, 'pod')} still to replace in a rollout"
    return text


def is_settled(workload: Object) -> bool:
    wanted, available, updated = _figures(workload)
    is_seen = dig(workload, "status.observedGeneration", 0) >= dig(
        workload, "metadata.generation", 0
    )
    is_updated = updated == wanted or _is_updated_by_hand(workload)
    return is_seen and is_updated and available == wanted == _total(workload)


def pods_of(ask: Inquiry, owner: Object) -> Sequence[Pod]:
    return ask.owned(PODS, owner, _selector(owner))


def _figures(workload: Object) -> tuple[int, int, int]:
    """Wanted, available, and of the latest version."""
    status = workload.get("status", {})
    if workload["kind"] == "DaemonSet":
        fields = ("desiredNumberScheduled", "numberAvailable", "updatedNumberScheduled")
        return status.get(fields[0], 0), status.get(fields[1], 0), status.get(fields[2], 0)
    rolls = workload["kind"] in ("Deployment", "StatefulSet")
    updated = status.get("updatedReplicas" if rolls else "replicas", 0)
    return dig(workload, "spec.replicas", 1), status.get("availableReplicas", 0), updated


def _total(workload: Object) -> int:
    field = "currentNumberScheduled" if workload["kind"] == "DaemonSet" else "replicas"
    return int(dig(workload, f"status.{field}", 0))


def _is_updated_by_hand(workload: Object) -> bool:
    strategy = dig(workload, "spec.updateStrategy", {})
    return strategy.get("type") == "OnDelete" or bool(dig(strategy, "rollingUpdate.partition"))


def _selector(owner: Object) -> Selector:
    is_plain = owner["kind"] == "ReplicationController"
    return (Selector.equal_to if is_plain else Selector.of)(dig(owner, "spec.selector", {}))


def _below(ask: Inquiry, workload: Any) -> Iterator[Finding]:
    if workload["kind"] == "Deployment":
        return _deployment(ask, workload)
    return _set_of_pods(ask, workload)


def _deployment(ask: Inquiry, deployment: Deployment) -> Iterator[Finding]:
    owned = ask.owned(REPLICA_SETS, deployment, _selector(deployment))
    current, me = rollouts.current_of(deployment, owned), ref(deployment)
    old = [each for each in owned if each is not current and dig(each, "status.replicas")]
    progress = condition(deployment, "Progressing")
    if deployment["spec"].get("paused"):
        is_held = bool(old or not current)
        yield finding(
            "rollout-paused",
            "The rollout is paused, so "
            + (
                "the latest template does not reach the pods."
                if is_held
                else "no change will roll."
            ),
            Evidence("spec", "paused: true"),
            Fix("Resume it:", on(me, "rollout resume")),
            level=Level.BROKEN if is_held else Level.HEALTHY,
            scope=me,
        )
    if progress.get("reason") == "ReplicaSetCreateError":
        yield from refusals.refused(ask, deployment, progress.get("message", ""))
    more: list[Evidence | Fix] = []
    if current and old:
        serving = sum(dig(each, "status.availableReplicas", 0) for each in old)
        text = f"this keeps revision {rollouts.revision_of(current)} from rolling out"
        kept = f"; still serving: {count(serving, 'older pod')}" * bool(serving)
        more = [Evidence("rollout", text + kept)]
        more += [Fix("Or go back to the version before:", on(me, "rollout undo"))] * bool(serving)
    if progress.get("reason") == "ProgressDeadlineExceeded":
        more.append(Evidence("condition", said(progress)))
    for each in ask.into(current) if current else ():
        yield each.adding(*more) if more and each.level is Level.BROKEN else each
    leaving = [each for each in owned if each is not current and rollouts.is_recreated(deployment)]
    for each in ask.into(*old, *(each for each in leaving if each not in old)):
        is_history = current and each.scope == me and each.cause not in _LINGERING
        yield replace(each.adding(_REPLACED), fixes=()).as_note() if is_history else each


def _set_of_pods(ask: Inquiry, owner: Object) -> Iterator[Finding]:
    yield from refusals.examine(ask, owner)
    pods, (wanted, _, updated) = pods_of(ask, owner), _figures(owner)
    has_all = is_settled(owner) and bool(wanted)
    for pod in pods:
        for each in ask.into(pod):
            if has_all and not is_alive(pod) and not is_deleting(pod):
                yield each.as_note()  # It has been replaced.
            elif owner["kind"] == "StatefulSet" and each.level is Level.BROKEN:
                yield each.adding(*_in_order(owner, pod, wanted - len(pods), each))
            else:
                yield each
    if _is_updated_by_hand(owner) and updated < _total(owner):
        yield finding(
            "rollout-held",
            "Some pods keep the old template, because updateStrategy tells them to.",
            Evidence("status", share(updated, wanted, "pod", "of the new version")),
            Fix("With OnDelete, delete the old pods. With a partition, lower it."),
            level=Level.HEALTHY,
            scope=ref(owner),
        )
    if owner["kind"] == "DaemonSet" and not wanted and is_settled(owner):
        labels = dig(owner, "spec.template.spec.nodeSelector", {})
        yield finding(
            "no-eligible-node",
            "No node has the labels that the DaemonSet asks for and only taints that it tolerates.",
            Evidence("nodeSelector", listed(f"{key}={value}" for key, value in labels.items())),
            Fix("Label a node, or correct the template's nodeSelector, affinity or tolerations."),
            scope=ref(owner),
        )


def _in_order(owner: Object, pod: Pod, unmade: int, cause: Finding) -> Iterator[Evidence | Fix]:
    if dig(owner, "spec.podManagementPolicy") == "Parallel" or is_ready(pod):
        return
    if unmade > 0:
        waiting = f"pods start in order, so {unmade} more must wait"
        yield Evidence("StatefulSet", f"{waiting} for {name_of(pod)}")
    stays = "a StatefulSet does not replace a pod that is not ready"
    if labels_of(pod).get(REVISION_LABEL) != dig(owner, "status.updateRevision"):
        yield Fix(
            f"The template has changed since, but {stays}. Delete it:", on(ref(pod), "delete")
        )
    elif cause.scope == ref(owner):
        yield Fix(
            f"After a change to the template, delete the pod: {stays}.", on(ref(pod), "delete")
        )
