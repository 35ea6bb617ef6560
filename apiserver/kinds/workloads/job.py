"""Job: pods that run until enough of them have succeeded."""

from collections.abc import Iterator
from datetime import datetime

from wherry.api.kinds import JOBS
from wherry.api.names import dns_label
from wherry.api.objects import Json, Object, dig, editable, holds, is_deleting, labels_of
from wherry.api.selectors import Selector
from wherry.api.times import human_duration, parse_time
from wherry.api.types import Job
from wherry.rules.jobs import ending, is_indexed

from ...field_errors import FieldError, invalid, required
from ...resource import AGE, NAME, Column, Part, Resource
from ..checks import MAX_INT32, immutable
from ..podspec.template import default_template, prepare_template, warn_of_template
from ..workload import SELECTOR_COLUMN, TEMPLATE_COLUMNS
from .job_spec import check_job_spec
from .job_status import validate_status
from .shared import check_selection

UID_LABEL = "batch.kubernetes.io/controller-uid"
IMMUTABLE = (
    *("selector", "completionMode", "podFailurePolicy", "backoffLimitPerIndex", "managedBy"),
    "successPolicy",
)


def default(job: Json) -> None:
    spec = job["spec"]
    if "parallelism" not in spec:
        spec["parallelism"] = 1
        spec.setdefault("completions", 1)
    spec.setdefault("backoffLimit", MAX_INT32 if "backoffLimitPerIndex" in spec else 6)
    spec.setdefault("completionMode", "NonIndexed")
    spec.setdefault("suspend", False)
    spec.setdefault("manualSelector", False)
    replace_when = "Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed"
    spec.setdefault("podReplacementPolicy", replace_when)
    default_job_spec(spec)
    if labels := labels_of(spec["template"]):
        job["metadata"].setdefault("labels", labels)  # Shared, so both get those of `prepare`.


def default_job_spec(spec: Json) -> None:
    """The defaults that a CronJob's template gets too."""
    default_template(spec["template"])
    for rule in dig(spec, "podFailurePolicy.rules", ()):
        for pattern in rule.get("onPodConditions", ()):
            pattern["status"] = pattern.get("status") or "True"


def prepare(job: Json, old: Job | None) -> None:
    """A Job selects its pods by its own UID, so that no two Jobs ever count each other's."""
    spec = job["spec"]
    prepare_template(spec["template"])
    if old is None and not spec["manualSelector"]:
        labels = spec["template"].setdefault("metadata", {}).setdefault("labels", {})
        for key, value in _generated_labels(job).items():
            labels.setdefault(key, value)
        selected = spec.setdefault("selector", {}).setdefault("matchLabels", {})
        selected.setdefault(UID_LABEL, labels[UID_LABEL])
        job["metadata"]["labels"] = dict(labels_of(job) or labels)


def validate(job: Job, old: Job | None) -> Iterator[FieldError]:
    spec, name = job["spec"], job["metadata"].get("name", "")
    if old is None and not spec["manualSelector"]:
        yield from _generated(job)
    yield from check_job_spec(spec, "spec")
    if spec.get("selector") is None:
        yield required("spec.selector")
    yield from check_selection(spec)
    if old is not None:
        yield from _update(job, old)
    elif is_indexed(job) and spec.get("completions", 0) > 0:
        last = f"{name}-{spec['completions'] - 1}"  # The longest of its pods' host names.
        if dns_label(last):
            why = f"will not able to create pod with invalid DNS label: {last}"
            yield invalid("metadata.name", name, why)


def _generated_labels(job: Object) -> dict[str, str]:
    name, uid = job["metadata"].get("name", ""), job["metadata"].get("uid", "")
    return {
        "job-name": name,
        "batch.kubernetes.io/job-name": name,
        "controller-uid": uid,
        UID_LABEL: uid,
    }


def _generated(job: Job) -> Iterator[FieldError]:
    labels, wanted = labels_of(job["spec"]["template"]), _generated_labels(job)
    for key, value in wanted.items():
        if labels.get(key) != value:
            yield invalid(f"spec.template.metadata.labels[{key}]", labels, f"must be '{value}'")
    if not Selector.of(selector := job["spec"]["selector"]).matches(wanted):
        yield invalid("spec.selector", selector, "`selector` not auto-generated")


def _update(job: Job, old: Job) -> Iterator[FieldError]:
    spec: Object = job["spec"]
    before: Object = old["spec"]
    if (completions := spec.get("completions")) != before.get("completions"):
        if not is_indexed(job):
            yield invalid("spec.completions", completions, "field is immutable")
        elif completions != spec["parallelism"]:
            why = "can only be modified in tandem with spec.parallelism"
            yield invalid("spec.completions", completions, why)
    for field in IMMUTABLE:
        yield from immutable(spec.get(field), before.get(field), f"spec.{field}")
    templates = spec["template"], before["template"]
    if before["suspend"] and not dig(old, "status.startTime"):
        templates = _without_placement(templates[0]), _without_placement(templates[1])
    if templates[0] != templates[1]:
        yield invalid("spec.template", spec["template"], "field is immutable")


def _without_placement(template: Object) -> Json:
    """Until a suspended Job first starts, a queue may decide where its pods are to run."""
    pod = editable(template["spec"])
    for field in ("nodeSelector", "tolerations", "schedulingGates"):
        pod.pop(field, None)
    pod.setdefault("affinity", {}).pop("nodeAffinity", None)
    return pod


def _standing(job: Job, now: datetime) -> str:
    if over := ending(job):
        return str(over["type"])
    if is_deleting(job):
        return "Terminating"
    phases = ("Suspended", "FailureTarget", "SuccessCriteriaMet")
    return next((each for each in phases if holds(job, each)), "Running")


def _completions(job: Job, now: datetime) -> str:
    spec, succeeded = job["spec"], dig(job, "status.succeeded", 0)
    if "completions" not in spec and spec["parallelism"] > 1:
        return f"{succeeded}/1 of {spec['parallelism']}"
    return f"{succeeded}/{spec.get('completions', 1)}"


def _duration(job: Job, now: datetime) -> str:
    start, end = dig(job, "status.startTime"), dig(job, "status.completionTime")
    return human_duration((parse_time(end) if end else now) - parse_time(start)) if start else ""


JOB = Resource[Job](
    JOBS,
    categories=["all"],
    subresources=[Part("status", ["status", "metadata"], validate_status)],
    default=default,
    prepare=prepare,
    validate=validate,
    warn=warn_of_template,
    generation=lambda job: job["spec"],
    default_propagation="Orphan",
    columns=[
        NAME,
        Column("Status", _standing),
        Column("Completions", _completions),
        Column("Duration", _duration),
        AGE,
        *TEMPLATE_COLUMNS,
        SELECTOR_COLUMN,
    ],
    fields={"status.successful": lambda job: str(dig(job, "status.succeeded", 0))},
)
