"""Taints keep pods off a node, unless the pods tolerate them."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from wherry.api.objects import condition
from wherry.api.times import parse_time
from wherry.api.types import Node, Pod, PodSpec, Taint, Toleration

NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
UNSCHEDULABLE = "node.kubernetes.io/unschedulable"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"  # The node is known to be powered off.

ROUNDING = timedelta(seconds=1)  # Timestamps are cut to whole seconds, and we must not be early.
LONGEST_SECONDS = 100 * 365 * 86400  # An int64 of seconds would overflow a date.


def taints_of(node: Node) -> Sequence[Taint]:
    return node.get("spec", {}).get("taints", ())


def has_taint(node: Node, key: str) -> bool:
    return any(taint["key"] == key for taint in taints_of(node))


def tolerates(toleration: Toleration, taint: Taint) -> bool:
    """An empty effect or key stands for any."""
    if toleration.get("effect", "") not in ("", taint["effect"]):
        return False
    if toleration.get("key", "") not in ("", taint["key"]):
        return False
    any_value = toleration.get("operator") == "Exists"
    return any_value or toleration.get("value", "") == taint.get("value", "")


def toleration_for(spec: PodSpec, taint: Taint) -> Toleration | None:
    return next((each for each in spec.get("tolerations", ()) if tolerates(each, taint)), None)


def untolerated(spec: PodSpec, taints: Sequence[Taint], effects: Collection[str]) -> list[Taint]:
    return [t for t in taints if t["effect"] in effects and toleration_for(spec, t) is None]


def no_execute_taints(node: Node) -> list[Taint]:
    return [taint for taint in taints_of(node) if taint["effect"] == "NoExecute"]


def tolerated_seconds(spec: PodSpec, taint: Taint) -> int | None:
    """How long a pod may stay under a NoExecute taint. None is for ever."""
    toleration = toleration_for(spec, taint)
    seconds = 0 if toleration is None else toleration.get("tolerationSeconds")
    return None if seconds is None else max(0, min(seconds, LONGEST_SECONDS))


def tolerated_until(pod: Pod, taint: Taint, seconds: int, seen: datetime) -> datetime:
    """They count from when the taint was added, or first `seen`, or else the pod came after it."""
    since = min(seen, parse_time(taint["timeAdded"]) + ROUNDING) if "timeAdded" in taint else seen
    bound = condition(pod, "PodScheduled").get("lastTransitionTime")
    arrived = parse_time(bound or pod["metadata"]["creationTimestamp"]) + ROUNDING
    return max(since, arrived) + timedelta(seconds=seconds)
