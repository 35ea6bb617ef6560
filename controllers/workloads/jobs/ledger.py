"""Counting a Job's pods so that none is counted twice or lost, wherever a crash may fall.

Every pod is born with a finalizer, so it cannot vanish unseen. Once it has ended:

1. its UID is written into `status.uncountedTerminatedPods`;
2. its finalizer is removed;
3. one write takes the UID out of that list and adds one to the counter.

The stored objects alone tell how far each pod has come. The success of an indexed pod needs no
list, as adding an index to `completedIndexes` twice does no harm.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from wherry.api.objects import Json, dig, is_deleting, uid_of
from wherry.api.types import Job, Pod
from wherry.rules.jobs import Indexes, is_indexed
from wherry.rules.pods import phase

from .pods import Attempts, Failure, attempts_before, failure_of, index_of, is_tracked

MOST_UNCOUNTED = 500  # So that the status stays small. The rest wait their turn.
COUNTERS = ("succeeded", "failed")


@dataclass(frozen=True)
class Ledger:
    """What the Job's status says, and what its pods have to add to that."""

    job: Job
    tracked: Mapping[str, Pod]  # By UID.
    successes: Sequence[Pod]  # Those that the status does not know of yet.
    failures: Sequence[tuple[Pod, Failure]]
    completed: Indexes
    failed_indexes: Indexes

    @classmethod
    def of(cls, job: Job, pods: Collection[Pod]) -> "Ledger":
        tracked = {uid_of(pod): pod for pod in pods if is_tracked(pod)}
        listed = {uid for counter in COUNTERS for uid in _listed(job, counter)}
        unlisted = [pod for uid, pod in tracked.items() if uid not in listed]
        successes = [pod for pod in unlisted if phase(pod) == "Succeeded"]
        failures = [(pod, failure) for pod in unlisted if (failure := failure_of(job, pod))]
        completed, failed = _stored(job, "completedIndexes"), _stored(job, "failedIndexes")
        if is_indexed(job):
            completed = completed.plus(_indexes(job, successes, but=failed))
            last_tries = [pod for pod, failure in failures if _fails_index(job, pod, failure)]
            failed = failed.plus(_indexes(job, last_tries, but=completed))
        return cls(job, tracked, successes, failures, completed, failed)

    @property
    def succeeded(self) -> int:
        """With those not yet counted, as is `failed`."""
        return (
            len(self.completed)
            if is_indexed(self.job)
            else self._known("succeeded") + len(self.successes)
        )

    @property
    def failed(self) -> int:
        return self._known("failed") + sum(self.counts(*each) for each in self.failures)

    def counts(self, pod: Pod, failure: Failure) -> bool:
        is_ours = not is_indexed(self.job) or index_of(self.job, pod) is not None
        return is_ours and failure.action != "Ignore"

    def is_open(self, index: int | None) -> bool:
        return (
            index is not None and index not in self.completed and index not in self.failed_indexes
        )

    def _known(self, counter: str) -> int:
        return int(dig(self.job, f"status.{counter}", 0)) + len(_listed(self.job, counter))


@dataclass
class Entries:
    """The next step of the count. `release` may be acted on only once `status` is stored."""

    counters: dict[str, int]
    uncounted: dict[str, list[str]]
    release: list[Pod] = field(default_factory=list)

    def enter(self, counter: str, pod: Pod) -> None:
        if sum(map(len, self.uncounted.values())) < MOST_UNCOUNTED:
            self.uncounted[counter].append(uid_of(pod))
            self.release.append(pod)


def next_entries(ledger: Ledger, is_decided: bool, cut_short: Collection[Pod]) -> Entries:
    """`cut_short` are the pods that the Job's failure takes with it. They count as failed."""
    job, entries = ledger.job, Entries({}, {})
    for counter in COUNTERS:
        listed = _listed(job, counter)
        held = entries.uncounted[counter] = [uid for uid in listed if uid in ledger.tracked]
        entries.counters[counter] = dig(job, f"status.{counter}", 0) + len(listed) - len(held)
        entries.release += [ledger.tracked[uid] for uid in held]
    if is_indexed(job):
        entries.counters["succeeded"] = len(ledger.completed)
        entries.release += ledger.successes
    else:
        for pod in ledger.successes:
            entries.enter("succeeded", pod)
    records = set() if is_decided else _sole_records(ledger)
    for pod, failure in ledger.failures:
        if uid_of(pod) in records:
            continue
        if ledger.counts(pod, failure):
            entries.enter("failed", pod)
        else:
            entries.release.append(pod)
    handled = {uid_of(pod) for pod in entries.release} | {uid_of(pod) for pod, _ in ledger.failures}
    for pod in cut_short:
        if is_tracked(pod) and uid_of(pod) not in handled:
            entries.enter("failed", pod)
    return entries


def counts_in_status(ledger: Ledger, entries: Entries) -> Json:
    uncounted = {counter: uids for counter, uids in entries.uncounted.items() if uids}
    counts: Json = {**entries.counters, "uncountedTerminatedPods": uncounted}
    if is_indexed(ledger.job):
        counts["completedIndexes"] = str(ledger.completed)
    if "backoffLimitPerIndex" in ledger.job["spec"]:
        counts["failedIndexes"] = str(ledger.failed_indexes)
    return counts


def attempts_with(job: Job, pod: Pod) -> Attempts:
    """Those of its index, its own among them. A pod that we dismissed was no attempt."""
    counted, ignored = before = attempts_before(pod)
    failure = failure_of(job, pod)
    if failure is None or (is_deleting(pod) and not is_tracked(pod)):
        return before
    return (
        Attempts(counted, ignored + 1)
        if failure.action == "Ignore"
        else Attempts(counted + 1, ignored)
    )


def _sole_records(ledger: Ledger) -> set[str]:
    """A failed pod is kept until a successor carries on its index's count of attempts."""
    job = ledger.job
    if "backoffLimitPerIndex" not in job["spec"]:
        return set()
    carried: dict[int | None, int] = {}
    for pod in ledger.tracked.values():
        index = index_of(job, pod)
        carried[index] = max(carried.get(index, 0), sum(attempts_before(pod)))
    return {
        uid_of(pod)
        for pod, _ in ledger.failures
        if ledger.is_open(index := index_of(job, pod))
        and carried[index] == sum(attempts_before(pod))
    }


def _fails_index(job: Job, pod: Pod, failure: Failure) -> bool:
    limit = job["spec"].get("backoffLimitPerIndex")
    if limit is None or failure.action == "Ignore":
        return False
    return failure.action == "FailIndex" or attempts_before(pod).counted >= limit


def _indexes(job: Job, pods: Collection[Pod], but: Indexes) -> list[int]:
    return [i for pod in pods if (i := index_of(job, pod)) is not None and i not in but]


def _listed(job: Job, counter: str) -> Sequence[str]:
    return list(dig(job, f"status.uncountedTerminatedPods.{counter}", ()))


def _stored(job: Job, name: str) -> Indexes:
    return Indexes.parse(dig(job, f"status.{name}", "")).below(job["spec"].get("completions", 0))
