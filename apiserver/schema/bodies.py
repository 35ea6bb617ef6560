"""Turns the bytes of a request into a JSON tree whose depth and number of values are bounded.

Those two bounds let every later step recurse freely and still answer promptly.
"""

import codecs
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from wherry.api.errors import BadRequest, TooLarge, UnsupportedMediaType
from wherry.api.objects import decode, encode

from .scalars import path_step

MAX_DEPTH = 100
MAX_VALUES = 100_000
MAX_DUPLICATES = 100  # More are not named.

JSON = "application/json"
YAML = "application/yaml"
PROTOBUF = "application/vnd.kubernetes.protobuf"
APPLY = "application/apply-patch+yaml"

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"{}[],'))
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")


def decode_body(data: bytes, content_type: str, duplicates: list[str] | None) -> Any:
    """Of a repeated key the last value wins, and its path is added to `duplicates`."""
    media = media_type(content_type)
    if media in (JSON, ""):
        return decode_json(data, duplicates)
    if media in (YAML, APPLY):
        return _decode_yaml(data, duplicates)
    if media == PROTOBUF:
        from .protobuf import decode_protobuf

        return decode_protobuf(data)
    raise unsupported(JSON, YAML, PROTOBUF)


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def unsupported(*accepted: str) -> UnsupportedMediaType:
    return UnsupportedMediaType(
        "the body of the request was in an unknown format - accepted media types include: "
        + ", ".join(accepted)
    )


def decode_json(data: bytes, duplicates: list[str] | None = None) -> Any:
    data = data.removeprefix(codecs.BOM_UTF8)
    check_bounds(data)
    try:
        value = decode(data)
        if duplicates is not None and type(value) in (dict, list) and _may_repeat(data, value):
            pairs = json.loads(data.decode(), object_pairs_hook=tuple)
            paths = islice(_repeated_keys(pairs), MAX_DUPLICATES)
            duplicates.extend(dict.fromkeys(path.removeprefix(".") for path in paths))
    except UnicodeDecodeError:
        raise BadRequest("json parse error: the body is not valid UTF-8") from None
    except ValueError as error:
        raise BadRequest(f"json parse error: {error}") from None
    except RecursionError:  # Brackets that are never closed.
        raise too_deep() from None
    return value


def check_bounds(text: bytes) -> None:
    """Refuse JSON that is too deep or has too many values, without building any of them."""
    if len(text) < MAX_VALUES and text.count(b"{") + text.count(b"[") <= MAX_DEPTH:
        return
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_ONE_BRACKET, _NOT_STRUCTURE)
    outside_strings = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    brackets = outside_strings.replace(b",", b"")
    if len(outside_strings) - len(brackets) // 2 > MAX_VALUES:
        raise too_many_values()
    for _ in range(MAX_DEPTH):
        if not (brackets := brackets.replace(b"[]", b"")):  # Peels off the innermost level.
            return
    if b"[]" in brackets:
        raise too_deep()


def too_deep() -> BadRequest:
    return BadRequest(f"exceeded max depth: an object may be nested {MAX_DEPTH} levels deep")


def too_many_values() -> TooLarge:
    return TooLarge(f"Request entity too large: an object may hold {MAX_VALUES} values")


def _may_repeat(data: bytes, value: Any) -> bool:
    """A key that was overwritten takes its colon with it. An escaped colon could hide that."""
    return data.count(b":") != encode(value).count(b":") or b"\\u003a" in data or b"\\u003A" in data


def _repeated_keys(value: Any) -> Iterator[str]:
    """Objects come as tuples of pairs."""
    seen = set()
    for step, child in value if type(value) is tuple else enumerate(value):
        if step in seen:
            yield path_step(step)
        seen.add(step)
        if type(child) in (tuple, list):
            for rest in _repeated_keys(child):
                yield path_step(step) + rest


def _decode_yaml(data: bytes, duplicates: list[str] | None) -> Any:
    if data.startswith(b"{"):  # Nearly every client's apply is JSON, which is far faster to read.
        try:
            return decode_json(data, duplicates)
        except BadRequest:
            pass
    from wherry.api.yaml_codec import YamlError, load_documents

    try:
        documents = load_documents(data, [] if duplicates is None else duplicates)
    except YamlError as error:
        raise BadRequest(f"error decoding YAML: {error}") from None
    if not documents:
        raise BadRequest("error decoding YAML: the body holds no document")
    check_bounds(encode(documents[0].value))
    return documents[0].value
