"""What an applier sends: part of an object, in which every field that is present is an opinion.

So unlike `conform`, nothing is dropped for being empty and nothing is filled in.
"""

from typing import Any

from wherry.api.errors import BadRequest
from wherry.api.objects import Json

from .conform import MAX_UNKNOWN
from .field_sets import FieldSet, as_member, is_granular, item_step, spelt
from .model import Schema
from .scalars import CHECKS, Mismatch, path_step

_Path = tuple["_Path", str | int] | None  # Linked, so that going down a level copies nothing.


def typed(schema: Schema, config: Json, unknown: list[str]) -> Json:
    """A copy with checked types and canonical scalars. Unknown fields are left out and named."""
    strays: list[_Path] = []
    result: Json = _typed(schema, config, None, strays)
    unknown.extend(_spelt(path).removeprefix(".") for path in strays[:MAX_UNKNOWN])
    return result


def stated_fields(schema: Schema, value: Any) -> FieldSet:
    """The fields below an object or list that an applier comes to own.

    It owns a list's items and a map's entries, but a struct only if it states nothing in it.
    """
    if type(value) is list:
        return {item_step(schema, item): _with_parts(schema.item, item) for item in value}
    result: FieldSet = {}
    for key, item in value.items():
        child = schema.child(key)
        if not is_granular(child, item):
            result["f:" + key] = {}
        elif key not in schema.fields or item == {}:
            result["f:" + key] = _with_parts(child, item)
        elif parts := stated_fields(child, item):
            result["f:" + key] = parts
    return result


def _with_parts(schema: Schema, value: Any) -> FieldSet:
    return as_member(stated_fields(schema, value)) if is_granular(schema, value) else {}


def _typed(schema: Schema, value: Any, path: _Path, strays: list[_Path]) -> Any:
    if value is None:
        return None
    if schema.type == "object" and type(value) is dict:
        result = {}
        for key, item in value.items():
            if schema.items or key in schema.fields:
                result[key] = _typed(schema.child(key), item, (path, key), strays)
            else:
                strays.append((path, key))
        return result
    if schema.type == "list" and type(value) is list:
        items = [_typed(schema.item, item, (path, at), strays) for at, item in enumerate(value)]
        if not schema.atomic:
            _check_keys(schema, items, path)
        return items
    try:
        if schema.type not in CHECKS:
            raise Mismatch(value, "array" if schema.type == "list" else "object")
        return CHECKS[schema.type](value)
    except Mismatch as mismatch:
        mismatch.path = _spelt(path)
        raise _refusal(str(mismatch)) from None


def _check_keys(schema: Schema, items: list[Any], path: _Path) -> None:
    seen = set()
    for at, item in enumerate(items):
        step = item_step(schema, item)
        if item is None:
            why = f"element {at}: associative list may not have a null element"
        elif step == "k:{}":
            why = (
                f"element {at}: associative list with keys has an element that omits all key "
                f"fields {list(schema.keys)} (and doesn't have default values for any key fields)"
            )
        elif step in seen:
            why = f"duplicate entries for key {spelt(step)}"
        else:
            seen.add(step)
            continue
        raise _refusal(f"{_spelt(path)}: {why}")


def _spelt(path: _Path) -> str:
    if path is None:
        return ""
    above, step = path
    return _spelt(above) + path_step(step)


def _refusal(why: str) -> BadRequest:
    return BadRequest(f"failed to create typed patch object: {why}")
