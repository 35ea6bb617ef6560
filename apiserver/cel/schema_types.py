"""How a rule sees a structural schema: the types of its values, their sizes, and their names."""

import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import msgspec

from wherry.api.objects import Json

from .library.times import SECOND, parse_duration, parse_timestamp
from .types import BOOL, DOUBLE, DURATION, DYN, INT, STRING, TIMESTAMP, Type
from .values import Duration, Unordered, Unreadable

MOST_BYTES = 3 * 1024 * 1024  # What has no limit of its own must still fit in a request.
RESERVED = re.compile(
    "true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package"
    "|namespace|return|var|void|while"
)
_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_TEXT = {"type": "string"}
# A schema's `duration` may be in words. The first of these that a unit begins with counts.
_UNITS = {"n": 1, "u": 10**3, "\u00b5": 10**3, "mic": 10**3, "ms": 10**6, "mil": 10**6}
_UNITS |= {"s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND, "d": 86400 * SECOND}
_UNITS |= {"w": 7 * 86400 * SECOND}

Convert = Callable[[Any], Any]


@dataclass(frozen=True)
class Shape:
    type: Type
    least_bytes: int  # As JSON. It tells how many of them a request can hold.
    convert: Convert | None = None  # From JSON to what a rule sees, if those differ.
    properties: dict[str, "Shape"] = field(default_factory=dict)
    item: "Shape | None" = None  # Of a list or map.

    def seen(self, value: Any) -> Any:
        return value if self.convert is None or value is None else self.convert(value)


def shape_of(schema: Json, name: str = "selfType", is_resource: bool = False) -> Shape | None:
    """None for what has no type, which a rule cannot reach."""
    if schema.get("x-kubernetes-int-or-string"):
        return Shape(replace(DYN, most=_longest(schema)), 1)
    match schema.get("type"):
        case "boolean":
            return Shape(BOOL, 4)
        case "integer":
            return Shape(INT, 1, lambda number: int(number) if type(number) is float else number)
        case "number":
            return Shape(DOUBLE, 1, _reader(float, int))
        case "string":
            return _text(schema)
        case "array":
            return _list(schema, name)
        case "object" if isinstance(schema.get("additionalProperties"), dict):
            return _map(schema, name)
        case "object":
            is_resource = is_resource or schema.get("x-kubernetes-embedded-resource", False)
            return _object(_with_identity(schema) if is_resource else schema, name)
    return None


def names_for(key: str) -> list[str]:
    """What a rule may call a property: `max-age` is `max__dash__age`."""
    if RESERVED.fullmatch(key):
        return [f"__{key}__", key]
    if not re.fullmatch(r"[a-zA-Z_./-][a-zA-Z0-9_./-]*", key):
        return []
    return [re.sub(r"__|[./-]", lambda found: _ESCAPES[found[0]], key)]


def identity(keys: list[str], item: Any) -> str:
    """What tells an item of a set, or of a map list with these keys, from the others."""
    if keys and isinstance(item, dict):
        item = [item.get(key) for key in keys]
    return msgspec.json.encode(item, order="sorted", enc_hook=repr).decode()


def _longest(schema: Json) -> int:
    if "maxLength" in schema:
        return int(4 * max(schema["maxLength"], 0))  # A character takes up to four bytes.
    choices = [len(each) for each in schema.get("enum") or () if isinstance(each, str)]
    return max(choices, default=MOST_BYTES - 2)


def _reader(parse: Convert, takes: type = str) -> Convert:
    def read(value: Any) -> Any:
        try:
            return parse(value) if type(value) is takes else value
        except (ValueError, OverflowError):
            return Unreadable(str(value))

    return read


def _duration(text: str) -> Duration:
    """`1h30m`, or `3 days`."""
    with suppress(ValueError):
        return parse_duration(text)
    terms = re.findall(rf"([0-9]+)\s*({'|'.join(_UNITS)})", text[:200].lower())
    if not terms:
        raise ValueError(text)
    return Duration(sum(int(count) * _UNITS[unit] for count, unit in terms))


def _text(schema: Json) -> Shape:
    match schema.get("format"):
        case "byte":
            most = schema.get("maxLength", MOST_BYTES - 2)
            return Shape(Type("bytes", most=most), 2, _reader(b64decode))
        case "duration":
            return Shape(replace(DURATION, most=32), 3, _reader(_duration))
        case "date":
            read = _reader(lambda text: parse_timestamp(text + "T00:00:00Z"))
            return Shape(replace(TIMESTAMP, most=12), 12, read)
        case "date-time":
            read = _reader(lambda text: parse_timestamp(text.upper()))
            return Shape(replace(TIMESTAMP, most=32), 21, read)
    return Shape(replace(STRING, most=_longest(schema)), 2)


def _list(schema: Json, name: str) -> Shape | None:
    if not (item := shape_of(schema.get("items") or {}, f"{name}.@idx")):
        return None
    most = schema.get("maxItems", (MOST_BYTES - 2) // (item.least_bytes + 1))
    is_unordered = schema.get("x-kubernetes-list-type") in ("set", "map")
    identify = partial(identity, schema.get("x-kubernetes-list-map-keys") or [])

    def convert(items: list[Any]) -> list[Any]:
        seen = map(item.seen, items)
        return Unordered(seen, identify) if is_unordered else list(seen)

    read = _reader(convert, list) if is_unordered or item.convert else None
    return Shape(Type("list", (item.type,), most=max(most, 0)), 2, read, item=item)


def _map(schema: Json, name: str) -> Shape | None:
    if not (item := shape_of(schema["additionalProperties"], f"{name}.@elem")):
        return None
    most = schema.get("maxProperties", (MOST_BYTES - 2) // (item.least_bytes + 6))
    read = _reader(lambda thing: {key: item.seen(each) for key, each in thing.items()}, dict)
    type_ = Type("map", (STRING, item.type), most=max(most, 0))
    return Shape(type_, 2, read if item.convert else None, item=item)


def _object(schema: Json, name: str) -> Shape:
    declared = schema.get("properties") or {}
    shapes = {key: shape_of(each, f"{name}.{key}") for key, each in declared.items()}
    known = {key: shape for key, shape in shapes.items() if shape}
    fields = {alias: (key, each.type) for key, each in known.items() for alias in names_for(key)}
    needed = [
        k for k in schema.get("required") or () if k in known and "default" not in declared[k]
    ]
    least = 2 + sum(len(key) + known[key].least_bytes + 4 for key in needed)
    special = {key: shape for key, shape in known.items() if shape.convert}

    def convert(thing: Json) -> Json:
        return thing | {key: each.seen(thing[key]) for key, each in special.items() if key in thing}

    return Shape(
        Type(name, fields=fields), least, _reader(convert, dict) if special else None, known
    )


def _with_identity(schema: Json) -> Json:
    """Every object has these four, whether its schema says so or not."""
    declared = schema.get("properties") or {}
    inner = declared.get("metadata", {}).get("properties") or {}
    metadata = {"type": "object", "properties": {"name": _TEXT, "generateName": _TEXT, **inner}}
    return {
        **schema,
        "properties": {"apiVersion": _TEXT, "kind": _TEXT, **declared, "metadata": metadata},
    }
