"""Deployment: ReplicaSets that replace one another as the template changes."""

from collections.abc import Iterator
from datetime import datetime

from wherry.api.kinds import DEPLOYMENTS
from wherry.api.objects import Json, annotations_of
from wherry.api.types import Deployment, DeploymentStrategy

from ..field_errors import FieldError, invalid, not_allowed, not_supported
from ..resource import AGE, NAME, Column, Part, Resource, Scale
from .checks import not_negative
from .podspec.template import default_template, prepare_template, warn_of_template
from .reading import number_column
from .workload import (
    SELECTOR_COLUMN,
    TEMPLATE_COLUMNS,
    check_count_or_percentage,
    check_counts,
    check_replicated,
    number_in,
    selector_text,
)


def default(deployment: Json) -> None:
    spec = deployment["spec"]
    spec.setdefault("replicas", 1)
    spec.setdefault("revisionHistoryLimit", 10)
    spec.setdefault("progressDeadlineSeconds", 600)
    if spec["strategy"].setdefault("type", "RollingUpdate") == "RollingUpdate":
        rolling = spec["strategy"].setdefault("rollingUpdate", {})
        rolling.setdefault("maxUnavailable", "25%")
        rolling.setdefault("maxSurge", "25%")
    default_template(spec["template"])
    deployment["status"].pop("terminatingReplicas", None)  # Its feature gate is off in 1.34.


def validate(deployment: Deployment, old: Deployment | None) -> Iterator[FieldError]:
    spec = deployment["spec"]
    yield from check_replicated(spec, old["spec"] if old else None, "deployment")
    yield from _strategy(spec["strategy"], "spec.strategy")
    yield from not_negative(spec["revisionHistoryLimit"], "spec.revisionHistoryLimit")
    deadline, at = spec["progressDeadlineSeconds"], "spec.progressDeadlineSeconds"
    yield from not_negative(deadline, at)
    if deadline <= spec.get("minReadySeconds", 0):
        yield invalid(at, deadline, "must be greater than minReadySeconds")


def _strategy(strategy: DeploymentStrategy, at: str) -> Iterator[FieldError]:
    if strategy["type"] == "RollingUpdate":
        at += ".rollingUpdate"
        unavailable = strategy["rollingUpdate"]["maxUnavailable"]
        surge = strategy["rollingUpdate"]["maxSurge"]
        yield from check_count_or_percentage(unavailable, f"{at}.maxUnavailable")
        yield from check_count_or_percentage(surge, f"{at}.maxSurge")
        if number_in(unavailable) == number_in(surge) == 0:
            yield invalid(f"{at}.maxUnavailable", unavailable, "may not be 0 when `maxSurge` is 0")
        if str(unavailable).endswith("%") and number_in(unavailable) > 100:
            yield invalid(f"{at}.maxUnavailable", unavailable, "must not be greater than 100%")
    elif strategy["type"] != "Recreate":
        yield not_supported(at, strategy, ["Recreate", "RollingUpdate"])
    elif "rollingUpdate" in strategy:
        why = "may not be specified when strategy `type` is 'Recreate'"
        yield not_allowed(f"{at}.rollingUpdate", why)


def prepare_status(deployment: Json, old: Deployment) -> None:
    """The controller writes its revision annotation with the status, but may not touch labels."""
    deployment["metadata"].pop("labels", None)
    if "labels" in old["metadata"]:
        deployment["metadata"]["labels"] = old["metadata"]["labels"]


def validate_status(deployment: Deployment, old: Deployment) -> Iterator[FieldError]:
    status = deployment["status"]
    yield from check_counts(status, ("updatedReplicas", "readyReplicas", "availableReplicas"))
    before, after = old["status"].get("collisionCount"), status.get("collisionCount")
    if before is not None and (after is None or after < before):
        yield invalid("status.collisionCount", after or 0, "cannot be decremented")


def _ready(deployment: Deployment, now: datetime) -> str:
    return f"{deployment['status'].get('readyReplicas', 0)}/{deployment['spec']['replicas']}"


DEPLOYMENT = Resource[Deployment](
    DEPLOYMENTS,
    short_names=["deploy"],
    categories=["all"],
    subresources=[
        Scale(selector_text),
        Part("status", ["status", "metadata"], validate_status, prepare_status),
    ],
    default=default,
    prepare=lambda deployment, _: prepare_template(deployment["spec"]["template"]),
    validate=validate,
    warn=warn_of_template,
    # Its annotations are copied to its ReplicaSets, so they too give the controller work.
    generation=lambda deployment: (deployment["spec"], annotations_of(deployment)),
    columns=[
        NAME,
        Column("Ready", _ready),
        number_column("Up-to-date", "status.updatedReplicas", "string"),
        number_column("Available", "status.availableReplicas", "string"),
        AGE,
        *TEMPLATE_COLUMNS,
        SELECTOR_COLUMN,
    ],
)
