"""Checks a value against an OpenAPI schema, in Kubernetes' wording.

On an update, a part that has not changed is not looked at ("ratcheting"), so a schema can be
tightened without freezing the objects that are already there.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec

from wherry.api.objects import Json, identical

from ..field_errors import (
    MOST_ERRORS,
    FieldError,
    invalid,
    not_supported,
    required,
    too_long,
    too_many,
)
from ..schema.field_sets import ABSENT
from . import formats
from .nodes import INT_OR_STRING, JUNCTORS, LIST_KEYS
from .patterns import compiled
from .pruning import Path, plain_number, spelt

# About a second's work. A unit is one byte of text against one state of a pattern, at worst.
BUDGET, COST_OF_A_VALUE = 200_000_000, 400
NO_FIELD = "<nil>"

_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
_TYPE_NAMES |= {dict: "object", type(None): "null"}
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class _Stop(Exception):
    """The budget is spent."""


@dataclass(slots=True)
class Run:
    """The faults found so far, and what work is left. Several checks may share one."""

    faults: list[FieldError] = field(default_factory=list)
    budget: int = BUDGET

    def spend(self, cost: int) -> None:
        self.budget -= cost
        if self.budget < 0:
            raise _Stop

    def add(self, fault: FieldError) -> None:
        self.spend(COST_OF_A_VALUE * 5)
        if len(self.faults) < MOST_ERRORS:
            self.faults.append(fault)

    def refuse(self, path: Path, value: Any, why: str) -> None:
        self.add(invalid(_field(path), value, f"{spelt(path)} in body {why}"))

    def refuse_type(self, path: Path, found: str, wanted: str) -> None:
        why = f'{spelt(path)} in body must be of type {wanted}: "{found[:1000]}"'
        self.add(replace(invalid(_field(path), found, why), reason="FieldValueTypeInvalid"))


class Validator:
    """Those for the value's parts are made when a value first has such a part."""

    def __init__(self, schema: Json) -> None:
        self._schema = schema
        named = [schema["type"]] if "type" in schema else []
        self._types = ["integer", "string"] if schema.get(INT_OR_STRING) else named
        self._children: dict[str, Validator] = {}
        self._checks: dict[type, list[Callable[[Any, Any, Path, Run], None]]] = {}

    def faults(
        self, value: Any, old: Any = ABSENT, path: Path = None, run: Run | None = None
    ) -> list[FieldError]:
        run = run or Run()
        run.faults = []
        try:
            run.spend(COST_OF_A_VALUE)
            self._check(value, old, path, run)
        except _Stop:
            why = "checking this object against its schema takes too long: make it smaller"
            run.faults.append(invalid(_field(path), "", why))
        return run.faults

    def child(self, key: str) -> "Validator | None":
        if found := self._children.get(key):
            return found
        if (schema := self._schema.get("properties", {}).get(key)) is None:
            return self._others
        return self._children.setdefault(key, Validator(schema))

    @cached_property
    def _others(self) -> "Validator | None":
        schema = self._schema.get("additionalProperties")
        return Validator(schema) if type(schema) is dict else None

    @cached_property
    def _items(self) -> "Validator":
        return Validator(self._schema["items"])

    @cached_property
    def _alternatives(self) -> dict[str, list["Validator"]]:
        listed = {name: self._schema[name] for name in JUNCTORS if name in self._schema}
        listed |= {"not": [self._schema["not"]]} if "not" in self._schema else {}
        return {name: [*map(Validator, schemas)] for name, schemas in listed.items()}

    @cached_property
    def _enum(self) -> set[bytes | str]:
        return {each if type(each) is str else fingerprint(each) for each in self._schema["enum"]}

    def _check(self, value: Any, old: Any, path: Path, run: Run) -> None:
        if old is not ABSENT and value == old and identical(value, old):
            return
        if (checks := self._checks.get(type(value))) is None:
            checks = self._checks[type(value)] = list(self._checks_for(type(value)))
        for check in checks:
            check(value, old, path, run)

    def _checks_for(self, type_: type) -> Iterator[Callable[[Any, Any, Path, Run], None]]:
        """Only those that could refuse a value of this type: for most scalars, none."""
        schema, name = self._schema, _TYPE_NAMES[type_]
        is_allowed = name in self._types or (type_ is int and "number" in self._types)
        if self._types and not is_allowed and not (name == "null" and schema.get("nullable")):
            yield self._check_type
        if self._alternatives and name != "null":
            yield self._check_alternatives
        if type_ is str and schema.keys() & {"maxLength", "minLength", "pattern", "format"}:
            yield self._check_string
        if type_ in (int, float) and schema.keys() & {"maximum", "minimum", "multipleOf"}:
            yield self._check_number
        if type_ is list:
            yield self._check_list
        if "enum" in schema:
            yield self._check_enum
        if type_ is dict:
            yield self._check_object

    def _check_type(self, value: Any, _: Any, path: Path, run: Run) -> None:
        is_whole = type(value) is float and value.is_integer() and abs(value) < 2**53
        if not (is_whole and "integer" in self._types):
            run.refuse_type(path, _TYPE_NAMES[type(value)], ",".join(self._types))

    def _check_enum(self, value: Any, _: Any, path: Path, run: Run) -> None:
        if type(value) is str and value in self._enum:
            return
        run.spend(len(text := fingerprint(value)))
        if text not in self._enum:
            run.spend(COST_OF_A_VALUE * len(self._enum))
            shown = (v if type(v) is str else fingerprint(v).decode() for v in self._schema["enum"])
            run.add(not_supported(_field(path), value, shown))

    def _check_string(self, text: str, _: Any, path: Path, run: Run) -> None:
        schema = self._schema
        if len(text) > schema.get("maxLength", math.inf):
            run.add(too_long(_field(path), schema["maxLength"]))
        elif len(text) < schema.get("minLength", 0):
            run.refuse(path, text, f"should be at least {schema['minLength']} chars long")
        elif "pattern" in schema:
            pattern, data = compiled(schema["pattern"]), text.encode()
            run.spend(len(data) * pattern.size)
            if not pattern.is_in(data):
                run.refuse(path, text, f"should match '{schema['pattern']}'")
        if (name := schema.get("format")) and formats.is_known(name):
            run.spend(len(text) * 20)
            if not formats.fits(name, text):
                run.refuse_type(path, text, name)

    def _check_number(self, number: float, _: Any, path: Path, run: Run) -> None:
        schema = self._schema
        if (factor := schema.get("multipleOf")) and not _is_multiple(number, factor):
            run.refuse(path, number, f"should be a multiple of {plain_number(factor)}")
        if schema.get("minimum", -math.inf) < number < schema.get("maximum", math.inf):
            return
        for keyword, word, sign in ("minimum", "greater", -1), ("maximum", "less", 1):
            if (bound := schema.get(keyword)) is not None:
                is_strict = schema.get(f"exclusive{keyword.title()}")
                if sign * number > sign * bound or (is_strict and number == bound):
                    than = "than" if is_strict else "than or equal to"
                    run.refuse(path, number, f"should be {word} {than} {plain_number(bound)}")

    def _check_list(self, items: list[Any], old: Any, path: Path, run: Run) -> None:
        schema = self._schema
        if "items" in schema:
            run.spend(COST_OF_A_VALUE * len(items))
            # Only keys can say which item was which.
            keys = schema.get(LIST_KEYS) if type(old) is list else None
            before = {item_key(item, keys): item for item in old} if keys else None
            for index, item in enumerate(items):
                previous = before.get(item_key(item, keys), ABSENT) if before else ABSENT
                self._items._check(item, previous, (path, index), run)
        if "minItems" in schema or "maxItems" in schema:
            self._check_size(len(items), "Items", path, run)

    def _check_object(self, value: Json, old: Any, path: Path, run: Run) -> None:
        schema, before = self._schema, old if type(old) is dict else {}
        if "minProperties" in schema or "maxProperties" in schema:
            self._check_size(len(value), "Properties", path, run)
        run.spend(COST_OF_A_VALUE * len(value) + 20 * len(schema.get("required", ())))
        for key, item in value.items():
            if child := self._children.get(key) or self.child(key):
                child._check(item, before.get(key, ABSENT), (path, key), run)
            elif schema.get("additionalProperties") is False:
                why = f"{spelt((path, key))} in body is a forbidden property"
                run.add(invalid(_field(path), key, why))
        for key in schema.get("required", ()):
            if key not in value:
                run.add(required(spelt((path, key))))

    def _check_size(self, size: int, of: str, path: Path, run: Run) -> None:
        if size < (least := self._schema.get("min" + of, 0)):
            run.refuse(path, size, f"should have at least {least} {of.lower()}")
        if size > (most := self._schema.get("max" + of, math.inf)):
            run.add(too_many(_field(path), size, most))

    def _check_alternatives(self, value: Any, _: Any, path: Path, run: Run) -> None:
        for junctor, validators in self._alternatives.items():
            run.spend(2 * COST_OF_A_VALUE * len(validators))
            found, outcomes = run.faults, []
            try:
                for each in validators:
                    run.faults = []
                    each._check(value, ABSENT, path, run)
                    outcomes.append(run.faults)
            finally:
                run.faults = found
            if why := _verdict(junctor, outcomes):
                run.add(invalid(NO_FIELD, "", f'"{spelt(path)}" must {why}'))
                # Of alternatives that all failed, the nearest miss says the most.
                for faults in outcomes if junctor == "allOf" else [min(outcomes, key=len)]:
                    for fault in faults:
                        run.add(fault)


def fingerprint(value: Any) -> bytes:
    """The same for values that are equal as JSON."""
    return _sorted_json(plain_number(value))


def item_key(item: Any, keys: Any) -> bytes:
    return _sorted_json([*map(item.get, keys)] if type(item) is dict else None)


def _verdict(junctor: str, outcomes: list[list[FieldError]]) -> str:
    valid = outcomes.count([])
    if junctor == "allOf" and valid < len(outcomes):
        return "validate all the schemas (allOf)" + ("" if valid else ". None validated")
    if junctor == "anyOf" and not valid:
        return "validate at least one schema (anyOf)"
    if junctor == "oneOf" and valid != 1:
        found = f"{valid} valid alternatives" if valid else "none valid"
        return f"validate one and only one schema (oneOf). Found {found}"
    return "not validate the schema (not)" if junctor == "not" and valid else ""


def _is_multiple(number: float, factor: float) -> bool:
    if type(number) is int and type(whole := plain_number(factor)) is int:
        return number % whole == 0
    try:
        return math.isclose(number / factor, round(number / factor), rel_tol=1e-9)
    except OverflowError:
        return False


def _field(path: Path) -> str:
    return spelt(path) or NO_FIELD
