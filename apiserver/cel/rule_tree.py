"""The places of a schema that have rules, or lead to some, with those rules compiled."""

import re
from dataclasses import dataclass
from functools import cached_property

from wherry.api.objects import Json

from .errors import CompileError
from .program import Program, compile_program
from .schema_rules import RULES, has_rules
from .schema_types import Shape, shape_of
from .types import BOOL, STRING, Type, optional_of

_STEP = re.compile(r"\.([^.\[\]]+)|\['((?:[^'\\]|\\.)*)'\]")


@dataclass(frozen=True)
class Rule:
    source: Json
    test: Program | str  # Or why it does not compile.
    message: Program | str | None

    @property
    def is_transition(self) -> bool:
        return isinstance(self.test, Program) and "oldSelf" in self.test.used


@dataclass(frozen=True)
class Place:
    schema: Json
    shape: Shape | None
    properties: dict[str, "Place"]
    item: "Place | None"  # Of a list or map.

    @cached_property
    def rules(self) -> list[Rule]:
        return [_rule(source, self.shape) for source in self.schema.get(RULES) or ()]

    @property
    def list_keys(self) -> list[str]:
        """Only by these can an item of a list be matched with its old self."""
        is_map = self.schema.get("x-kubernetes-list-type") == "map"
        return list(self.schema.get("x-kubernetes-list-map-keys") or ()) if is_map else []


def root_of(schema: Json) -> Place:
    return _place(schema, shape_of(schema, is_resource=True))


def field_path(schema: Json, text: str) -> str | None:
    """A rule's `fieldPath` as the end of an error's path, or None if it names no field."""
    path, at = "", 0
    while at < len(text):
        if not (step := _STEP.match(text, at)):
            return None
        at, key = step.end(), step[1] or re.sub(r"\\(.)", r"\1", step[2])
        if key in (schema.get("properties") or {}):
            path, schema = f"{path}.{key}", schema["properties"][key]
        elif isinstance(schema.get("additionalProperties"), dict):
            path, schema = f"{path}[{key}]", schema["additionalProperties"]
        else:
            return None
    return path


def _place(schema: Json, shape: Shape | None) -> Place:
    known = shape.properties if shape else {}
    properties = {
        key: _place(each, known.get(key))
        for key, each in (schema.get("properties") or {}).items()
        if has_rules(each)
    }
    inner = schema.get("items") or schema.get("additionalProperties") or {}
    item = _place(inner, shape.item if shape else None) if has_rules(inner) else None
    return Place(schema, shape, properties, item)


def _rule(source: Json, shape: Shape | None) -> Rule:
    if shape is None:
        why = "unable to convert structural schema to CEL declarations"
        return Rule(
            source, f"rule declared on schema that does not support validation rules: {why}", None
        )
    old = optional_of(shape.type) if source.get("optionalOldSelf") else shape.type
    names = {"self": shape.type, "oldSelf": old}
    test = _compiled(source.get("rule", ""), names, BOOL, "", "cel expression")
    if not (text := source.get("messageExpression")):
        return Rule(source, test, None)
    return Rule(
        source, test, _compiled(text, names, STRING, "messageExpression ", "messageExpression")
    )


def _compiled(
    text: str, names: dict[str, Type], wanted: Type, prefix: str, subject: str
) -> Program | str:
    try:
        program = compile_program(text, names)
    except CompileError as error:
        return f"{prefix}compilation failed: {error}"
    return program if program.tree.type == wanted else f"{subject} must evaluate to a {wanted}"
