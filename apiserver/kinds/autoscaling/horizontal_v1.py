"""HorizontalPodAutoscaler in `autoscaling/v1`, which has a field for CPU alone.

All else travels in Kubernetes' annotations, so that a client of v1 loses nothing by writing back
what it has read. Those cannot say where in the list the CPU metric stood, nor hold a second one.
Where that matters, one more annotation has the metrics exactly.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from wherry.api.errors import BadRequest
from wherry.api.kinds import HORIZONTAL_POD_AUTOSCALERS, HORIZONTAL_POD_AUTOSCALERS_V1
from wherry.api.objects import Json, Object, annotations_of, decode, dig, editable, encode
from wherry.rules.metric_sources import MEMBERS, resource_metric

from ...field_errors import FieldError, invalid
from ...parts import put
from ...resource import Column, Conversion, Part, Resource
from ...schema.conform import conform
from ...schema.model import named_schema
from . import horizontal
from .horizontal import HORIZONTAL_POD_AUTOSCALER

METRICS, BEHAVIOR, CURRENT_METRICS, CONDITIONS = (
    f"autoscaling.alpha.kubernetes.io/{name}"
    for name in ("metrics", "behavior", "current-metrics", "conditions")
)
EXACT_METRICS = "autoscaling.wherry.dev/metrics"
_OF_SPEC, _OF_STATUS = (METRICS, BEHAVIOR, EXACT_METRICS), (CURRENT_METRICS, CONDITIONS)
_TARGET, _CURRENT = "targetCPUUtilizationPercentage", "currentCPUUtilizationPercentage"

# For each member of a metric, its paths in v2 and their flat names in the annotations. `*` is
# `target` in the spec, and `current` in the status.
_NAMED = {"metric.name": "metricName", "metric.selector": "selector"}
_AVERAGE, _VALUE = {"*.averageValue": "*AverageValue"}, {"*.value": "*Value"}
_RESOURCE = {"name": "name", "*.averageUtilization": "*AverageUtilization", **_AVERAGE}
_FLAT_NAMES = {
    "resource": _RESOURCE,
    "containerResource": _RESOURCE | {"container": "container"},
    "pods": _NAMED | _AVERAGE,
    "object": {"describedObject": "target", **_NAMED, **_VALUE, "*.averageValue": "averageValue"},
    "external": _NAMED | {"metric.selector": "metricSelector"} | _VALUE | _AVERAGE,
}
_TARGET_TYPES = {"averageUtilization": "Utilization", "averageValue": "AverageValue"}


class BadAnnotation(Exception):
    """Its arguments are the annotation's key, and what is wrong."""


def from_v2(stored: Json) -> Json:
    thing = editable({**stored, "apiVersion": HORIZONTAL_POD_AUTOSCALERS_V1.api_version})
    spec, status = thing["spec"], thing["status"]
    metrics, currents = spec.pop("metrics"), status.pop("currentMetrics", None) or []
    percentage, others = _split(metrics)
    put(spec, _TARGET, percentage)
    put(status, _CURRENT, next(iter(_cpu_percentages(currents, "current")), None))
    status.setdefault("currentReplicas", 0)
    carried = {
        METRICS: others,
        EXACT_METRICS: _joined(percentage, others) != metrics and metrics,
        BEHAVIOR: _rekeyed(spec.pop("behavior", None), str.upper),
        CURRENT_METRICS: [_flat(each, "current") for each in currents],
        CONDITIONS: status.pop("conditions", None),
    }
    texts = {key: encode(value).decode() for key, value in carried.items() if value}
    _annotate(thing, list(carried), texts)
    return thing


def to_v2(sent: Object) -> Json:
    """Raises `BadAnnotation`."""
    thing = editable({**sent, "apiVersion": HORIZONTAL_POD_AUTOSCALERS.api_version})
    spec, status = thing["spec"], thing["status"]

    def read(key: str, meaning: Callable[[Any], Any]) -> Any:
        try:
            text = annotations_of(sent).get(key)
            return meaning(decode(text)) if text else None
        except (msgspec.DecodeError, BadRequest, RecursionError) as error:
            raise BadAnnotation(key, str(error)) from None
        except (AttributeError, TypeError):
            raise BadAnnotation(key, "must be a JSON list of objects") from None

    percentage = spec.pop(_TARGET, None)
    spec["metrics"] = read(METRICS, lambda flat: _joined(percentage, flat))
    spec["metrics"] = spec["metrics"] or _joined(percentage, [])
    exact = read(EXACT_METRICS, lambda metrics: _all_typed("MetricSpec", metrics))
    if exact and _split(exact) == _split(spec["metrics"]):  # Else the client has changed them.
        spec["metrics"] = exact
    put(spec, "behavior", read(BEHAVIOR, _behavior))
    current = status.pop(_CURRENT, None)
    status["currentMetrics"] = read(CURRENT_METRICS, _currents)
    if current is not None and not status["currentMetrics"]:
        cpu = {"name": "cpu", "current": {"averageUtilization": current}}
        status["currentMetrics"] = [{"type": "Resource", "resource": cpu}]
    put(status, "conditions", read(CONDITIONS, _conditions))
    put(status, "currentReplicas", status.get("currentReplicas") or None)
    _annotate(thing, _OF_SPEC + _OF_STATUS, {})
    horizontal.default(thing)
    return thing


