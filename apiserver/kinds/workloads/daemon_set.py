"""DaemonSet: one pod on each node that will have it."""

from collections.abc import Iterator

from wherry.api.kinds import DAEMON_SETS
from wherry.api.objects import Json, Object, annotations_of
from wherry.api.types import DaemonSet
from wherry.rules.revisions import TEMPLATE_GENERATION

from ...field_errors import FieldError, invalid, not_supported, required
from ...resource import AGE, NAME, Part, Resource
from ..checks import immutable, not_negative
from ..podspec.template import default_template, prepare_template, warn_of_template
from ..reading import number_column
from ..workload import SELECTOR_COLUMN, TEMPLATE_COLUMNS, check_count_or_percentage, number_in
from .shared import (
    check_collisions,
    check_everlasting,
    check_no_negatives,
    check_selection,
    labels_column,
)


def default(daemon_set: Json) -> None:
    spec = daemon_set["spec"]
    spec.setdefault("revisionHistoryLimit", 10)
    if spec["updateStrategy"].setdefault("type", "RollingUpdate") == "RollingUpdate":
        rolling = spec["updateStrategy"].setdefault("rollingUpdate", {})
        rolling.setdefault("maxUnavailable", 1)
        rolling.setdefault("maxSurge", 0)
    default_template(spec["template"])


def prepare(daemon_set: Json, old: DaemonSet | None) -> None:
    """An annotation counts the changes of the template, whatever the client sends in it."""
    prepare_template(daemon_set["spec"]["template"])
    count = max(number_in(annotations_of(old or daemon_set).get(TEMPLATE_GENERATION, "")), 1)
    if old and old["spec"]["template"] != daemon_set["spec"]["template"]:
        count += 1
    daemon_set["metadata"].setdefault("annotations", {})[TEMPLATE_GENERATION] = str(count)


def validate(daemon_set: DaemonSet, old: DaemonSet | None) -> Iterator[FieldError]:
    spec = daemon_set["spec"]
    if old is not None:
        yield from immutable(spec.get("selector"), old["spec"].get("selector"), "spec.selector")
    yield from check_selection(spec, "daemonset")
    yield from check_everlasting(spec["template"], "DaemonSet")
    yield from not_negative(spec.get("minReadySeconds", 0), "spec.minReadySeconds")
    yield from not_negative(spec["revisionHistoryLimit"], "spec.revisionHistoryLimit")
    strategy = spec["updateStrategy"]
    if strategy["type"] == "RollingUpdate":
        yield from _rolling(strategy["rollingUpdate"], "spec.updateStrategy.rollingUpdate")
    elif strategy["type"] != "OnDelete":
        yield not_supported("spec.updateStrategy", strategy, ["RollingUpdate", "OnDelete"])


def _rolling(rolling: Object, at: str) -> Iterator[FieldError]:
    for field in ("maxUnavailable", "maxSurge"):
        yield from check_count_or_percentage(value := rolling[field], f"{at}.{field}")
        if str(value).endswith("%") and number_in(value) > 100:
            yield invalid(f"{at}.{field}", value, "must not be greater than 100%")
    unavailable, surge = number_in(rolling["maxUnavailable"]), number_in(rolling["maxSurge"])
    if unavailable and surge:
        why = "may not be set when maxUnavailable is non-zero"
        yield invalid(f"{at}.maxSurge", rolling["maxSurge"], why)
    elif not (unavailable or surge):
        yield required(f"{at}.maxUnavailable", "cannot be 0 when maxSurge is 0")


def validate_status(daemon_set: DaemonSet, old: DaemonSet) -> Iterator[FieldError]:
    yield from check_no_negatives(daemon_set["status"])
    yield from check_collisions(daemon_set["status"], old["status"])


DAEMON_SET = Resource[DaemonSet](
    DAEMON_SETS,
    short_names=["ds"],
    categories=["all"],
    subresources=[Part("status", ["status", "metadata"], validate_status)],
    default=default,
    prepare=prepare,
    validate=validate,
    warn=warn_of_template,
    generation=lambda daemon_set: daemon_set["spec"],
    columns=[
        NAME,
        number_column("Desired", "status.desiredNumberScheduled"),
        number_column("Current", "status.currentNumberScheduled"),
        number_column("Ready", "status.numberReady"),
        number_column("Up-to-date", "status.updatedNumberScheduled"),
        number_column("Available", "status.numberAvailable"),
        labels_column("Node Selector", "spec.template.spec.nodeSelector"),
        AGE,
        *TEMPLATE_COLUMNS,
        SELECTOR_COLUMN,
    ],
)
