"""Reads the protobuf bodies that Go clients send, into the tree that their JSON would give.

The server never writes protobuf: every client accepts JSON. A body is `k8s\\0` and an envelope,
{1: {1: apiVersion, 2: kind}, 2: the object}. Go writes zero values too; `conform` drops them.
The protobuf library would need a descriptor for each type, and the facts already say as much.
"""

import base64
import struct
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from wherry.api.errors import BadRequest
from wherry.api.objects import Json, encode
from wherry.api.times import format_micro_time

from .bodies import MAX_DEPTH, MAX_VALUES, check_bounds, decode_json, too_deep, too_many_values
from .model import Field, Schema, builtin_schema

MAGIC = b"k8s\0"

_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_Wire = int | bytes
_Numbers = dict[int, "str | _Numbers"]  # A field's name, or the fields of an inlined struct.


def decode_protobuf(data: bytes) -> Json:
    if not data.startswith(MAGIC):
        raise _broken("it does not start with the prefix k8s\\0")
    reader = _Reader()
    envelope = reader.last_values(data[len(MAGIC) :])
    names = reader.last_values(envelope.get(1, b""))
    api_version, kind = _text(names.get(1, b"")), _text(names.get(2, b""))
    body = reader.value(builtin_schema(api_version, kind), envelope.get(2, b""), 1)
    result = {**body, "apiVersion": api_version, "kind": kind}
    check_bounds(encode(result))  # Embedded JSON counts towards the whole.
    return result


class _Reader:
    """Counts the fields that it reads, known or not, to bound the work."""

    def __init__(self) -> None:
        self._allowance: float = MAX_VALUES

    def value(self, schema: Schema, wire: _Wire, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise too_deep()
        if schema.type == "object":
            return self._struct(schema, _numbers(schema), wire, {}, depth)
        if schema.shapes:
            return self._union(schema.shapes, wire, depth)
        if schema.type == "list":  # As a map's value, a list is wrapped in a message.
            items = (item for number, item in self._fields(wire) if number == 1)
            return [self.value(schema.item, item, depth + 1) for item in items]
        if schema.type in ("Time", "MicroTime", "Quantity", "IntOrString", "any"):
            parts = self.last_values(wire)
            if schema.type == "any":
                self._spend(sum(map(_sized(parts.get(1, b"")).count, b",[{")) // 2)
            return _wrapped(schema.type, parts)
        return _scalar(schema.type, wire)

    def last_values(self, wire: _Wire) -> dict[int, _Wire]:
        return dict(self._fields(wire))

    def _union(self, shapes: Mapping[type, Field], wire: _Wire, depth: int) -> Any:
        """A message with a field for each shape. The first shape that is there counts."""
        found: Json = {}
        by_number = {each.protobuf[0]: (t.__name__, each.schema) for t, each in shapes.items()}
        for number, item in self._fields(wire):
            if number in by_number:
                name, schema = by_number[number]
                self._place(schema, item, found, name, depth)
        return next((found[name] for name, _ in by_number.values() if name in found), None)

    def _struct(
        self, schema: Schema, numbers: _Numbers, wire: _Wire, into: Json, depth: int
    ) -> Json:
        for number, item in self._fields(wire):
            name = numbers.get(number)
            if isinstance(name, dict):
                self._struct(schema, name, item, into, depth)
            elif name:
                self._place(schema.fields[name].schema, item, into, name, depth + 1)
        return into

    def _place(self, schema: Schema, wire: _Wire, into: Json, name: str, depth: int) -> None:
        if schema.type == "list":
            is_packed = isinstance(wire, bytes) and schema.item.type in ("int32", "int64")
            for item in self._unpacked(_sized(wire)) if is_packed else (wire,):
                into.setdefault(name, []).append(self.value(schema.item, item, depth + 1))
        elif schema.items:
            entry = self.last_values(wire)
            value = self.value(schema.items, entry[2], depth + 1) if 2 in entry else None
            into.setdefault(name, {})[_text(entry.get(1, b""))] = value
        else:
            into[name] = self.value(schema, wire, depth)

    def _fields(self, wire: _Wire) -> Iterator[tuple[int, _Wire]]:
        data, at = _sized(wire), 0
        while at < len(data):
            tag, at = _varint(data, at)
            # Go writes a dozen empty fields for each node of a custom resource's schema.
            self._spend(0.25 if data[at : at + 1] == b"\0" else 1)
            number, form = tag >> 3, tag & 7
            if number == 0 or form not in (_VARINT, _FIXED_64, _SIZED, _FIXED_32):
                raise _broken(f"illegal tag {number} (wire type {form})")
            if form == _VARINT:
                value, at = _varint(data, at)
                yield number, value
                continue
            size, at = _varint(data, at) if form == _SIZED else (8 if form == _FIXED_64 else 4, at)
            if at + size > len(data):
                raise _broken("unexpected EOF")
            yield number, data[at : at + size]
            at += size

    def _unpacked(self, data: bytes) -> Iterator[int]:
        at = 0
        while at < len(data):
            self._spend(1)
            value, at = _varint(data, at)
            yield value

    def _spend(self, values: float) -> None:
        self._allowance -= values
        if self._allowance < 0:
            raise too_many_values()


@cache
def _numbers(schema: Schema) -> _Numbers:
    numbers: _Numbers = {}
    for name, field in schema.fields.items():
        if field.protobuf:
            level: Any = numbers
            for outer in field.protobuf[:-1]:
                level = level.setdefault(outer, {})
            level[field.protobuf[-1]] = name
    return numbers


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    for byte in data[at : at + 10]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value & (2**64 - 1), at + shift // 7
    raise _broken("integer overflow" if shift == 70 else "unexpected EOF")


def _scalar(type_: str, wire: _Wire) -> Any:
    if type_ == "string":
        return _text(wire)
    if type_ == "bytes":
        return base64.b64encode(_sized(wire)).decode()
    if type_ == "float":
        if len(data := _sized(wire)) != 8:
            raise _broken("wrong wireType for a float")
        return struct.unpack("<d", data)[0]
    return bool(_signed(wire)) if type_ == "bool" else _signed(wire)


def _wrapped(type_: str, parts: dict[int, _Wire]) -> Any:
    """The types that are scalars in JSON and messages in protobuf."""
    if type_ == "IntOrString":
        return _text(parts.get(3, b"")) if parts.get(1) else _signed(parts.get(2, 0))
    if type_ == "Quantity":
        return _text(parts.get(1, b"0"))
    if type_ == "any":
        return decode_json(_sized(parts[1])) if parts.get(1) else None
    if not parts:
        return None
    try:
        since = timedelta(0, _signed(parts.get(1, 0)), _signed(parts.get(2, 0)) // 1000)
        return format_micro_time(_EPOCH + since)
    except OverflowError:
        raise _broken("a time is outside the years 1 to 9999") from None


def _signed(wire: _Wire) -> int:
    if not isinstance(wire, int):
        raise _broken("wrong wireType for a number")
    return wire - 2**64 if wire >= 2**63 else wire


def _sized(wire: _Wire) -> bytes:
    if isinstance(wire, int):
        raise _broken("wrong wireType for a string or a message")
    return wire


def _text(wire: _Wire) -> str:
    try:
        return _sized(wire).decode()
    except UnicodeDecodeError:
        raise _broken("a string is not valid UTF-8") from None


def _broken(why: str) -> BadRequest:
    return BadRequest(f"the body is not valid protobuf: {why}")
