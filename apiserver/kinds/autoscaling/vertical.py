"""VerticalPodAutoscaler, and the UsageHistory that its recommendations are made from."""

from collections.abc import Iterator
from typing import Any

import msgspec

from wherry.api.objects import Object, condition, dig
from wherry.api.quantity import parse_quantity
from wherry.api.sizing import USAGE_HISTORIES, VERTICAL_POD_AUTOSCALERS
from wherry.rules.sizing import RESOURCES
from wherry.rules.usage_history import histories_in

from ...field_errors import FieldError, invalid, too_many
from ...resource import AGE, NAME, Column, Part, Resource
from ..checks import NEEDED, Faults, all_of, each, fields, one_of, positive
from ..ignored import Ignored, not_acted_on
from ..reading import text_column
from .horizontal import check_reference, is_not_negative_amount, reference_column

_MODES = ("Off", "Initial", "Recreate", "InPlaceOrRecreate", "InPlace", "Auto")
_NO_EVICTION = "no running pod is evicted"
_NO_BOOST = "a pod starts with the recommended requests"
_KIND = VERTICAL_POD_AUTOSCALERS.name
_MODE = Ignored(
    _KIND,
    "spec.updatePolicy.updateMode",
    "every mode but `Off` acts as `Initial`: new pods are sized, and running ones left alone",
    ["Off", "Initial"],
)
_POLICY_BOOST = "spec.resourcePolicy.containerPolicies[].startupBoost"
IGNORED = (
    _MODE,
    Ignored(_KIND, "spec.updatePolicy.minReplicas", _NO_EVICTION),
    Ignored(_KIND, "spec.updatePolicy.evictionRequirements", _NO_EVICTION),
    Ignored(_KIND, "spec.updatePolicy.evictAfterOOMSeconds", _NO_EVICTION),
    Ignored(_KIND, "spec.startupBoost", _NO_BOOST),
    Ignored(_KIND, _POLICY_BOOST, _NO_BOOST),
)


def warn(autoscaler: Object) -> Iterator[str]:
    for row in IGNORED:
        value = dig(autoscaler, row.path, "Auto" if row is _MODE else None)
        if value is not None and value not in row.harmless:
            yield not_acted_on(row.path, row.instead)
    for index, policy in enumerate(dig(autoscaler, "spec.resourcePolicy.containerPolicies", ())):
        if "startupBoost" in policy:
            yield not_acted_on(_POLICY_BOOST.replace("[]", f"[{index}]"), _NO_BOOST)


def _check_bounds(policy: Object, at: str) -> Iterator[FieldError]:
    least, most = policy.get("minAllowed", {}), policy.get("maxAllowed", {})
    for field, bounds in ("minAllowed", least), ("maxAllowed", most):
        for name, amount in bounds.items():
            yield from is_not_negative_amount(amount, f"{at}.{field}[{name}]")
    for name in sorted(least.keys() & most.keys()):
        if parse_quantity(most[name]) < parse_quantity(least[name]):
            why = f"max resource for {name} is lower than min"
            yield invalid(f"{at}.maxAllowed[{name}]", most[name], why)


def _check_ratio(ratio: str, at: str) -> Faults:
    is_valid = parse_quantity(ratio) >= 1
    return () if is_valid else [invalid(at, ratio, "must be greater than or equal to 1")]


def _at_most_one(items: list[Object], at: str) -> Faults:
    return [too_many(at, len(items), 1)] if len(items) > 1 else ()


_check_policy = fields(
    containerName=NEEDED,
    mode=one_of("Auto", "Off"),
    controlledResources=each(one_of(*RESOURCES)),
    controlledValues=one_of("RequestsAndLimits", "RequestsOnly"),
    oomBumpUpRatio=_check_ratio,
    oomMinBumpUp=is_not_negative_amount,
)
_check_spec = fields(
    targetRef=check_reference,
    updatePolicy=fields(updateMode=one_of(*_MODES), minReplicas=positive),
    resourcePolicy=fields(containerPolicies=each(all_of(_check_policy, _check_bounds))),
    recommenders=all_of(_at_most_one, each(fields(name=NEEDED))),
)
_check_status = fields(
    recommendation=fields(containerRecommendations=each(fields(containerName=NEEDED))),
    conditions=each(fields(type=NEEDED, status=NEEDED)),
)


def _target_column(name: str, resource: str) -> Column[Any]:
    def cell(autoscaler: Object, _: object) -> str:
        found = dig(autoscaler, "status.recommendation.containerRecommendations", [{}])
        return str(dig(found[0], f"target.{resource}", ""))

    return Column(name, cell)


def validate_history(history: Object, old: Object | None) -> Iterator[FieldError]:
    yield from check_reference(history["workload"], "workload")
    try:
        histories_in(history)
    except msgspec.ValidationError as error:
        yield invalid("containers", "", str(error))


def _samples(history: Object, _: object) -> int:
    return sum(each.get("samples", 0) for each in history.get("containers", {}).values())


VERTICAL_POD_AUTOSCALER = Resource[Object](
    VERTICAL_POD_AUTOSCALERS,
    short_names=["vpa"],
    subresources=[
        Part("status", ["status"], lambda new, _: _check_status(new["status"], "status"))
    ],
    validate=lambda new, _: _check_spec(new["spec"], "spec"),
    warn=warn,
    generation=lambda autoscaler: autoscaler["spec"],
    columns=[
        NAME,
        text_column("Mode", _MODE.path),
        _target_column("CPU", "cpu"),
        _target_column("Mem", "memory"),
        Column(
            "Provided", lambda vpa, _: condition(vpa, "RecommendationProvided").get("status", "")
        ),
        AGE,
    ],
)
USAGE_HISTORY = Resource[Object](
    USAGE_HISTORIES,
    validate=validate_history,
    columns=[
        NAME,
        reference_column("Workload", "workload"),
        Column("Samples", _samples, "integer"),
        AGE,
    ],
)
