"""The shape of an object: all that type checks, patches and apply need to know about its kind.

Schemas may be recursive, are compared by identity, and do not change once they are built.
"""

import builtins
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from wherry.api.errors import BadRequest
from wherry.api.facts import FieldFacts, type_facts, type_name
from wherry.api.objects import Json

SCALARS = frozenset(
    {"string", "bool", "int32", "int64", "float", "bytes"}
    | {"Time", "MicroTime", "Quantity", "IntOrString"}
)
# Go decodes these by hand, as one of several shapes: for each, its type and its protobuf number.
_PROPS = "apiextensions.v1.JSONSchemaProps"
_UNIONS: dict[str, dict[type, tuple[str, int]]] = {
    f"{_PROPS}OrArray": {dict: (_PROPS, 1), list: (f"[]{_PROPS}", 2)},
    f"{_PROPS}OrBool": {dict: (_PROPS, 2), bool: ("bool", 1)},
    f"{_PROPS}OrStringArray": {dict: (_PROPS, 1), list: ("[]string", 2)},
}
FREE_FORM = frozenset({"apiextensions.v1.JSON", *_UNIONS})


@dataclass(frozen=True)
class Field:
    schema: "Schema"
    pointer: bool = True  # Zero and unset differ. Otherwise a zero is left out, unless `always`.
    always: bool = False  # Present even when it is unset.
    default: Any = None  # Stands in for a list item's missing key.
    protobuf: tuple[int, ...] = ()  # Its number, after those of the structs that inline it.


@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    type: str  # `object`, `list`, `any`, or one of `SCALARS`.
    fields: Mapping[str, Field] = field(default_factory=dict)
    items: "Schema | None" = None  # A list's items, or an object's values under any other key.
    shapes: Mapping[builtins.type, Field] | None = None  # An `any` that is one of these types.

    # For server-side apply. A list that is not atomic and has no keys is a set.
    atomic: bool = False
    keys: tuple[str, ...] = ()  # Sorted.

    # For strategic merge patches.
    strategy: str = ""  # `merge` on a list, or `replace` on an object.
    merge_key: str | None = None

    # A custom kind follows its OpenAPI schema rather than Go: this takes the place of `conform`.
    prune: Callable[[Json, list[str]], Json] | None = None

    @property
    def item(self) -> "Schema":
        return self.items or ANY

    def child(self, key: str) -> "Schema":
        known = self.fields.get(key)
        return known.schema if known else self.items or ANY


ANY = Schema("any")  # Its objects are merged key by key, and its lists are atomic.
RAW = Schema("any", atomic=True)

_structs: dict[str, Schema] = {}


@cache
def builtin_schema(api_version: str, kind: str) -> Schema:
    name = "meta.v1.DeleteOptions" if kind == "DeleteOptions" else type_name(api_version, kind)
    if name is None:
        raise BadRequest(f'no kind "{kind}" is registered for version "{api_version}"')
    return named_schema(name)


def named_schema(name: str) -> Schema:
    """The schema of a type as the facts spell it, such as `meta.v1.ObjectMeta` or `[]string`."""
    if name in SCALARS:
        return _scalar(name)
    if name in _UNIONS:
        return _union(name)
    if name in ("Raw", "any") or name in FREE_FORM:
        return RAW
    if name.startswith("[]"):
        return Schema("list", items=named_schema(name[2:]), atomic=True)
    if name.startswith("{}"):
        return Schema("object", items=named_schema(name[2:]))
    if name not in _structs:
        facts = type_facts(name)
        fields: dict[str, Field] = {}
        # Entered before its fields are, since they may lead back to it.
        _structs[name] = Schema("object", fields, atomic=facts.atomic)
        fields.update({key: _field(each) for key, each in facts.fields.items()})
    return _structs[name]


def _union(name: str) -> Schema:
    if name not in _structs:
        shapes: dict[type, Field] = {}
        _structs[name] = Schema("any", atomic=True, shapes=shapes)
        for json_type, (type_, number) in _UNIONS[name].items():
            shapes[json_type] = Field(named_schema(type_), protobuf=(number,))
    return _structs[name]


@cache
def _scalar(name: str) -> Schema:
    return Schema(name, atomic=True)


def _field(facts: FieldFacts) -> Field:
    schema = named_schema(facts.type)
    strategy = facts.patch_strategy.replace("retainKeys", "").strip(",")
    if schema.type == "list":
        schema = replace(
            schema,
            atomic=facts.list_type not in ("map", "set"),
            keys=tuple(sorted(facts.list_keys)),
            strategy=strategy,
            merge_key=facts.merge_key,
        )
    elif facts.map_type or strategy:
        atomic = facts.map_type == "atomic" if facts.map_type else schema.atomic
        schema = replace(schema, atomic=atomic, strategy=strategy)
    default = facts.default
    if default is None and facts.always and not facts.pointer:
        default = {"string": "", "int32": 0, "int64": 0, "bool": False}.get(schema.type)
    return Field(schema, facts.pointer, facts.always, default, facts.protobuf)
