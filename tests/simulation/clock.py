"""An event loop whose time jumps to the next timer, so that an hour of waiting costs nothing."""

import asyncio
import selectors
from datetime import UTC, datetime, timedelta

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)


class _Skipper(selectors.SelectSelector):
    seconds = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits, and no timer is set"
        self.seconds += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipper = _Skipper()
        super().__init__(self._skipper)

    def time(self):
        return self._skipper.seconds


def seconds():
    return asyncio.get_running_loop().time()


def now():
    """Rounded up, or a timer could ring a hair before the moment that it was set for."""
    return EPOCH + timedelta(seconds=seconds(), microseconds=1)
