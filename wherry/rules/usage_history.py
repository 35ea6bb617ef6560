"""What a workload's container has used, over all of its pods, in a summary of bounded size.

Samples are counted in buckets that grow by 5%, so a percentile is at most 5% too high. A sample's
weight halves each day. Peaks, throttling and OOM kills are kept by the day, for eight days.
CPU is in millicores, and memory in bytes.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

import msgspec

from wherry.api.objects import Json, Object

HALF_LIFE = timedelta(days=1)
DAYS_KEPT = 8
BUCKETS, GROWTH = 300, 1.05
_LEAST_WEIGHT = 0.001

_Count = Annotated[int, msgspec.Meta(ge=0)]
_Moment = Annotated[datetime, msgspec.Meta(tz=True)]
Weights = dict[
    Annotated[int, msgspec.Meta(ge=0, lt=BUCKETS)], Annotated[float, msgspec.Meta(gt=0, le=1e15)]
]


@dataclass(frozen=True)
class Buckets:
    first: int  # The top of the lowest one.

    def of(self, amount: float) -> int:
        steps = math.log(max(amount / self.first, 1), GROWTH)
        return min(math.ceil(steps), BUCKETS - 1)

    def percentile(self, weights: Weights, share: float) -> float:
        """The least amount that covers this share of the samples."""
        uncovered = sum(weights.values()) * share
        for bucket, weight in sorted(weights.items()):
            if (uncovered := uncovered - weight) <= 0:
                return self.first * GROWTH**bucket
        return 0


CPU, MEMORY = Buckets(1), Buckets(2**20)  # Up to 2,000 cores and 2 TiB.


class Day(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    cpu_peak: _Count = 0
    memory_peak: _Count = 0
    periods: _Count = 0  # Of the CPU limit, in which the container ran at all.
    throttled_periods: _Count = 0
    oom_kills: _Count = 0
    oom_bytes: _Count = 0  # The most that it had when it was killed.

    def __add__(self, other: "Day") -> "Day":
        return Day(
            max(self.cpu_peak, other.cpu_peak),
            max(self.memory_peak, other.memory_peak),
            self.periods + other.periods,
            self.throttled_periods + other.throttled_periods,
            self.oom_kills + other.oom_kills,
            max(self.oom_bytes, other.oom_bytes),
        )


class History(msgspec.Struct, frozen=True):
    """Histories add up: one sample is a history too. Weights are as of `last`."""

    first: _Moment
    last: _Moment
    samples: _Count = 0
    cpu: Weights = {}
    memory: Weights = {}
    days: dict[date, Day] = {}

    def __add__(self, other: "History") -> "History":
        older, newer = sorted((self, other), key=lambda each: each.last)
        fade = 0.5 ** ((newer.last - older.last) / HALF_LIFE)
        today = newer.last.astimezone(UTC).date()
        return History(
            min(self.first, other.first),
            newer.last,
            self.samples + other.samples,
            _added(older.cpu, fade, newer.cpu),
            _added(older.memory, fade, newer.memory),
            {
                day: self.days.get(day, Day()) + other.days.get(day, Day())
                for day in sorted({*self.days, *other.days})
                if 0 <= (today - day).days < DAYS_KEPT
            },
        )

    @property
    def totals(self) -> Day:
        return sum(self.days.values(), Day())

    def cpu_percentile(self, share: float) -> float:
        return min(CPU.percentile(self.cpu, share), self.totals.cpu_peak)

    def memory_percentile(self, share: float) -> float:
        return min(MEMORY.percentile(self.memory, share), self.totals.memory_peak)


def sample(at: datetime, cpu: float, memory: int, periods: int = 0, throttled: int = 0) -> History:
    day = {at.astimezone(UTC).date(): Day(math.ceil(cpu), memory, periods, throttled)}
    return History(at, at, 1, {CPU.of(cpu): 1}, {MEMORY.of(memory): 1}, day)


def oom_kills(at: datetime, count: int, memory: int) -> History:
    day = Day(oom_kills=count, oom_bytes=memory)
    return History(at, at, days={at.astimezone(UTC).date(): day})


def combined(parts: Iterable[Mapping[str, History]]) -> dict[str, History]:
    """By container. One that nobody has heard of for as long as days are kept is forgotten."""
    total: dict[str, History] = {}
    for part in parts:
        for name, history in part.items():
            total[name] = total[name] + history if name in total else history
    newest = max((each.last for each in total.values()), default=None)
    return {n: h for n, h in total.items() if newest and (newest - h.last).days < DAYS_KEPT}


def histories_in(stored: Object) -> dict[str, History]:
    """From a UsageHistory. Raises `msgspec.ValidationError`, but not for one that was admitted."""
    return msgspec.convert(stored.get("containers", {}), dict[str, History], str_keys=True)


def as_json(histories: Mapping[str, History]) -> Json:
    tree: Json = msgspec.to_builtins(histories, str_keys=True)
    return tree


def _added(old: Weights, fade: float, new: Weights) -> Weights:
    total = {b: faded for b, weight in old.items() if (faded := weight * fade) >= _LEAST_WEIGHT}
    for bucket, weight in new.items():
        total[bucket] = total.get(bucket, 0) + weight
    return total
