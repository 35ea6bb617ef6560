"""The writes that watches are done with, kept a while longer for traces.

All resources share one budget, so memory stops growing as soon as that is spent, however many
kinds there are. Who holds most gives way: a quiet resource keeps its hour beside a busy one.
"""

import time
from collections import deque
from dataclasses import dataclass, field
from operator import attrgetter

from .entries import Event

MOST_BYTES, MOST_SECONDS = 4 << 20, 3600


@dataclass(slots=True, eq=False)
class Box:
    """One resource's."""

    events: deque[Event] = field(default_factory=deque)
    bytes: int = 0
    forgotten_up_to: int = 0  # A revision.


class Archive:
    def __init__(self) -> None:
        self._in_use: set[Box] = set()
        self._bytes = 0

    def keep(self, box: Box, event: Event) -> None:
        box.events.append(event)
        box.bytes += event.weight
        self._in_use.add(box)
        self._bytes += event.weight
        while self._bytes > MOST_BYTES:
            self._forget_oldest(max(self._in_use, key=attrgetter("bytes")))

    def forget_old(self, box: Box) -> None:
        while box.events and box.events[0].stamp.time < time.time() - MOST_SECONDS:
            self._forget_oldest(box)

    def _forget_oldest(self, box: Box) -> None:
        oldest = box.events.popleft()
        box.bytes -= oldest.weight
        box.forgotten_up_to = oldest.revision
        self._bytes -= oldest.weight
        if not box.events:
            self._in_use.remove(box)
