"""A cache that callers cannot grow without limit."""

from collections import OrderedDict
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memo(OrderedDict[K, V]):
    """When it is full the oldest entry goes. A hit reorders nothing, so it costs one lookup."""

    def __init__(self, most_entries: int) -> None:
        super().__init__()
        self._most_entries = most_entries

    def keep(self, key: K, value: V) -> V:
        self[key] = value
        if len(self) > self._most_entries:
            self.popitem(last=False)
        return value
