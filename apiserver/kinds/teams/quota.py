"""ResourceQuota: the most that a namespace's objects may use together."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wherry.api.kinds import RESOURCE_QUOTAS
from wherry.api.objects import Json, Object, dig
from wherry.api.types import ResourceQuota

from ...field_errors import FieldError, invalid, required
from ...resource import AGE, NAME, Column, Part, Resource
from ..checks import Faults, fields
from ..podspec.defaults import round_up
from ..podspec.resources import check_amount, is_resource_name

_OF_PODS = (
    "pods",
    "cpu",
    "memory",
    "requests.cpu",
    "requests.memory",
    "limits.cpu",
    "limits.memory",
)
_LIMITED_IN_SCOPE = {
    "Terminating": _OF_PODS,
    "NotTerminating": _OF_PODS,
    "BestEffort": ("pods",),
    "NotBestEffort": _OF_PODS,
    "CrossNamespacePodAffinity": _OF_PODS,
    "PriorityClass": _OF_PODS,
    "VolumeAttributesClass": ("persistentvolumeclaims", "requests.storage"),
}
_WITHOUT_VALUES = tuple(_LIMITED_IN_SCOPE)[:5]
_OPPOSITES = ({"BestEffort", "NotBestEffort"}, {"Terminating", "NotTerminating"})


def default(quota: Json) -> None:
    for path in ("spec.hard", "status.hard", "status.used"):
        round_up(dig(quota, path, {}))


def validate(quota: ResourceQuota, old: ResourceQuota | None) -> Iterator[FieldError]:
    spec: Object = quota["spec"]
    hard, scopes = spec.get("hard", {}), spec.get("scopes", [])
    yield from _check_amounts(hard, "spec.hard")
    for scope in scopes:
        if scope not in _LIMITED_IN_SCOPE:
            yield invalid("spec.scopes", scopes, "unsupported scope")
    yield from _check_together(scopes, hard, "spec.scopes", scopes)
    if selector := spec.get("scopeSelector"):
        at, expressions = "spec.scopeSelector.matchExpressions", selector["matchExpressions"]
        yield from _check_together([each["scopeName"] for each in expressions], hard, at, selector)
        for expression in expressions:
            yield from _check_expression(expression, at)
    if old is not None and set(scopes) != set(old["spec"].get("scopes", ())):
        yield invalid("spec.scopes", scopes or None, "field is immutable")


def _check_amounts(amounts: Mapping[str, str], at: str) -> Iterator[FieldError]:
    for name, amount in amounts.items():
        faults = list(is_resource_name(name, here := f"{at}[{name}]"))
        yield from faults
        if "/" not in name and (faults or name == "storage"):
            yield invalid(here, name, "must be a standard resource for quota")
        yield from check_amount(name, amount, here)


def _check_together(
    scopes: Sequence[str], hard: Mapping[str, str], at: str, shown: object
) -> Iterator[FieldError]:
    standard = {name for name in hard if "/" not in name}
    if any(standard.difference(_LIMITED_IN_SCOPE.get(scope, standard)) for scope in set(scopes)):
        yield invalid(at, shown, "unsupported scope applied to resource")
    if any(pair <= set(scopes) for pair in _OPPOSITES):
        yield invalid(at, shown, "conflicting scopes")


def _check_expression(expression: Object, at: str) -> Iterator[FieldError]:
    scope, operator, values = (expression.get(key) for key in ("scopeName", "operator", "values"))
    if scope not in _LIMITED_IN_SCOPE:
        yield invalid(f"{at}.scopeName", scope, "unsupported scope")
    if scope in _WITHOUT_VALUES and operator != "Exists":
        *most, last = (f"ResourceQuotaScope{each}" for each in _WITHOUT_VALUES)
        why = f"must be 'Exists' when scope is any of {', '.join(most)} or {last}"
        yield invalid(f"{at}.operator", operator, why)
    if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
        yield invalid(f"{at}.operator", operator, "not a valid selector operator")
    elif operator in ("In", "NotIn") and not values:
        why = "must be at least one value when `operator` is 'In' or 'NotIn' for scope selector"
        yield required(f"{at}.values", why)
    elif operator in ("Exists", "DoesNotExist") and values:
        why = "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector"
        yield invalid(f"{at}.values", values, why)


def validate_status(quota: ResourceQuota, old: ResourceQuota) -> Faults:
    return fields(hard=_check_amounts, used=_check_amounts)(quota["status"], "status")


def _account_column(title: str, of_limits: bool) -> Column[Any]:
    def cell(quota: Object, _: object) -> str:
        used = dig(quota, "status.used", {})
        return ", ".join(
            f"{name}: {used.get(name, '0')}/{most}"
            for name, most in sorted(dig(quota, "status.hard", {}).items())
            if name.startswith("limits.") == of_limits
        )

    return Column(title, cell)


RESOURCE_QUOTA = Resource[ResourceQuota](
    RESOURCE_QUOTAS,
    short_names=["quota"],
    subresources=[Part("status", ["status", "metadata"], validate_status)],
    default=default,
    validate=validate,
    returns_deleted=True,
    columns=[NAME, _account_column("Request", False), _account_column("Limit", True), AGE],
)
