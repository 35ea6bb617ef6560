"""`matchConditions`: the expressions by which a webhook or policy narrows what it is asked about.

The language is loaded only once there is a condition.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wherry.api.objects import Json

from ..call import Call
from ..field_errors import FieldError, duplicate, invalid, required, too_many
from ..kinds.checks import is_qualified_name, repeats
from .bulk import check_bulk
from .errors import BudgetSpent, CompileError, EvaluationError, TooCostly
from .meter import CONDITIONS_BUDGET, Meter

MOST_CONDITIONS = 64
Conditions = Sequence[Mapping[str, Any]]


class ConditionError(Exception):
    """No condition is false, but one has no value. The failure policy decides what follows."""


def validate_conditions(
    conditions: Conditions, path: str, has_params: bool = False
) -> Iterator[FieldError]:
    if too_much := check_bulk((each.get("expression", "") for each in conditions), path):
        yield from too_much
        return
    if len(conditions) > MOST_CONDITIONS:
        yield too_many(path, len(conditions), MOST_CONDITIONS)
    repeated = dict(repeats(condition.get("name") for condition in conditions))
    for index, condition in enumerate(conditions):
        at = f"{path}[{index}]"
        yield from _check_expression(condition.get("expression", "").strip(), at, has_params)
        if name := condition.get("name"):
            yield from is_qualified_name(name, f"{at}.name")
        else:
            yield required(f"{at}.name")
        if index in repeated:
            yield duplicate(f"{at}.name", name)


def conditions_hold(
    conditions: Conditions, call: Call, request: Json, new: Json | None, old: Json | None
) -> bool:
    """`request` is the AdmissionRequest. Raises ConditionError."""
    if not conditions:
        return True
    from .admission_scope import values_for

    return all_true(conditions, values_for(call, request, new, old))


def all_true(conditions: Conditions, values: dict[str, Any]) -> bool:
    from .admission_scope import compile_condition

    meter, failures = Meter(CONDITIONS_BUDGET), []
    for condition in conditions:
        text = condition["expression"]
        try:
            if compile_condition(text, "params" in values).run(values, meter) is False:
                return False
        except BudgetSpent as error:
            raise ConditionError(str(error)) from None
        except CompileError as error:
            failures.append(f"compilation error: {error}")
        except (EvaluationError, TooCostly) as error:
            failures.append(f"expression '{text}' resulted in error: {error}")
    if failures:
        raise ConditionError(failures[0] if len(failures) == 1 else f"[{', '.join(failures)}]")
    return True


def _check_expression(text: str, at: str, has_params: bool) -> Iterator[FieldError]:
    from .admission_scope import compile_condition

    if not text:
        yield required(f"{at}.expression")
        return
    try:
        compile_condition(text, has_params)
    except CompileError as error:
        yield invalid(f"{at}.expression", text, str(error))
