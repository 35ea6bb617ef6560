"""Writes an OpenAPI v2 document as protobuf, the only form that Go's discovery client reads.

The numbers are those of the message `openapi.v2.Document` of the gnostic project. It mirrors the
JSON, but a map is a list of names and values, a choice is a message with a field for each case,
and a free-form value is YAML text.
"""

import re
import struct
from collections.abc import Callable
from typing import Any

from wherry.api.objects import Object, encode

Write = Callable[[Any], bytes]
_NOT_PLAIN_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def encode_document(document: Object) -> bytes:
    return _document(document)


def _varint(value: int) -> bytes:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(out) + bytes([value])


def _sized(number: int, inner: Write = str.encode) -> Write:
    """A field that holds a message, or else a text."""
    tag = _varint(number << 3 | 2)
    return lambda value: tag + _varint(len(data := inner(value))) + data


def _integer(number: int) -> Write:
    """Or a boolean."""
    return lambda value: _varint(number << 3) + _varint(value % 2**64)


def _double(number: int) -> Write:
    return lambda value: _varint(number << 3 | 1) + struct.pack("<d", value)


def _repeated(write: Write) -> Write:
    return lambda values: b"".join(map(write, values))


def _named(number: int, inner: Write) -> Write:
    name, value = _sized(1), _sized(2, inner)
    entry = _sized(number, lambda pair: name(pair[0]) + value(pair[1]))
    return lambda mapping: b"".join(map(entry, mapping.items()))


def _yaml(value: object) -> bytes:
    """JSON is YAML, once a few more characters are escaped."""
    text = encode(value).decode()
    return _NOT_PLAIN_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode()


_any = _sized(2, _yaml)


def _message(fields: dict[str, Write], extensions: int = 0) -> Write:
    """`extensions` is the number of the field that takes every `x-` key."""
    write_extensions = _named(extensions, _any)

    def write(value: Object) -> bytes:
        known = b"".join(fields[key](each) for key, each in value.items() if key in fields)
        return known + write_extensions({k: v for k, v in value.items() if k.startswith("x-")})

    return write


def _schema(schema: Object) -> bytes:
    return _schema_fields(schema)


def _schema_or_boolean(value: Object | bool) -> bytes:
    return _integer(2)(value) if isinstance(value, bool) else _sized(1, _schema)(value)


def _parameter(parameter: Object) -> bytes:
    return _PARAMETERS[parameter["in"]](parameter)


_schema_fields = _message(
    {
        "$ref": _sized(1),
        "format": _sized(2),
        "title": _sized(3),
        "description": _sized(4),
        "multipleOf": _double(6),
        "maximum": _double(7),
        "exclusiveMaximum": _integer(8),
        "minimum": _double(9),
        "exclusiveMinimum": _integer(10),
        "maxLength": _integer(11),
        "minLength": _integer(12),
        "pattern": _sized(13),
        "maxItems": _integer(14),
        "minItems": _integer(15),
        "uniqueItems": _integer(16),
        "maxProperties": _integer(17),
        "minProperties": _integer(18),
        "required": _repeated(_sized(19)),
        "enum": _repeated(_sized(20, _any)),
        "additionalProperties": _sized(21, _schema_or_boolean),
        "type": _sized(22, _sized(1)),
        "items": _sized(23, _sized(1, _schema)),
        "properties": _sized(25, _named(1, _schema)),
        "externalDocs": _sized(29, _message({"description": _sized(1), "url": _sized(2)})),
        "example": _sized(30, _any),
    },
    extensions=31,
)
_IN_URL = {"required": _integer(1), "in": _sized(2), "name": _sized(4)}
_IN_BODY = {"name": _sized(2), "in": _sized(3), "required": _integer(4)}
_PARAMETERS = {
    "body": _sized(1, _message(_IN_BODY | {"schema": _sized(5, _schema)})),
    "query": _sized(2, _sized(3, _message(_IN_URL | {"type": _sized(6)}))),
    "path": _sized(2, _sized(4, _message(_IN_URL | {"type": _sized(5)}))),
}
_response = _message({"description": _sized(1), "schema": _sized(2, _sized(1, _schema))})
_operation = _message(
    {
        "produces": _repeated(_sized(6)),
        "consumes": _repeated(_sized(7)),
        "parameters": _repeated(_sized(8, _sized(1, _parameter))),
        "responses": _sized(9, _named(1, _sized(1, _response))),
    },
    extensions=13,
)
_METHODS = {"get": 2, "put": 3, "post": 4, "delete": 5, "patch": 8}
_path_item = _message(
    {method: _sized(number, _operation) for method, number in _METHODS.items()}
    | {"parameters": _repeated(_sized(9, _sized(1, _parameter)))}
)
_document = _message(
    {
        "swagger": _sized(1),
        "info": _sized(2, _message({"title": _sized(1), "version": _sized(2)})),
        "paths": _sized(8, _named(2, _path_item)),
        "definitions": _sized(9, _named(1, _schema)),
    }
)
