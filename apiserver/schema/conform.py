"""Gives an object the form that it would have in Go, after being decoded and encoded again.

Past this point every field is known and has its type, so later steps need not check. Every write
comes through here: each schema is compiled once into closures, which walk the object once and
keep no path. The path of a fault is worked out only when there is one.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from wherry.api.errors import BadRequest
from wherry.api.objects import Json

from .model import Field, Schema
from .scalars import CHECKS, Mismatch, path_step

MAX_UNKNOWN = 100  # More unknown fields are dropped without being named.

_Strays = list[tuple[Json, str]]  # Unknown keys, each with the finished object that it was in.
_Walk = Callable[[Any, _Strays], Any]

_ZEROS = {"string": "", "bytes": "", "bool": False, "Quantity": "0"} | dict.fromkeys(
    ("int32", "int64", "float", "IntOrString"), 0
)
_PLAIN = {"string": str, "bool": bool}
_walks: WeakKeyDictionary[Schema, _Walk] = WeakKeyDictionary()


def conform(schema: Schema, value: Any, unknown: list[str]) -> Json:
    """Only free-form parts of `value` are shared with the result. No defaults are applied."""
    if type(value) is not dict:
        raise BadRequest(str(Mismatch(value, "object")))
    if schema.prune:
        return schema.prune(value, unknown)
    strays: _Strays = []
    try:
        result: Json = _walk_for(schema)(value, strays)
    except Mismatch as mismatch:
        raise BadRequest(str(mismatch)) from None
    if strays:
        keys: dict[int, list[str]] = {}
        for holder, key in strays[:MAX_UNKNOWN]:
            keys.setdefault(id(holder), []).append(key)
        unknown.extend(path.removeprefix(".") for path in _paths(result, keys))
    return result


def _paths(value: Any, keys: dict[int, list[str]]) -> Iterator[str]:
    yield from map(path_step, keys.pop(id(value), ()))
    for step, child in value.items() if type(value) is dict else enumerate(value):
        if keys and type(child) in (dict, list):
            for rest in _paths(child, keys):
                yield path_step(step) + rest


def _walk_for(schema: Schema) -> _Walk:
    if (walk := _walks.get(schema)) is None:
        compile_ = {"object": _object_walk, "list": _list_walk}.get(schema.type, _scalar_walk)
        walk = _walks[schema] = _union_walk(schema.shapes) if schema.shapes else compile_(schema)
    return walk


def _scalar_walk(schema: Schema) -> _Walk:
    check = CHECKS[schema.type]
    return lambda value, _: check(value)


def _union_walk(shapes: Mapping[type, Field]) -> _Walk:
    """Go's own decoders for these drop unknown fields without a word, however strict the call."""
    return lambda value, _: _walk_for(shapes.get(type(value), shapes[dict]).schema)(value, [])


def _list_walk(schema: Schema) -> _Walk:
    item_schema = schema.item
    walk_item = _walk_for(item_schema)

    def walk(value: Any, strays: _Strays) -> list[Any]:
        if type(value) is not list:
            raise Mismatch(value, "array")
        result: list[Any] = []
        try:
            for item in value:
                result.append(_zero(item_schema) if item is None else walk_item(item, strays))
        except Mismatch as mismatch:
            mismatch.path = path_step(len(result)) + mismatch.path
            raise
        return result

    return walk


def _object_walk(schema: Schema) -> _Walk:
    fields, others = schema.fields, schema.items
    plain = {key: _PLAIN.get(each.schema.type) for key, each in fields.items()}.get
    plain_other = _PLAIN.get(others.type) if others else None
    present = [(key, each) for key, each in fields.items() if _is_present(each)]
    steps: dict[str, tuple[_Walk, bool]] = {}  # Filled on first use, since schemas may recurse.

    def walk(value: Any, strays: _Strays) -> Json:
        if type(value) is not dict:
            raise Mismatch(value, "object")
        result: Json = {}
        try:
            for key, item in value.items():
                if type(item) is plain(key, plain_other) and item:
                    result[key] = item
                elif key in fields:
                    if item is not None:
                        step, keep_zero = steps.get(key) or steps.setdefault(
                            key, _step(fields[key])
                        )
                        if (item := step(item, strays)) or (keep_zero and item is not None):
                            result[key] = item
                elif others:
                    result[key] = _zero(others) if item is None else _walk_for(others)(item, strays)
                else:
                    strays.append((result, key))
        except Mismatch as mismatch:
            mismatch.path = path_step(key) + mismatch.path
            raise
        for key, each in present:
            if key not in result:
                result[key] = _unset(each)
        return result

    return walk


def _step(field: Field) -> tuple[_Walk, bool]:
    """How to walk a field, and whether it is kept when it turns out empty."""
    schema = field.schema
    return _walk_for(schema), field.pointer or _is_struct(schema) or schema.type == "any"


def _is_struct(schema: Schema) -> bool:
    """Go's `omitempty` never leaves out a struct, and these scalars are structs too."""
    is_object = schema.type == "object" and schema.items is None
    return is_object or schema.type in ("Quantity", "IntOrString")


def _is_present(field: Field) -> bool:
    return field.always or (not field.pointer and _is_struct(field.schema))


def _unset(field: Field) -> Any:
    schema = field.schema
    return None if field.pointer or schema.items or schema.type == "bytes" else _zero(schema)


def _zero(schema: Schema) -> Any:
    if schema.type == "object":
        return _walk_for(schema)({}, [])
    return [] if schema.type == "list" else _ZEROS.get(schema.type)
