"""Back-off for a place, a node or an ordinal, whose pods keep ending.

A failed pod stays until its time is up, and is only then replaced: a kubelet that rejects every
pod would otherwise get hundreds a minute. It is kept in memory, so a restart allows one early try.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from wherry.api.objects import Key
from wherry.client.backoff import Backoff


class _Record(NamedTuple):
    failures: int
    not_before: datetime


class Setbacks:
    def __init__(self, backoff: Backoff) -> None:
        self._backoff = backoff
        self._records: dict[Key, dict[str, _Record]] = {}

    def waits(self, owner: Key, now: datetime) -> Mapping[str, datetime]:
        """The places where a failed pod must stay for now, and until when."""
        horizon = now - timedelta(seconds=self._backoff.most_seconds)
        known = self._records.pop(owner, {})
        if recent := {place: each for place, each in known.items() if each.not_before > horizon}:
            self._records[owner] = recent
        return {place: each.not_before for place, each in recent.items() if each.not_before > now}

    def note(self, owner: Key, places: Iterable[str], now: datetime) -> None:
        for place in places:
            records = self._records.setdefault(owner, {})
            failures = records[place].failures + 1 if place in records else 1
            delay = timedelta(seconds=self._backoff.delay(failures))
            records[place] = _Record(failures, now + delay)

    def forget(self, owner: Key) -> None:
        self._records.pop(owner, None)
