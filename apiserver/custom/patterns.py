"""A schema's regular expressions, on RE2: Go's dialect, and time that is linear in the text."""

from functools import lru_cache
from typing import Any


@lru_cache(maxsize=2048)
def compiled(pattern: str) -> Any:
    """Raises ValueError, with the reason."""
    import re2

    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        reason = error.args[0]
        text = reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
        raise ValueError(f"error parsing regexp: {text}") from None
