"""Quantities such as `250m`, `1.5Gi` and `129e6`, in exact arithmetic.

Compare quantities by their values, never by their text: `1Gi` and `1024Mi` are equal.
"""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import Literal

Style = Literal["binary", "decimal", "exponent"]

_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SUFFIXES = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_SHAPE = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?([eE][+-]?[0-9]+|[A-Za-z]*)")
_NANO = 10**9
_MAX_BINARY = 2**63 - 1
_MAX_DIGITS = 100  # Bounds the work: `1e999999999` would take minutes to expand.
_TOO_MANY_NANOS = 10**_MAX_DIGITS * _NANO
_MALFORMED = (
    "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"
)


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Fraction:
    """The value, rounded away from zero to a billionth. Raises ValueError."""
    return Fraction(_parse(text)[0], _NANO)


@lru_cache(maxsize=1024)
def whole(text: str) -> int:
    """The value rounded up to whole units, such as bytes."""
    return math.ceil(parse_quantity(text))


@lru_cache(maxsize=1024)
def milli(text: str) -> int:
    """The value rounded up to thousandths, such as millicores."""
    return math.ceil(parse_quantity(text) * 1000)


@lru_cache(maxsize=4096)
def canonical(text: str) -> str:
    """The form in which the API returns it: `0.5` is `500m`, and `1.5Gi` is `1536Mi`."""
    nanos, style = _parse(text)
    return text.strip() if _stays_as_written(text.strip()) else _format(nanos, style)


def _stays_as_written(text: str) -> bool:
    """Kubernetes keeps the text of a small number that looks canonical at a glance: `1.125`."""
    _, integer, fraction, suffix = _SHAPE.findall(text)[0]
    digits = (integer.lstrip("0") or "0") + fraction
    if suffix and suffix in _BINARY:
        is_small = len(digits) + 3 * _BINARY.index(suffix) < 15
        return is_small and not fraction and int(digits) % 8 != 0
    scale = (_DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:])) - len(fraction)
    is_small = len(digits) <= 18 and scale >= -9
    return is_small and scale % 3 == 0 and digits[0] != "0" and not digits.endswith("000")


def format_quantity(value: Fraction | int, style: Style = "decimal") -> str:
    """With no fraction, and the largest suffix that loses nothing."""
    return _format(_nanos(value), style)


def _format(nanos: int, style: Style) -> str:
    if nanos == 0:
        return "0"
    if style == "binary" and nanos % _NANO == 0 and abs(nanos) >= 1024 * _NANO:
        number, power = nanos // _NANO, 0
        while number % 1024 == 0 and power < len(_BINARY) - 1:
            number, power = number // 1024, power + 1
        return f"{number}{_BINARY[power]}"
    number, exponent = nanos, -9
    while number % 1000 == 0 and (style == "exponent" or exponent + 3 in _SUFFIXES):
        number, exponent = number // 1000, exponent + 3
    if style == "exponent" and exponent:
        return f"{number}e{exponent}"
    return f"{number}{_SUFFIXES[exponent]}"


def _parse(text: str) -> tuple[int, Style]:
    """In billionths. Fractions would be too slow for a body that holds very many quantities."""
    shape = _SHAPE.fullmatch(text.strip()) if len(text) <= 2 * _MAX_DIGITS else None
    if not shape or not (shape[2] or shape[3]):
        raise ValueError(_MALFORMED)
    sign, integer, fraction, suffix = shape.groups("")
    digits, scale = int(integer + fraction), 9 - len(fraction)
    style: Style
    if suffix in _DECIMAL:
        scale, style = scale + _DECIMAL[suffix], "decimal"
    elif suffix in _BINARY:
        digits, style = digits * 1024 ** _BINARY.index(suffix), "binary"
    elif suffix[-1].isdigit():
        scale, style = scale + _bounded(int(suffix[1:])), "exponent"
    elif set(suffix) <= set("eEinumkKMGTP"):
        raise ValueError("unable to parse quantity's suffix")
    else:
        raise ValueError(_MALFORMED)
    nanos: int = digits * 10**scale if scale >= 0 else -(-digits // 10**-scale)
    if style == "binary":
        nanos = min(nanos, _MAX_BINARY * _NANO)
    if nanos >= _TOO_MANY_NANOS:
        raise ValueError(f"a quantity must be less than 1e{_MAX_DIGITS}")
    return -nanos if sign == "-" else nanos, style


def _bounded(exponent: int) -> int:
    """Beyond these bounds any digits give a value that is too large, or rounds to a billionth."""
    return max(-4 * _MAX_DIGITS, min(exponent, 4 * _MAX_DIGITS))


def _nanos(value: Fraction | int) -> int:
    return math.ceil(value * _NANO) if value > 0 else math.floor(value * _NANO)
