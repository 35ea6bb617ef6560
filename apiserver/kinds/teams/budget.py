"""PodDisruptionBudget: how many of some pods must stay healthy while others are evicted."""

from collections.abc import Iterator
from typing import Any

from wherry.api.kinds import POD_DISRUPTION_BUDGETS
from wherry.api.names import path_segment
from wherry.api.types import PodDisruptionBudget

from ...field_errors import FieldError, invalid
from ...resource import AGE, NAME, Column, Part, Resource
from ..checks import Faults, fields, not_negative, one_of
from ..metadata import check_selector
from ..reading import number_column
from ..workload import check_count_or_percentage, number_in

COUNTS = ("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods")


def _check_share(value: int | str, at: str) -> Iterator[FieldError]:
    yield from check_count_or_percentage(value, at)
    if isinstance(value, str) and value.endswith("%") and number_in(value) > 100:
        yield invalid(at, value, "must not be greater than 100%")


_check_spec = fields(
    minAvailable=_check_share,
    maxUnavailable=_check_share,
    selector=check_selector,
    unhealthyPodEvictionPolicy=one_of("AlwaysAllow", "IfHealthyBudget"),
)
_check_status = fields(**dict.fromkeys(COUNTS, not_negative))


def validate(budget: PodDisruptionBudget, old: PodDisruptionBudget | None) -> Iterator[FieldError]:
    spec = budget["spec"]
    if "minAvailable" in spec and "maxUnavailable" in spec:
        yield invalid("spec", spec, "minAvailable and maxUnavailable cannot be both set")
    yield from _check_spec(spec, "spec")


def validate_status(budget: PodDisruptionBudget, old: PodDisruptionBudget) -> Faults:
    return _check_status(budget["status"], "status")


def _share_column(name: str, field: str) -> Column[Any]:
    return Column(name, lambda budget, _: str(budget["spec"].get(field, "N/A")))


POD_DISRUPTION_BUDGET = Resource[PodDisruptionBudget](
    POD_DISRUPTION_BUDGETS,
    short_names=["pdb"],
    subresources=[Part("status", ["status", "metadata"], validate_status)],
    name_rule=path_segment,
    validate=validate,
    generation=lambda budget: budget["spec"],
    update_needs_version=True,
    columns=[
        NAME,
        _share_column("Min Available", "minAvailable"),
        _share_column("Max Unavailable", "maxUnavailable"),
        number_column("Allowed Disruptions", "status.disruptionsAllowed"),
        AGE,
    ],
)
