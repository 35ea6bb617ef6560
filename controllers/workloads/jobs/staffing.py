"""Which pods a running Job should gain or lose, and how long it waits after a failure.

The wait is 10 s, doubling to 10 minutes. It is reckoned from the failed pods that are still there,
so it survives a restart.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from wherry.api.objects import Json, is_deleting, uid_of
from wherry.api.types import Pod
from wherry.client.backoff import Backoff
from wherry.rules.jobs import is_indexed
from wherry.rules.pods import is_alive, is_finished

from ...pod_control import BURST
from ...replica_sets.scale_down import least_useful
from ..availability import earliest
from .ledger import Ledger, attempts_with
from .pods import Attempts, attempts_before, ended_at, index_of, new_pod, waits_for_the_end

AFTER_FAILURES = Backoff(first_seconds=10, most_seconds=600)


@dataclass(frozen=True)
class Pods:
    """Most of a large Job's pods are over and counted, and are looked at only after a failure."""

    open: Collection[Pod]  # Not finished, or not yet counted.
    failed: Callable[[], Collection[Pod]] = tuple
    succeeded: Callable[[], Collection[Pod]] = tuple

    @property
    def active(self) -> list[Pod]:
        return list(filter(is_alive, self.open))

    @property
    def terminating(self) -> list[Pod]:
        return [pod for pod in self.open if is_deleting(pod) and not is_finished(pod)]


@dataclass(frozen=True)
class Staffing:
    create: Sequence[Json] = ()
    dismiss: Sequence[Pod] = ()
    wake_at: datetime | None = None


def staffing(ledger: Ledger, pods: Pods, now: datetime) -> Staffing:
    job, active = ledger.job, pods.active
    if is_indexed(job) and (needless := _needless(ledger, active, now)):
        return Staffing(dismiss=needless)
    wanted = _wanted(ledger, len(active))
    if len(active) > wanted:
        return Staffing(dismiss=least_useful(active, len(active) - wanted, (), 0, now))
    present = active + (pods.terminating if waits_for_the_end(job) else [])
    if (missing := min(wanted - len(present), BURST)) <= 0:
        return Staffing()
    if "backoffLimitPerIndex" not in job["spec"] and (due := _retry_at(pods, now)):
        return Staffing(wake_at=due)
    if is_indexed(job):
        return _next_indexes(ledger, pods, {index_of(job, pod) for pod in present}, missing, now)
    return Staffing(create=[new_pod(job)] * missing)


def _wanted(ledger: Ledger, active: int) -> int:
    spec = ledger.job["spec"]
    parallelism = spec.get("parallelism", 1)
    if "completions" not in spec:  # A work queue: the first success means that it is empty.
        return min(active, parallelism) if ledger.succeeded else parallelism
    return max(min(spec["completions"] - ledger.succeeded, parallelism), 0)


def _needless(ledger: Ledger, active: Collection[Pod], now: datetime) -> list[Pod]:
    """Those whose index is done with, or has a better pod."""
    by_index: dict[int | None, list[Pod]] = {}
    for pod in active:
        by_index.setdefault(index_of(ledger.job, pod), []).append(pod)
    needless = []
    for index, rivals in by_index.items():
        if excess := len(rivals) - ledger.is_open(index):
            needless += least_useful(rivals, excess, (), 0, now)
    return needless


def _retry_at(pods: Pods, now: datetime) -> datetime | None:
    """A success starts the count of failures anew."""
    ends = [ended_at(pod) for pod in pods.failed() if not is_deleting(pod)]
    if not ends or _after(max(ends), len(ends)) <= now:
        return None
    if last_success := max(map(ended_at, pods.succeeded()), default=None):
        ends = [end for end in ends if end > last_success]
    return due if ends and (due := _after(max(ends), len(ends))) > now else None


def _next_indexes(
    ledger: Ledger, pods: Pods, taken: set[int | None], missing: int, now: datetime
) -> Staffing:
    """The lowest that are still to do. With a limit per index, each has a back-off of its own."""
    job = ledger.job
    is_per_index = "backoffLimitPerIndex" in job["spec"]
    last = _last_attempts(ledger, pods) if is_per_index else {}
    create: list[Json] = []
    wake_at = None
    for index in (ledger.completed | ledger.failed_indexes).lacking(job["spec"]["completions"]):
        if len(create) == missing:
            break
        if index in taken:
            continue
        attempts, due = last.get(index, (Attempts(), now))
        if due > now:
            wake_at = earliest(wake_at, due)
        else:
            create.append(new_pod(job, index, attempts if is_per_index else None))
    return Staffing(create, wake_at=wake_at)


def _last_attempts(ledger: Ledger, pods: Pods) -> dict[int | None, tuple[Attempts, datetime]]:
    """For each index that has failed: how often, and when it may be tried again."""
    last: dict[int | None, tuple[Attempts, datetime]] = {}
    for pod in {uid_of(each): each for each in (*pods.open, *pods.failed())}.values():
        attempts, index = attempts_with(ledger.job, pod), index_of(ledger.job, pod)
        if any(attempts) and (index not in last or sum(attempts) > sum(last[index][0])):
            has_failed = attempts != attempts_before(pod)
            last[index] = (
                attempts,
                _after(ended_at(pod), sum(attempts)) if has_failed else ended_at(pod),
            )
    return last


def _after(end: datetime, failures: int) -> datetime:
    return end + timedelta(seconds=AFTER_FAILURES.delay(failures))
