"""What a ReplicaSet should do next, and what its status should say.

Unlike Kubernetes, one whose new pods keep failing, as when a kubelet rejects them, backs off. The
failed pods themselves are the record of that, so it survives a restart.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from wherry.api.objects import (
    Json,
    Object,
    is_deleting,
    labels_of,
)
from wherry.api.selectors import Selector
from wherry.api.times import format_time, parse_time
from wherry.api.types import Pod, ReplicaSet, ReplicationController
from wherry.client.backoff import Backoff

from ..pod_control import BURST, Trouble, backing_off, pod_from, with_trouble
from .census import ALIVE, Group, State, count, members
from .scale_down import available_at, least_useful

Replicated = ReplicaSet | ReplicationController

FAILURES_COUNT_FOR = timedelta(minutes=10)
FREE_ROUNDS = 2
AFTER_FAILURES = Backoff(first_seconds=1, most_seconds=60)


@dataclass(frozen=True)
class Plan:
    create: Sequence[Object] = ()
    delete: Sequence[Pod] = ()
    trouble: Trouble | None = None
    wake_at: datetime | None = None


def plan(
    rs: Replicated, pods: Collection[Group], related: Callable[[], Iterable[Group]], now: datetime
) -> Plan:
    """Keep `spec.replicas` pods alive. `related` gives those of its whole Deployment."""
    missing = rs["spec"]["replicas"] - count(pods, *ALIVE)
    if is_deleting(rs) or missing == 0:
        return Plan()
    if missing > 0:
        pod = pod_from(rs["spec"]["template"], rs)
        return _back_off(pods, missing, now) or Plan(create=[pod] * min(missing, BURST))
    alive, relatives = members(pods, *ALIVE), members(related(), *ALIVE)
    min_ready = rs["spec"].get("minReadySeconds", 0)
    return Plan(delete=least_useful(alive, min(-missing, BURST), relatives, min_ready, now))


def status(
    rs: Replicated, pods: Collection[Group], trouble: Trouble | None, now: datetime
) -> tuple[Json, datetime | None]:
    """With the time at which it goes out of date: no event says that `minReadySeconds` is over."""
    template_labels = Selector.equal_to(labels_of(rs["spec"]["template"]))
    labelled = [group for group in pods if template_labels.matches(group.labels)]
    ready = count(pods, State.READY)
    maturing: list[datetime | None] = []
    if min_ready := rs["spec"].get("minReadySeconds"):
        times = (available_at(pod, min_ready) for pod in members(pods, State.READY))
        maturing = [due for due in times if due is None or due > now]
    return {
        "observedGeneration": rs["metadata"].get("generation", 0),
        "replicas": count(pods, *ALIVE),
        "fullyLabeledReplicas": count(labelled, *ALIVE),
        "readyReplicas": ready,
        "availableReplicas": ready - len(maturing),
        "conditions": with_trouble(rs, trouble, now),
    }, min(filter(None, maturing), default=None)


def _back_off(pods: Collection[Group], missing: int, now: datetime) -> Plan | None:
    """Fifty young pods lost at once are one round of failure; one pod lost five times is five."""
    horizon = format_time(now - FAILURES_COUNT_FOR)
    failed = [pod for pod in members(pods, State.FAILED) if _born(pod) > horizon]
    rounds = len(failed) // missing
    if rounds <= FREE_ROUNDS:
        return None
    last = max(failed, key=_born)
    due = parse_time(_born(last)) + timedelta(seconds=AFTER_FAILURES.delay(rounds - FREE_ROUNDS))
    if due <= now:
        return None
    return Plan(trouble=backing_off(last), wake_at=due)


def _born(pod: Pod) -> str:
    return pod["metadata"].get("creationTimestamp", "")
