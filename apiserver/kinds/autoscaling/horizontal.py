"""HorizontalPodAutoscaler, in `autoscaling/v2`, the version that is stored.

Kubernetes 1.34 drops a direction's `tolerance`, which is behind a feature gate. Here it works.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from wherry.api.kinds import HORIZONTAL_POD_AUTOSCALERS
from wherry.api.names import path_segment
from wherry.api.objects import Json, Object, clone, dig
from wherry.api.quantity import parse_quantity
from wherry.api.types import HorizontalPodAutoscaler
from wherry.rules.metric_sources import (
    MEMBERS,
    measure_of,
    resource_metric,
    shown,
    source_of,
    with_currents,
)

from ...field_errors import FieldError, invalid, not_allowed, not_supported, required
from ...resource import AGE, NAME, Column, Part, Resource
from ..checks import (
    NOT_NEGATIVE,
    Check,
    Faults,
    Needed,
    each,
    fields,
    is_dns_label,
    not_negative,
    obeys,
    one_of,
    positive,
    present,
)
from ..metadata import check_selector
from ..podspec.resources import is_for_containers
from ..reading import number_column

METRICS_IN_A_ROW = 2
_DOUBLE = {"type": "Percent", "value": 100, "periodSeconds": 15}
_DEFAULT_RULES: dict[str, Json] = {
    "scaleUp": {
        "stabilizationWindowSeconds": 0,
        "selectPolicy": "Max",
        "policies": [{"type": "Pods", "value": 4, "periodSeconds": 15}, _DOUBLE],
    },
    "scaleDown": {"selectPolicy": "Max", "policies": [_DOUBLE]},  # The controller has its window.
}


def default(autoscaler: Json) -> None:
    spec = autoscaler["spec"]
    spec.setdefault("minReplicas", 1)
    if not spec.get("metrics"):
        spec["metrics"] = [resource_metric("cpu", averageUtilization=80)]
    if "behavior" in spec:
        for direction, rules in _DEFAULT_RULES.items():
            spec["behavior"][direction] = clone(rules) | spec["behavior"].get(direction, {})


def validate(autoscaler: Object, old: Object | None) -> Iterator[FieldError]:
    spec = autoscaler["spec"]
    least, most = spec["minReplicas"], spec["maxReplicas"]
    if least < 1:
        yield invalid("spec.minReplicas", least, "must be greater than or equal to 1")
    yield from positive(most, "spec.maxReplicas")
    if most < least:
        yield invalid("spec.maxReplicas", most, "must be greater than or equal to `minReplicas`")
    target, at = spec["scaleTargetRef"], "spec.scaleTargetRef"
    yield from check_reference(target, at)
    version = target.get("apiVersion", "")
    if not version.rpartition("/")[0] and target["kind"] != "ReplicationController":
        yield invalid(f"{at}.apiVersion", version, "apiVersion must specify API group")
    yield from _check_spec(spec, "spec")


def validate_status(autoscaler: Object, old: Object) -> Faults:
    return _check_status(autoscaler["status"], "status")


def _check_api_version(version: str, at: str) -> Iterator[FieldError]:
    if version.count("/") > 1:
        yield invalid(at, version, f"unexpected GroupVersion string: {version}")


def _check_metric(metric: Object, at: str) -> Iterator[FieldError]:
    if not (type_ := metric["type"]):
        yield required(f"{at}.type", "must specify a metric source type")
    if type_ not in MEMBERS:
        yield not_supported(f"{at}.type", type_, MEMBERS)
    given, wanted = present(metric, _SOURCES), MEMBERS.get(type_)
    for member in given[:1]:
        yield from _SOURCES[member](metric[member], f"{at}.{member}")
        yield from _check_target(member, metric[member]["target"], f"{at}.{member}.target")
    if wanted and wanted not in given:
        yield required(f"{at}.{wanted}", "must populate information for the given metric source")
    for member in given if len(given) > 1 else ():
        if member != wanted:
            yield not_allowed(f"{at}.{member}", "must populate the given metric source only")


def _check_target(member: str, target: Object, at: str) -> Iterator[FieldError]:
    if not (type_ := target["type"]):
        yield required(f"{at}.type", "must specify a metric target type")
    if type_ not in ("Utilization", "Value", "AverageValue"):
        yield invalid(f"{at}.type", type_, "must be either Utilization, Value, or AverageValue")
    yield from _check_amounts(target, at)
    has_value, has_average = "value" in target, "averageValue" in target
    if member == "pods":
        if not has_average:
            yield required(f"{at}.averageValue", "must specify a positive target averageValue")
    elif member == "object":
        if not (has_value or has_average):
            yield required(f"{at}.averageValue", "must set either a target value or averageValue")
    elif member == "external":
        if not (has_value or has_average):
            why = "must set either a target value for metric or a per-pod target"
            yield required(f"{at}.averageValue", why)
        elif has_value and has_average:
            why = "may not set both a target value for metric and a per-pod target"
            yield not_allowed(f"{at}.value", why)
    elif "averageUtilization" not in target and not has_average:
        why = "must set either a target raw value or a target utilization"
        yield required(f"{at}.averageUtilization", why)
    elif "averageUtilization" in target and has_average:
        why = "may not set both a target raw value and a target utilization"
        yield not_allowed(f"{at}.averageValue", why)


def _is_positive_amount(amount: str, at: str) -> Faults:
    return () if parse_quantity(amount) > 0 else [invalid(at, amount, "must be positive")]


def is_not_negative_amount(amount: str, at: str) -> Faults:
    return () if parse_quantity(amount) >= 0 else [invalid(at, amount, NOT_NEGATIVE)]


def _up_to(most: int, may_be_zero: bool = False) -> Check:
    def check(number: int, at: str) -> Iterator[FieldError]:
        if number < 0 or not (number or may_be_zero):
            yield invalid(at, number, f"must be greater than {'or equal to ' * may_be_zero}zero")
        elif number > most:
            yield invalid(at, number, f"must be less than or equal to {most}")

    return check


_is_path_segment = obeys(path_segment)
check_reference = fields(
    kind=Needed(_is_path_segment), name=Needed(_is_path_segment), apiVersion=_check_api_version
)
_check_identifier = fields(
    name=Needed(_is_path_segment, "must specify a metric name"), selector=check_selector
)
_check_amounts = fields(
    value=_is_positive_amount, averageValue=_is_positive_amount, averageUtilization=positive
)
_SOURCES = {
    "object": fields(describedObject=check_reference, metric=_check_identifier),
    "external": fields(metric=_check_identifier),
    "pods": fields(metric=_check_identifier),
    "resource": fields(name=Needed(detail="must specify a resource name")),
    "containerResource": fields(
        name=Needed(is_for_containers, "must specify a resource name"),
        container=Needed(is_dns_label, "must specify a container"),
    ),
}
_check_policy = fields(
    type=one_of("Percent", "Pods"), value=_up_to(2**31), periodSeconds=_up_to(1800)
)
_check_rules = fields(
    stabilizationWindowSeconds=_up_to(3600, may_be_zero=True),
    selectPolicy=one_of("Disabled", "Max", "Min"),
    policies=each(_check_policy),
    tolerance=is_not_negative_amount,
)
_check_spec = fields(
    metrics=each(_check_metric), behavior=fields(scaleUp=_check_rules, scaleDown=_check_rules)
)
_check_status = fields(currentReplicas=not_negative, desiredReplicas=not_negative)


def reference_column(name: str, path: str) -> Column[Any]:
    return Column(name, lambda thing, _: "{kind}/{name}".format_map(dig(thing, path)))


def _targets(autoscaler: Object, now: datetime) -> str:
    cells = []
    for metric, current in with_currents(autoscaler):
        source, measure = source_of(metric), measure_of(metric)
        cell = f"{shown(current, measure)}/{shown(source['target'], measure)}"
        if "name" in source:
            cell = f"{source['name']}: {cell}"
        elif metric["type"] != "Pods" and measure == "averageValue":
            cell += " (avg)"
        cells.append(cell)
    more = len(cells) - METRICS_IN_A_ROW
    return ", ".join(cells[:METRICS_IN_A_ROW]) + (f" + {more} more..." if more > 0 else "")


HORIZONTAL_POD_AUTOSCALER = Resource[HorizontalPodAutoscaler](
    HORIZONTAL_POD_AUTOSCALERS,
    short_names=["hpa"],
    categories=["all"],
    subresources=[Part("status", ["status", "metadata"], validate_status)],
    default=default,
    validate=validate,
    columns=[
        NAME,
        reference_column("Reference", "spec.scaleTargetRef"),
        Column("Targets", _targets),
        Column("MinPods", lambda autoscaler, _: str(autoscaler["spec"]["minReplicas"])),
        number_column("MaxPods", "spec.maxReplicas"),
        number_column("Replicas", "status.currentReplicas"),
        AGE,
    ],
)
