"""Waiting for a condition, with a deadline, in place of sleeping and hoping."""

import time
from collections.abc import Callable
from typing import TypeVar

from wherry.api.errors import NotFound, Unavailable

T = TypeVar("T")
PAUSE_SECONDS = 0.05


def eventually(check: Callable[[], T | None], seconds: float = 30) -> T:
    """The first truthy result of `check`.

    A failed assertion, a missing object and a server that is away all count as "not yet".
    """
    deadline = time.monotonic() + seconds
    while True:
        cause = None
        try:
            if result := check():
                return result
            last = f"it returned {result!r}"
        except (AssertionError, NotFound, Unavailable) as error:
            cause, last = error, f"it raised {error!r}"
        if time.monotonic() > deadline:
            raise AssertionError(f"{_name(check)} did not hold in {seconds} s: {last}") from cause
        time.sleep(PAUSE_SECONDS)


def stays(check: Callable[[], object], seconds: float) -> None:
    """`check` is truthy now, and whenever we look for the next `seconds`."""
    began = time.monotonic()
    while result := check():
        if time.monotonic() > began + seconds:
            return
        time.sleep(PAUSE_SECONDS)
    raise AssertionError(
        f"{_name(check)} returned {result!r} after {time.monotonic() - began:.1f} s"
    )


def _name(check: object) -> str:
    return getattr(check, "__qualname__", "the condition")
