"""One watch's events that have not been sent yet.

It never skips an event and never makes the cache wait: if its client falls too far behind, it is
closed, and the client resumes from the last version that it saw.
"""

import asyncio

from .entries import Event, Query

MOST_WAITING_EVENTS = 10_000
MOST_WAITING_BYTES = 32 << 20

Notice = tuple[bytes, bytes]  # The event's type, and the object.


class Watcher:
    def __init__(self, query: Query, after: int) -> None:
        self.query = query
        self.closed = False
        self.wake = asyncio.Event()
        self._after = after
        self._waiting: list[Notice] = []
        self._waiting_bytes = 0
        self._latest: Event | None = None

    def offer(self, event: Event) -> None:
        if self.closed or event.revision <= self._after:
            return
        if notice := event.seen_through(self.query):
            event.audience += 1
            self._latest = event
            self._waiting.append(notice)
            self._waiting_bytes += len(notice[1])
            if len(self._waiting) > MOST_WAITING_EVENTS or self._waiting_bytes > MOST_WAITING_BYTES:
                self.close()
            self.wake.set()

    def take(self) -> list[Notice]:
        taken, self._waiting, self._waiting_bytes = self._waiting, [], 0
        self.wake.clear()
        return taken

    @property
    def audience(self) -> int:
        """How many watchers got the last event that this one got."""
        return self._latest.audience if self._latest else 0

    @property
    def is_over(self) -> bool:
        return self.closed and not self._waiting

    def finish(self) -> None:
        """Like `close`, but what is waiting is still sent: there may be nothing to resume."""
        self.closed = True
        self.wake.set()

    def close(self) -> None:
        self.take()
        self.closed = True
        self.wake.set()