def _split(metrics: Sequence[Object]) -> tuple[int | None, list[Json]]:
    """What v1's field shows, and what its annotation does."""
    others = [_flat(each, "target") for each in metrics if not _cpu_percentages([each], "target")]
    return next(iter(_cpu_percentages(metrics, "target")), None), others


def _joined(percentage: int | None, others: Sequence[Object]) -> list[Json]:
    cpu = [] if percentage is None else [resource_metric("cpu", averageUtilization=percentage)]
    return _all_typed("MetricSpec", [*(_nested(each, "target") for each in others), *cpu])


def _cpu_percentages(metrics: Sequence[Object], side: str) -> list[int]:
    of_cpu = [each for each in metrics if dig(each, "resource.name") == "cpu"]
    found = [dig(each, f"resource.{side}.averageUtilization") for each in of_cpu]
    return [each for each in found if each is not None]


def _flat(metric: Object, side: str) -> Json:
    flat: Json = {"type": metric["type"]}
    for member in filter(metric.get, MEMBERS.values()):
        for path, name in _FLAT_NAMES[member].items():
            value = dig(metric[member], path.replace("*", side))
            put(flat, f"{member}.{name.replace('*', side)}", value)
        if member == "object" or (member, side) == ("external", "current"):
            flat[member].setdefault(f"{side}Value", "0")  # Go has no way to leave it out.
    return flat


def _nested(flat: Object, side: str) -> Json:
    metric: Json = {"type": flat.get("type")}
    for member in filter(flat.get, MEMBERS.values()):
        source = metric[member] = {side: {}}
        for path, name in _FLAT_NAMES[member].items():
            put(source, path.replace("*", side), flat[member].get(name.replace("*", side)))
        amounts = source[side]
        if amounts.get("value") == "0" and "averageValue" in amounts:
            del amounts["value"]
        if side == "target":
            amounts["type"] = next(
                (t for key, t in _TARGET_TYPES.items() if key in amounts), "Value"
            )
    return metric


def _behavior(value: object) -> Json:
    return _typed("HorizontalPodAutoscalerBehavior", _rekeyed(value, str.lower))


def _currents(flat: Sequence[Object]) -> list[Json]:
    return _all_typed("MetricStatus", [_nested(each, "current") for each in flat])


def _conditions(values: Sequence[object]) -> list[Json]:
    return _all_typed("HorizontalPodAutoscalerCondition", values)


def _typed(type_: str, value: object) -> Json:
    return conform(named_schema(f"autoscaling.v2.{type_}"), value, [])


def _all_typed(type_: str, values: Sequence[object]) -> list[Json]:
    return [_typed(type_, each) for each in values]


def _rekeyed(value: Any, case: Callable[[str], str]) -> Any:
    """The annotation of the behavior has Go's names for its fields: `ScaleUp`."""
    if isinstance(value, dict):
        return {case(key[:1]) + key[1:]: _rekeyed(each, case) for key, each in value.items()}
    return [_rekeyed(each, case) for each in value] if isinstance(value, list) else value


def _annotate(thing: Json, keys: Sequence[str], source: Object) -> None:
    """Make these annotations what they are in `source`."""
    kept = {key: text for key, text in annotations_of(thing).items() if key not in keys}
    taken = {key: source[key] for key in keys if key in source}
    put(thing, "metadata.annotations", kept | taken or None)


def _keeping(keys: Sequence[str]) -> Callable[[Json, Object | None], None]:
    """The spec and the status have different writers, also where they are annotations."""
    return lambda new, old: _annotate(new, keys, annotations_of(old or {}))


def _as_v2(
    check: Callable[[Object, Object], Any],
) -> Callable[[Object, Object | None], Iterator[FieldError]]:
    def validate(thing: Object, old: Object | None) -> Iterator[FieldError]:
        try:
            yield from check(to_v2(thing), to_v2(old) if old else {})
        except BadAnnotation as error:
            key, why = error.args
            yield invalid(f"metadata.annotations[{key}]", annotations_of(thing)[key], why)

    return validate


def _of_v2(column: Column[Any]) -> Column[Any]:
    return Column(column.name, lambda thing, now: column.cell(to_v2(thing), now), column.type)


HORIZONTAL_POD_AUTOSCALER_V1 = Resource[Any](
    HORIZONTAL_POD_AUTOSCALERS_V1,
    short_names=["hpa"],
    categories=["all"],
    subresources=[
        Part(
            "status", ["status", "metadata"], _as_v2(horizontal.validate_status), _keeping(_OF_SPEC)
        )
    ],
    default=lambda thing: thing["spec"].setdefault("minReplicas", 1),
    prepare=_keeping(_OF_STATUS),
    validate=_as_v2(horizontal.validate),
    columns=[_of_v2(column) for column in HORIZONTAL_POD_AUTOSCALER.columns],
    conversion=Conversion(HORIZONTAL_POD_AUTOSCALER, to_v2, from_v2),
)
