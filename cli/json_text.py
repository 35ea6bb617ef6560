"""JSON spelt as Go spells it. The last-applied annotation must equal kubectl's to the byte, or
each command would find the other's work changed."""

import json
import re
from decimal import Decimal
from typing import Any

_ESCAPED = {ord(each): f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"}
_STRING_OR_EXPONENT = re.compile(r'"(?:[^"\\]+|\\.)*+"|([0-9.]+e[-+][0-9]+)')


def json_text(value: Any, indent: int | None = None) -> str:
    separators = (",", ": " if indent else ":")
    text = json.dumps(
        value, indent=indent, separators=separators, sort_keys=True, ensure_ascii=False
    )
    return _STRING_OR_EXPONENT.sub(_respelt, text).translate(_ESCAPED)


def plain_text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json_text(value)


def _respelt(found: re.Match[str]) -> str:
    """Go turns to an exponent later than Python does, and does not pad it."""
    if not found[1]:
        return found[0]
    return (
        f"{Decimal(found[1]):f}" if 1e-6 <= float(found[1]) < 1e21 else found[1].replace("-0", "-")
    )
