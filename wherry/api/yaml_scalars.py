"""What an unquoted YAML scalar means to kubectl, which is neither YAML 1.1 nor 1.2.

`on` and `n` are booleans, `0644` is octal and `1e3` is a number; `12:30` and dates are text.
"""

import math
import re
from typing import Any

_WORDS: dict[str, Any] = {
    **dict.fromkeys(["y", "Y", "yes", "Yes", "YES", "on", "On", "ON"], True),
    **dict.fromkeys(["n", "N", "no", "No", "NO", "off", "Off", "OFF"], False),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"], None),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], math.nan),
    **{sign + word: math.inf for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")},
}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<octal>0[0-7]+)|(?P<whole>0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]*)"
    r"|(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
)
_LONGEST_NUMBER = 400  # More digits than any float has, and few enough to convert at once.
# Text to us, but a date, a base-60 number or an operator to other parsers.
_MISREAD_ELSEWHERE = re.compile(
    r"[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+(?:\.[0-9_]*)?|<<|=|[-+]?0[xb]_+"
    r"|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[Tt ]+[0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2}[-+.:0-9Z ]*)?"
    r"|[-+]?(?:0x[0-9a-fA-F_]{16,}|0b[01_]{64,}|[0-9_]{300,}|[0-9_]*\.[0-9_]*[eE][-+][0-9]+)"
    r"|\.[0-9][0-9_]*"
)


def resolve(text: str) -> Any:
    """None, a boolean, a number (possibly not finite), or the text itself."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    digits = text if text[0] == "." else text.replace("_", "")
    if not (shape := _NUMBER.fullmatch(digits)):
        return text
    if shape.lastgroup:
        whole = int(digits, 8 if shape.lastgroup == "octal" else 0)
        if -(2**63) <= whole < 2**63:
            return whole
    try:
        return number(digits)
    except ValueError:
        return text


def number(text: str) -> int | float:
    """JSON has one kind of number, so `1.0` and `1e3` are whole. Raises ValueError."""
    if not math.isfinite(value := float(text)):
        raise ValueError(f"{text} is out of range")
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def spelling(value: bool | int | float | None) -> str:
    if value is None:
        return "null"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    return str(value).lower()


def needs_quotes(text: str) -> bool:
    """Whether any common parser would read it, unquoted, as something other than text."""
    return not isinstance(resolve(text), str) or bool(_MISREAD_ELSEWHERE.fullmatch(text))
