"""A Job's pods: how one is made, and how it is read once it has ended."""

from datetime import datetime, timedelta
from typing import NamedTuple

from wherry.api.objects import (
    Json,
    Object,
    annotations_of,
    condition,
    dig,
    is_deleting,
    key_of,
    labels_of,
    name_of,
)
from wherry.api.times import parse_time
from wherry.api.types import Job, Pod
from wherry.rules.pods import phase

from ...pod_control import pod_from

TRACKING = "batch.kubernetes.io/job-tracking"  # The finalizer that keeps a pod until it is counted.
INDEX = "batch.kubernetes.io/job-completion-index"
FAILURES = "batch.kubernetes.io/job-index-failure-count"
IGNORED_FAILURES = "batch.kubernetes.io/job-index-ignored-failure-count"
_LONGEST_PREFIX = 58  # The API server cuts a longer one short, and the index with it.


class Attempts(NamedTuple):
    """How often an index has failed. Each pod carries those that came before it."""

    counted: int = 0
    ignored: int = 0


class Failure(NamedTuple):
    action: str = "Count"  # Or Ignore, FailIndex or FailJob.
    message: str = ""


def new_pod(job: Job, index: int | None = None, before: Attempts | None = None) -> Json:
    pod = pod_from(job["spec"]["template"], job)
    metadata = pod["metadata"]
    metadata["finalizers"] = [*finalizers_but_tracking(pod), TRACKING]
    if index is None:
        return pod
    suffix = f"-{index}-"
    metadata["generateName"] = name_of(job)[: _LONGEST_PREFIX - len(suffix)] + suffix
    metadata["labels"] = {**labels_of(pod), INDEX: str(index)}
    notes = metadata["annotations"] = {**annotations_of(pod), INDEX: str(index)}
    if before is not None:
        notes[FAILURES] = str(before.counted)
        if before.ignored:
            notes[IGNORED_FAILURES] = str(before.ignored)
    spec = pod["spec"] = {**pod["spec"], "hostname": f"{name_of(job)}-{index}"}
    for field in {"initContainers", "containers"} & spec.keys():
        spec[field] = [_told_its_index(container) for container in spec[field]]
    return pod


def _told_its_index(container: Object) -> Object:
    variables = container.get("env", ())
    if any(each["name"] == "JOB_COMPLETION_INDEX" for each in variables):
        return container
    source = {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX}']"}}
    return {**container, "env": [*variables, {"name": "JOB_COMPLETION_INDEX", "valueFrom": source}]}


def is_tracked(pod: Object) -> bool:
    return TRACKING in pod["metadata"].get("finalizers", ())


def finalizers_but_tracking(pod: Object) -> list[str]:
    return [each for each in pod["metadata"].get("finalizers", ()) if each != TRACKING]


def index_of(job: Job, pod: Pod) -> int | None:
    """None if it has none that the Job has."""
    index = _number(pod, INDEX)
    return index if index is not None and index < job["spec"].get("completions", 0) else None


def attempts_before(pod: Pod) -> Attempts:
    return Attempts(_number(pod, FAILURES) or 0, _number(pod, IGNORED_FAILURES) or 0)


def _number(pod: Pod, annotation: str) -> int | None:
    text = annotations_of(pod).get(annotation, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 11 else None


def waits_for_the_end(job: Job) -> bool:
    """Whether a pod that is being deleted keeps its place until it has stopped."""
    return job["spec"].get("podReplacementPolicy") == "Failed"


def failure_of(job: Job, pod: Pod) -> Failure | None:
    """None unless it has failed. The first rule that matches says what follows."""
    given_up = is_deleting(pod) and phase(pod) != "Succeeded" and not waits_for_the_end(job)
    if phase(pod) != "Failed" and not given_up:
        return None
    for number, rule in enumerate(dig(job, "spec.podFailurePolicy.rules", ())):
        if cause := _by_exit_code(rule, pod) or _by_condition(rule, pod):
            return Failure(
                rule["action"], f"{cause} matching {rule['action']} rule at index {number}"
            )
    return Failure()


def _by_exit_code(rule: Object, pod: Pod) -> str:
    wanted = rule.get("onExitCodes")
    if not wanted:
        return ""
    for each in container_statuses(pod):
        code, name = dig(each, "state.terminated.exitCode"), each["name"]
        if (
            code
            and wanted.get("containerName", name) == name
            and ((code in wanted["values"]) == (wanted["operator"] == "In"))
        ):
            return f"Container {name} for pod {key_of(pod)} failed with exit code {code}"
    return ""


def _by_condition(rule: Object, pod: Pod) -> str:
    for pattern in rule.get("onPodConditions", ()):
        if condition(pod, pattern["type"]).get("status") == pattern.get("status", "True"):
            return f"Pod {key_of(pod)} has condition {pattern['type']}"
    return ""


def container_statuses(pod: Pod) -> list[Object]:
    return [
        *dig(pod, "status.containerStatuses", ()),
        *dig(pod, "status.initContainerStatuses", ()),
    ]


def ended_at(pod: Pod) -> datetime:
    """As near as the pod itself tells, so that a back-off is the same after a restart."""
    metadata = pod["metadata"]
    ends = (dig(each, "state.terminated.finishedAt") for each in container_statuses(pod))
    if last := max(filter(None, ends), default=None):
        return parse_time(last)
    if is_deleting(pod):
        grace = timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))
        return parse_time(metadata["deletionTimestamp"]) - grace
    return parse_time(
        condition(pod, "Ready").get("lastTransitionTime") or metadata["creationTimestamp"]
    )
