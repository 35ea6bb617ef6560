"""Whether a Job has failed or succeeded. Once that is written it stands, whatever happens next.

It is written first as FailureTarget or SuccessCriteriaMet. Failed or Complete follows when the
last pod has stopped and is counted.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from wherry.api.objects import condition, dig, holds
from wherry.api.types import Job, Pod
from wherry.rules.jobs import Indexes

from .ledger import Ledger
from .pods import container_statuses

FAILURE, SUCCESS = "FailureTarget", "SuccessCriteriaMet"
FINAL = {FAILURE: "Failed", SUCCESS: "Complete"}
LONGEST_SECONDS = 100 * 365 * 86400  # So that the date can still be reckoned.


class Verdict(NamedTuple):
    type: str
    reason: str
    message: str


def verdict(ledger: Ledger, active: Collection[Pod], overdue: bool) -> Verdict | None:
    for type_ in FINAL:
        if holds(ledger.job, type_):
            written = condition(ledger.job, type_)
            return Verdict(type_, written.get("reason", ""), written.get("message", ""))
    return _failure(ledger, active, overdue) or _success(ledger, active)


def deadline(job: Job, start: datetime | None) -> datetime | None:
    seconds = job["spec"].get("activeDeadlineSeconds")
    if seconds is None or start is None or job["spec"].get("suspend"):
        return None
    return start + timedelta(seconds=min(seconds, LONGEST_SECONDS))


def _failure(ledger: Ledger, active: Collection[Pod], overdue: bool) -> Verdict | None:
    spec = ledger.job["spec"]
    for _, failure in ledger.failures:
        if failure.action == "FailJob":
            return Verdict(FAILURE, "PodFailurePolicy", failure.message)
    limit = spec.get("backoffLimit", 6)
    if ledger.failed > limit or _restarts(ledger.job, active) >= max(limit, 1):
        return Verdict(
            FAILURE, "BackoffLimitExceeded", "Job has reached the specified backoff limit"
        )
    if overdue:
        return Verdict(FAILURE, "DeadlineExceeded", "Job was active longer than specified deadline")
    if lost := len(ledger.failed_indexes):
        if lost > spec.get("maxFailedIndexes", lost):
            why = "Job has exceeded the specified maximal number of failed indexes"
            return Verdict(FAILURE, "MaxFailedIndexesExceeded", why)
        if lost + ledger.succeeded >= spec["completions"]:
            return Verdict(FAILURE, "FailedIndexes", "Job has failed indexes")
    return None


def _restarts(job: Job, active: Collection[Pod]) -> int:
    """With OnFailure the kubelet retries in place, so it is containers that fail and not pods."""
    if dig(job, "spec.template.spec.restartPolicy") != "OnFailure":
        return 0
    return sum(each.get("restartCount", 0) for pod in active for each in container_statuses(pod))


def _success(ledger: Ledger, active: Collection[Pod]) -> Verdict | None:
    for number, rule in enumerate(dig(ledger.job, "spec.successPolicy.rules", ())):
        if "succeededIndexes" in rule:
            named = Indexes.parse(rule["succeededIndexes"])
            done, needed = (
                named.shared_with(ledger.completed),
                rule.get("succeededCount", len(named)),
            )
        else:
            done, needed = ledger.succeeded, rule["succeededCount"]
        if done and done >= needed:
            return Verdict(SUCCESS, "SuccessPolicy", f"Matched rules at index {number}")
    if not active and ledger.succeeded >= ledger.job["spec"].get("completions", 1):
        return Verdict(SUCCESS, "CompletionsReached", "Reached expected number of succeeded pods")
    return None
