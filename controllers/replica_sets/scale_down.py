"""Which pods to give up: those whose loss is felt least."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from wherry.api.objects import annotations_of, condition, dig, uid_of
from wherry.api.times import parse_time
from wherry.api.types import Pod
from wherry.rules.pods import is_ready, node_name, phase

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PHASES = {"Pending": 0, "Unknown": 1, "Running": 2}


def least_useful(
    pods: Iterable[Pod], number: int, relatives: Iterable[Pod], min_ready: int, now: datetime
) -> list[Pod]:
    """`relatives` are the living pods of the whole Deployment: crowded nodes lose theirs first.

    Unlike Kubernetes we take one pod at a time off a node's crowd, so that halving two nodes of
    four leaves two on each, and we keep an available pod before one that is merely ready.
    """
    crowds = Counter(map(node_name, relatives))
    ranked = []
    for standing, history, pod in sorted(
        ((_standing(pod, min_ready, now), _history(pod, now), pod) for pod in pods),
        key=lambda each: each[:2],
    ):
        ranked.append(((standing, -crowds[node_name(pod)], history), pod))
        crowds[node_name(pod)] -= 1
    return [pod for _, pod in sorted(ranked, key=lambda each: each[0])[:number]]


def available_at(pod: Pod, min_ready_seconds: int) -> datetime | None:
    """For a ready pod. None if it does not say since when it is ready."""
    since = condition(pod, "Ready").get("lastTransitionTime")
    return parse_time(since) + timedelta(seconds=min_ready_seconds) if since else None


def _standing(pod: Pod, min_ready: int, now: datetime) -> tuple[int, ...]:
    due = available_at(pod, min_ready) if min_ready else now
    available = is_ready(pod) and due is not None and due <= now
    return bool(node_name(pod)), _PHASES.get(phase(pod), 0), is_ready(pod), available, _cost(pod)


def _history(pod: Pod, now: datetime) -> tuple[Any, ...]:
    ready_since = condition(pod, "Ready").get("lastTransitionTime") if is_ready(pod) else None
    restarts = [each.get("restartCount", 0) for each in dig(pod, "status.containerStatuses", ())]
    born = pod["metadata"].get("creationTimestamp")
    return _era(ready_since, now), -max(restarts, default=0), _era(born, now), uid_of(pod)


def _era(timestamp: str | None, now: datetime) -> int:
    """Ages within a factor of two tie, or the pods of a zone that came back would always go."""
    seconds = (now - parse_time(timestamp)).total_seconds() if timestamp else 0
    return int(max(seconds, 0)).bit_length()


def _cost(pod: Pod) -> int:
    try:
        return int(annotations_of(pod).get(DELETION_COST, 0))
    except ValueError:
        return 0
