"""Checks one value of each scalar type, and gives it the form in which the API returns it."""

import base64
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any

from wherry.api.quantity import canonical
from wherry.api.times import format_micro_time, format_time

_JSON_TYPES = {str: "string", bool: "bool", list: "array", dict: "object", type(None): "null"}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_UNSET_TIME = datetime.min.replace(tzinfo=UTC)
_MOST_SHOWN = 64
_MOST_KEY_SHOWN = 320


class Mismatch(Exception):
    """A value does not fit its schema. Each level adds its step to the path on the way out."""

    def __init__(self, value: object, wanted: str, why: str = "") -> None:
        self.found = _JSON_TYPES.get(type(value)) or f"number {str(value)[:_MOST_SHOWN]}"
        self.wanted = wanted
        self.why = why
        self.path = ""

    def __str__(self) -> str:
        place = f"field {self.path.removeprefix('.')}" if self.path else "a value"
        text = f"cannot unmarshal {self.found} into {place} of type {self.wanted}"
        return f"{text}: {self.why}" if self.why else text


def path_step(step: str | int) -> str:
    """A key or an index as part of a path in a message. Only a nonsensical key is cut short."""
    return f"[{step}]" if isinstance(step, int) else f".{step[:_MOST_KEY_SHOWN]}"


def _exactly(wanted: type, name: str, value: Any) -> Any:
    if type(value) is not wanted:
        raise Mismatch(value, name)
    return value


def _integer(bound: int, name: str, value: Any) -> int:
    whole = type(value) is int or (type(value) is float and value.is_integer())
    if not whole or not -bound <= value < bound:
        raise Mismatch(value, name)
    return int(value)


def _float(value: Any) -> Any:
    if type(value) not in (int, float):
        raise Mismatch(value, "float64")
    return value


def _int_or_string(value: Any) -> int | str:
    return value if type(value) is str else _integer(2**31, "int32 or string", value)


def _bytes(value: Any) -> str:
    text = _exactly(str, "base64 string", value).replace("\n", "").replace("\r", "")
    try:
        return base64.b64encode(base64.b64decode(text, validate=True)).decode()
    except ValueError:
        stray = re.search(r"[^A-Za-z0-9+/]", text)
        why = f"illegal base64 data at input byte {stray.start() if stray else len(text) // 4 * 4}"
        raise Mismatch(value, "base64 string", why) from None


def _quantity(value: Any) -> str:
    if type(value) not in (str, int, float):
        raise Mismatch(value, "Quantity")
    if type(value) is float and value.is_integer() and abs(value) < 1e21:
        value = int(value)  # As Go spells it: Python's `1e+16` would choose the exponent's style.
    text = f"{value:.15f}" if type(value) is float and 1e-6 <= abs(value) < 1e-4 else str(value)
    try:
        return canonical(text)
    except ValueError as error:
        raise Mismatch(value, "Quantity", str(error)) from None


def _time(name: str, value: Any) -> str | None:
    try:
        return _in_utc(_exactly(str, name, value)[:_MOST_SHOWN], name)
    except (ValueError, OverflowError):
        example = "2006-01-02T15:04:05" + (".000000Z" if name == "MicroTime" else "Z")
        why = f'parsing time "{value[:_MOST_SHOWN]}": write it like {example}'
        raise Mismatch(value, name, why) from None


@lru_cache(maxsize=1024)
def _in_utc(text: str, name: str) -> str | None:
    if not _TIME.fullmatch(text):
        raise ValueError(text)
    if (moment := datetime.fromisoformat(text)) == _UNSET_TIME:
        return None
    return format_micro_time(moment) if name == "MicroTime" else format_time(moment)


CHECKS: dict[str, Callable[[Any], Any]] = {
    "string": partial(_exactly, str, "string"),
    "bool": partial(_exactly, bool, "bool"),
    "int32": partial(_integer, 2**31, "int32"),
    "int64": partial(_integer, 2**63, "int64"),
    "float": _float,
    "bytes": _bytes,
    "Time": partial(_time, "Time"),
    "MicroTime": partial(_time, "MicroTime"),
    "Quantity": _quantity,
    "IntOrString": _int_or_string,
    "any": lambda value: value,
}
