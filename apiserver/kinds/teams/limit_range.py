"""LimitRange: defaults and bounds for each container, pod and claim of a namespace."""

from collections.abc import Iterator

from wherry.api.kinds import LIMIT_RANGES
from wherry.api.objects import Json, Object
from wherry.api.quantity import parse_quantity
from wherry.api.types import LimitRange

from ...field_errors import FieldError, duplicate, invalid, not_allowed, required
from ...resource import NAME, Column, Resource
from ..checks import is_qualified_name
from ..podspec.defaults import round_up
from ..podspec.resources import can_overcommit, is_for_containers, is_resource_name

RATIO = "maxLimitRequestRatio"
_SIDES = ("max", "min", "default", "defaultRequest", RATIO)
# A value, one that it may not exceed, what each is called, and the field and value that are blamed.
_ORDER = (
    ("min", "max", "min", "max", "min", "min"),
    ("min", "defaultRequest", "min", "default request", "defaultRequest", "defaultRequest"),
    ("defaultRequest", "max", "default request", "max", "defaultRequest", "defaultRequest"),
    ("defaultRequest", "default", "default request", "default limit", *["defaultRequest"] * 2),
    ("min", "default", "min", "default", "default", "min"),
    ("default", "max", "default", "max", "default", "max"),
)


def default(limit_range: Json) -> None:
    for item in limit_range["spec"].get("limits") or ():
        for side in _SIDES:
            round_up(item.get(side, {}))
        if item["type"] == "Container":
            if limits := item.get("max", {}) | item.get("default", {}):
                item["default"] = limits
            if requests := item.get("min", {}) | limits | item.get("defaultRequest", {}):
                item["defaultRequest"] = requests


def validate(limit_range: LimitRange, old: LimitRange | None) -> Iterator[FieldError]:
    seen = set()
    for index, item in enumerate(limit_range["spec"].get("limits") or ()):
        at, subject = f"spec.limits[{index}]", item["type"]
        if faults := list(is_qualified_name(subject, f"{at}.type")):
            yield from faults
        elif "/" not in subject and subject not in ("Pod", "Container", "PersistentVolumeClaim"):
            yield invalid(f"{at}.type", subject, "must be a standard limit type or fully qualified")
        if subject in seen:
            yield duplicate(f"{at}.type", subject)
        seen.add(subject)
        yield from _check_item(item, at)


def _check_item(item: Object, at: str) -> Iterator[FieldError]:
    subject, names = item["type"], set()
    check_name = is_for_containers if subject in ("Pod", "Container") else is_resource_name
    for side in _SIDES:
        if subject == "Pod" and side.startswith("default") and item.get(side):
            yield not_allowed(f"{at}.{side}", "may not be specified when `type` is 'Pod'")
            continue
        for name in item.get(side, ()):
            names.add(name)
            yield from check_name(name, f"{at}.{side}[{name}]")
    bounded = {*item.get("min", ()), *item.get("max", ())}
    if subject == "PersistentVolumeClaim" and "storage" not in bounded:
        why = "either minimum or maximum storage value is required, but neither was provided"
        yield required(f"{at}.limits", why)
    for name in sorted(names):
        given = {side: item[side][name] for side in _SIDES if name in item.get(side, ())}
        for side, blamed, why in _contradictions(name, given):
            yield invalid(f"{at}.{side}[{name}]", given[blamed], why)


def _contradictions(name: str, given: Object) -> Iterator[tuple[str, str, str]]:
    value = {side: parse_quantity(text) for side, text in given.items()}
    for low, high, low_is, high_is, side, blamed in _ORDER:
        if low in value and high in value and value[low] > value[high]:
            why = f"{low_is} value {given[low]} is greater than {high_is} value {given[high]}"
            yield side, blamed, why
    if RATIO in value:
        if value[RATIO] < 1:
            yield RATIO, RATIO, f"ratio {given[RATIO]} is less than 1"
        if (
            value.get("min")
            and "max" in value
            and value[RATIO] > (span := value["max"] / value["min"])
        ):
            yield RATIO, RATIO, f"ratio {given[RATIO]} is greater than max/min = {float(span):f}"
    request, limit = given.get("defaultRequest"), given.get("default")
    if (
        request
        and limit
        and not can_overcommit(name)
        and value["defaultRequest"] != value["default"]
    ):
        why = f"default value {limit} must equal to defaultRequest value {request} in {name}"
        yield "defaultRequest", "defaultRequest", why


LIMIT_RANGE = Resource[LimitRange](
    LIMIT_RANGES,
    short_names=["limits"],
    default=default,
    validate=validate,
    create_on_update=True,
    columns=[
        NAME,
        Column("Created At", lambda each, _: each["metadata"].get("creationTimestamp", ""), "date"),
    ],
)
