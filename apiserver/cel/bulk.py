"""A limit on how much one schema or policy asks us to compile, which no meter watches."""

import re
from collections.abc import Iterable
from itertools import islice

from ..field_errors import FieldError, not_allowed

MOST_TOKENS = 50_000
_TOKEN = re.compile(r"\w+|\S")


def check_bulk(expressions: Iterable[str], path: str) -> list[FieldError]:
    tokens = _TOKEN.finditer(" ".join(expressions))
    if next(islice(tokens, MOST_TOKENS, None), None) is None:
        return []
    why = f"its expressions may have at most {MOST_TOKENS} words and signs in all"
    return [not_allowed(path, why)]
