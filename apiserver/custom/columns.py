"""A definition's printer columns. A value that is missing or of another type is an empty cell."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

from wherry.api.jsonpath import BoundedPath
from wherry.api.objects import Json, Object
from wherry.api.times import age
from wherry.failure import Failure

from ..resource import NAME, Column
from . import formats
from .validation import fingerprint

MOST_STEPS, MOST_PATH_CHARACTERS = 5000, 1000  # For one cell.

_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}


def columns_of(declared: Sequence[Json]) -> list[Column[Any]]:
    return [NAME, *map(_column, declared or [_AGE])]


def _column(declared: Json) -> Column[Any]:
    path = declared["jsonPath"]
    described = f"Custom resource definition column (in JSONPath format): {path}"
    return Column(
        declared["name"],
        partial(_cell, path, declared["type"]),
        declared["type"],
        wide=declared.get("priority", 0) > 0,
        description=declared.get("description", described),
        format=declared.get("format", ""),
    )


def _cell(path: str, type_: str, thing: Object, now: datetime) -> str | float | bool | None:
    try:
        value = next(iter(_parsed(path).find(thing)), None)
    except Failure:
        return None
    match type_, value:
        case _, None:
            return None
        case ("string", str()) | ("boolean", bool()):
            return value
        case "string", _:
            return fingerprint(value).decode()
        case "integer" | "number", int() | float() if type(value) is not bool:
            return int(value) if type_ == "integer" else value
        case "date", str():
            return _age(value, now)
    return None


@lru_cache(maxsize=1024)
def _parsed(path: str) -> BoundedPath:
    if len(path) > MOST_PATH_CHARACTERS:
        raise Failure("the jsonpath is too long")
    return BoundedPath(path, MOST_STEPS)


def _age(text: str, now: datetime) -> str:
    try:
        return age(text, now) if not text or formats.fits("date-time", text) else "<invalid>"
    except (ValueError, OverflowError):
        return "<invalid>"
