"""A schema's regular expressions, on RE2: Go's dialect, and time that is linear in the text."""

from functools import lru_cache

QUICK_SIZE = 1000  # In RE2's instructions.


class Pattern:
    def __init__(self, text: str) -> None:
        """Raises ValueError, with the reason."""
        import re2

        options = re2.Options()
        options.log_errors, options.never_capture = False, True
        try:
            self._full = re2.compile(text.encode(), options)
        except re2.error as error:
            reason = error.args[0]
            why = reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
            raise ValueError(f"error parsing regexp: {why}") from None
        self.size: int = self._full.programsize
        # A set of one says yes far sooner, since it makes no match object. Its no is not final.
        self._quick = re2.Set.SearchSet(options) if self.size < QUICK_SIZE else None
        if self._quick:
            self._quick.Add(text.encode())
            self._quick.Compile()

    def is_in(self, data: bytes) -> bool:
        return bool((self._quick and self._quick.Match(data)) or self._full.search(data))


compiled = lru_cache(maxsize=2048)(Pattern)
