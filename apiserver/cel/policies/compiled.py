"""A policy's expressions, compiled. Each variable can be read by all that come after it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wherry.api.objects import Object

from ..admission_scope import NAMES, compile_as
from ..checker import Names
from ..errors import CompileError, EvaluationError
from ..meter import Meter
from ..program import Program
from ..types import BOOL, DYN, NULL, STRING, VARIABLES, Type


@dataclass(frozen=True)
class Expression:
    path: str
    text: str
    program: Program | None
    problem: str = ""  # Why there is no program.

    def run(self, values: dict[str, Any], meter: Meter) -> Any:
        if self.program is None:
            raise EvaluationError(self.problem)
        return self.program.run(values, meter)


@dataclass(frozen=True)
class Validation:
    source: Object
    test: Expression
    message: Expression | None


@dataclass(frozen=True)
class CompiledPolicy:
    variables: list[tuple[str, Expression]]
    validations: list[Validation]
    annotations: list[tuple[str, Expression]]  # With their keys.


def compile_policy(spec: Object, subject: Type = DYN, params: Type = DYN) -> CompiledPolicy:
    """To enforce a policy, the types of its objects and parameters are left open."""
    declared: dict[str, tuple[str, Type]] = {}
    names = NAMES | {"object": subject, "oldObject": subject}
    names["variables"] = Type(VARIABLES, fields=declared)
    if "paramKind" in spec:
        names["params"] = params
    variables = []
    for index, variable in enumerate(spec.get("variables", ())):
        name = variable.get("name", "")
        value = _compile(variable, f"spec.variables[{index}]", "expression", names)
        declared[name] = name, value.program.tree.type if value.program else DYN
        variables.append((name, value))
    for_messages = {name: each for name, each in names.items() if name != "authorizer"}
    validations = []
    for index, source in enumerate(spec.get("validations", ())):
        at, message = f"spec.validations[{index}]", None
        if "messageExpression" in source:
            message = _compile(source, at, "messageExpression", for_messages, [STRING])
        test = _compile(source, at, "expression", names, [BOOL])
        validations.append(Validation(source, test, message))
    annotations = []
    for index, source in enumerate(spec.get("auditAnnotations", ())):
        at = f"spec.auditAnnotations[{index}]"
        value = _compile(source, at, "valueExpression", names, [STRING, NULL])
        annotations.append((source.get("key", ""), value))
    return CompiledPolicy(variables, validations, annotations)


def _compile(
    holder: Object, at: str, field: str, names: Names, wanted: Sequence[Type] = ()
) -> Expression:
    text = holder.get(field, "")
    try:
        return Expression(f"{at}.{field}", text, compile_as(text, names, wanted))
    except CompileError as error:
        return Expression(f"{at}.{field}", text, None, str(error))
