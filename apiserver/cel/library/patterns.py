"""Regular expressions, on RE2: a search takes time in proportion to text and pattern, no more."""

import math
from functools import lru_cache
from typing import Any

import re2

from ..errors import TooCostly
from ..meter import OVER_LIMIT, Meter
from ..overloads import function, same, scan

# A short pattern such as `(a|b){999}` is a long program, which the cost in units does not see.
MOST_STEPS = 100_000_000


@lru_cache(maxsize=256)
def compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        why = error.args[0].decode(errors="replace")
        raise ValueError(f"error parsing regexp: {why}") from None


def _affordable(meter: Meter, text: str, pattern: str) -> Any:
    expression = compiled(pattern)
    if len(text) * expression.programsize > MOST_STEPS:
        raise TooCostly(OVER_LIMIT)
    meter.look()
    return expression


def _matches(meter: Meter, text: str, pattern: str) -> bool:
    return _affordable(meter, text, pattern).search(text.encode()) is not None


def _find_all(meter: Meter, text: str, pattern: str, most: int = -1) -> list[str]:
    found: list[str] = []
    end = -1
    for match in _affordable(meter, text, pattern).finditer(text):
        if len(found) == most:
            break
        meter.look()  # Each search may read to the end of the text.
        if match.end() > end:  # Go finds no empty match right after another match.
            found.append(match.group())
        end = match.end()
    return found


def _find(meter: Meter, text: str, pattern: str) -> str:
    match = _affordable(meter, text, pattern).search(text)
    return match.group() if match else ""


def _cost(text: float, pattern: float, *_: float) -> float:
    return scan(text + 1) * math.ceil(pattern / 4)


function("matches(string, string) -> bool", _matches, _cost, metered=True)
function("string:matches(string) -> bool", _matches, _cost, metered=True)
function("string:find(string) -> string", _find, _cost, same, metered=True)
function("string:findAll(string) -> list[string]", _find_all, _cost, same, metered=True)
function("string:findAll(string, int) -> list[string]", _find_all, _cost, same, metered=True)
