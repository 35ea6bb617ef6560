"""Functions on texts. Those whose result can outgrow their input pay for it beforehand."""

import json
import re
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from ..meter import Meter
from ..overloads import function, same, scan
from ..values import Duration, Timestamp, TypeName, type_name
from .standard import NUMBERS, double_text
from .times import duration_text, timestamp_text

_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_UPPER = str.maketrans(ascii_lowercase, ascii_uppercase)
_ESCAPES = str.maketrans(
    {sign: "\\" + letter for sign, letter in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}
)
_CLAUSE = re.compile(r"%(?:\.([0-9]{1,3}))?(.?)", re.DOTALL)


def _inside(text: str, index: int) -> int:
    if not 0 <= index <= len(text):
        raise ValueError(f"index out of range: {index}")
    return index


def _substring(text: str, start: int, end: int | None = None) -> str:
    if end is not None and start > _inside(text, end):
        raise ValueError(f"invalid substring range. start: {start}, end: {end}")
    return text[_inside(text, start) : end]


def _index(text: str, part: str, start: int = 0) -> int:
    return text.find(part, _inside(text, min(start, len(text))))


def _last_index(text: str, part: str, start: int | None = None) -> int:
    """A search of the mirrored text, since `rfind` can take quadratic time."""
    if start is not None:
        text = text[: _inside(text, min(start, len(text))) + len(part)]
    found = text[::-1].find(part[::-1])
    return found if found < 0 else len(text) - found - len(part)


def _replace(meter: Meter, text: str, old: str, new: str, most: int = -1) -> str:
    count = text.count(old) if most < 0 else min(most, text.count(old))
    meter.charge(count * max(len(new) - len(old), 0) / 10)
    return text.replace(old, new, count)


def _split(text: str, separator: str, most: int = -1) -> list[str]:
    if most == 0:
        return []
    if separator:
        return text.split(separator, max(most - 1, -1))
    return [*text[: most - 1], text[most - 1 :]] if 0 < most < len(text) else list(text)


def _join(meter: Meter, parts: list[str], separator: str = "") -> str:
    meter.charge((sum(map(len, parts)) + len(parts) * (1 + len(separator))) / 10)
    return separator.join(parts)


def _format(meter: Meter, template: str, values: list[Any]) -> str:
    unused = enumerate(values)
    taken = 0

    def fill(clause: re.Match[str]) -> str:
        nonlocal taken
        if clause[0] == "%%":
            return "%"
        if (pair := next(unused, None)) is None:
            raise ValueError(f"index {taken} out of range")
        taken += 1
        text = _clause(meter, clause[2], int(clause[1] or 6), pair[1])
        meter.charge(1 + len(text) / 10)
        return text

    return _CLAUSE.sub(fill, template)


def _clause(meter: Meter, verb: str, precision: int, value: Any) -> str:
    kind = type_name(value)
    if verb == "s":
        return _shown(meter, value)
    if verb in ("f", "e") and kind in NUMBERS:
        return f"{value:.{precision}{verb}}"
    if (verb in ("d", "b", "o", "x", "X") and kind in ("int", "uint")) or verb + kind == "bbool":
        return format(int(value), verb)
    if verb in ("x", "X") and kind in ("string", "bytes"):
        digits: str = (value.encode() if kind == "string" else value).hex()
        return digits.upper() if verb == "X" else digits
    raise ValueError(f"error during formatting: clause %{verb} cannot be used on {kind}")


def _shown(meter: Meter, value: Any, nested: bool = False) -> str:
    """Within a list or map, a value is written as in an expression."""
    match value:
        case str():
            text = json.dumps(value, ensure_ascii=False) if nested else value
        case bytes():
            text = "b" * nested + _shown(meter, value.decode(errors="replace"), nested)
        case None | int():
            text = json.dumps(value)
        case float():
            text = f"{value:.6f}" if nested else double_text(value)
        case list():
            text = "[" + ", ".join(_shown(meter, each, True) for each in value) + "]"
        case dict():
            pairs = (f"{_shown(meter, k, True)}:{_shown(meter, value[k], True)}" for k in value)
            text = "{" + ", ".join(sorted(pairs)) + "}"
        case Duration():
            text = f'duration("{duration_text(value)}")' if nested else duration_text(value)
        case Timestamp():
            text = f'timestamp("{timestamp_text(value)}")' if nested else timestamp_text(value)
        case TypeName():
            text = value.name
        case _:
            raise ValueError(f"error during formatting: cannot format {type_name(value)}")
    meter.charge(0.5 + len(text) / 10)
    return text


def _scan_twice(size: float, *_: float) -> float:
    return scan(2 * size)


function("string:contains(string) -> bool", str.__contains__, lambda a, b: scan(a) * scan(b))
function("string:startsWith(string) -> bool", str.startswith, lambda _, part: scan(part))
function("string:endsWith(string) -> bool", str.endswith, lambda _, part: scan(part))
function("string:charAt(int) -> string", lambda text, at: text[_inside(text, at) : at + 1])
function("string:lowerAscii() -> string", lambda text: text.translate(_LOWER), scan, same)
function("string:upperAscii() -> string", lambda text: text.translate(_UPPER), scan, same)
function("string:trim() -> string", str.strip, scan, same)
function("string:format(list[dyn]) -> string", _format, scan, metered=True)
function("list[string]:join() -> string", _join, metered=True)
function("list[string]:join(string) -> string", _join, metered=True)
function(
    "strings.quote(string) -> string",
    lambda text: f'"{text.translate(_ESCAPES)}"',
    scan,
    lambda size: 2 * size + 2,
)
for _more in "", ", int":
    function(f"string:indexOf(string{_more}) -> int", _index, scan)
    function(f"string:lastIndexOf(string{_more}) -> int", _last_index, scan)
    function(f"string:substring(int{_more}) -> string", _substring, scan, same)
    function(f"string:split(string{_more}) -> list[string]", _split, _scan_twice, same)
    function(
        f"string:replace(string, string{_more}) -> string", _replace, _scan_twice, metered=True
    )
