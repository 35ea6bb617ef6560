"""What one policy finds in one request, given one of its parameters. Nothing here acts."""

from dataclasses import dataclass, field
from typing import Any

from wherry.api.objects import Object

from ..conditions import ConditionError, all_true
from ..errors import BudgetSpent, EvaluationError, TooCostly
from ..messages import message_from
from ..meter import Meter
from .compiled import CompiledPolicy, Expression, Validation

MOST_ANNOTATION_CHARACTERS = 10 * 1024


@dataclass(frozen=True)
class Failure:
    message: str
    reason: str = "Invalid"
    index: int = 0  # Of the validation.
    is_error: bool = False  # The policy could not tell, so its `failurePolicy` has a say.
    denies: bool = False  # Whatever the binding's actions are.


@dataclass
class Findings:
    failures: list[Failure] = field(default_factory=list)
    annotations: dict[str, str] = field(default_factory=dict)


class _Variables(dict[str, Any]):
    """Each is worked out when it is first read, and only once, even if that fails."""

    cel_type = "map"

    def __init__(self, policy: CompiledPolicy, values: dict[str, Any], meter: Meter) -> None:
        self._expressions, self._values, self._meter = dict(policy.variables), values, meter
        self._problems: dict[str, str] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._expressions

    def __missing__(self, name: str) -> Any:
        if name not in self._problems:
            self._problems[name] = "it depends on itself"
            try:
                self[name] = self._expressions[name].run(self._values, self._meter)
                return self[name]
            except BudgetSpent:
                raise
            except (EvaluationError, TooCostly) as error:
                self._problems[name] = str(error)
        why = self._problems[name]
        raise EvaluationError(f'composited variable "{name}" fails to evaluate: {why}')


def judge(spec: Object, policy: CompiledPolicy, values: dict[str, Any]) -> Findings:
    try:
        if not all_true(spec.get("matchConditions", ()), values):
            return Findings()
        findings = _run(policy, values)
    except (ConditionError, BudgetSpent) as error:
        findings = Findings([Failure(str(error), is_error=True)])
    if spec["failurePolicy"] == "Ignore":
        findings.failures = [each for each in findings.failures if not each.is_error]
    return findings


def _run(policy: CompiledPolicy, values: dict[str, Any]) -> Findings:
    findings, meter, values = Findings(), Meter(), dict(values)
    values["variables"] = _Variables(policy, values, meter)
    for index, validation in enumerate(policy.validations):
        result = _value(validation.test, values, meter, index)
        if isinstance(result, Failure):
            findings.failures.append(result)
        elif result is not True:
            reason = validation.source.get("reason", "Invalid")
            findings.failures.append(Failure(_message(validation, values, meter), reason, index))
    for key, expression in policy.annotations:
        result = _value(expression, values, meter)
        if isinstance(result, Failure):
            findings.failures.append(Failure(result.message, is_error=True, denies=True))
        elif isinstance(result, str) and result.strip():
            findings.annotations[key] = result.strip()[:MOST_ANNOTATION_CHARACTERS]
    return findings


def _value(expression: Expression, values: dict[str, Any], meter: Meter, index: int = 0) -> Any:
    """Or a Failure."""
    try:
        return expression.run(values, meter)
    except BudgetSpent:
        raise
    except (EvaluationError, TooCostly) as error:
        message = f"expression '{expression.text}' resulted in error: {error}"
        return Failure(message, index=index, is_error=True)


def _message(validation: Validation, values: dict[str, Any], meter: Meter) -> str:
    program = validation.message.program if validation.message else None
    return (
        (message_from(program, values, meter) if program else "")
        or validation.source.get("message", "").strip()
        or f"failed expression: {validation.test.text.strip()}"
    )
