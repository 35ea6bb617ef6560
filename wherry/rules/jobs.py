"""What the API server and the controllers must read alike in a Job."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from wherry.api.objects import Object, condition, dig, holds
from wherry.api.types import Job

OUR_MANAGER = "kubernetes.io/job-controller"


def ending(job: Job) -> Object:
    """The condition that says that it is over, Complete or Failed, or else an empty one."""
    return next((condition(job, each) for each in ("Complete", "Failed") if holds(job, each)), {})


def is_indexed(job: Job) -> bool:
    return bool(dig(job, "spec.completionMode") == "Indexed")


def is_managed_here(job: Job) -> bool:
    return job["spec"].get("managedBy", OUR_MANAGER) == OUR_MANAGER


@dataclass(frozen=True)
class Indexes:
    """A set of completion indexes, written `0-3,7`. A million in a row cost as little as one."""

    spans: tuple[tuple[int, int], ...] = ()  # First and last. In order, and never touching.

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError, naming the part at fault."""
        spans: list[tuple[int, int]] = []
        for part in text.split(",") if text else ():
            ends = part.split("-")
            if len(ends) > 2:
                why = "violates the requirement that an index interval can have at most two parts"
                raise ValueError(f"the fragment \"{part}\" {why} separated by '-'")
            for end in ends:
                if not re.fullmatch("[0-9]{1,18}", end):
                    raise ValueError(f'cannot convert string to integer for index: "{end}"')
            first, last = int(ends[0]), int(ends[-1])
            if len(ends) == 2 and first >= last:
                raise ValueError(f"non-increasing order, previous: {first}, current: {last}")
            if spans and first <= (previous := spans[-1][1]):
                raise ValueError(f"non-increasing order, previous: {previous}, current: {first}")
            spans.append((first, last))
        return cls._joined(spans)

    @classmethod
    def _joined(cls, spans: Iterable[tuple[int, int]]) -> Self:
        joined: list[tuple[int, int]] = []
        for first, last in sorted(spans):
            if joined and first <= joined[-1][1] + 1:
                joined[-1] = joined[-1][0], max(last, joined[-1][1])
            else:
                joined.append((first, last))
        return cls(tuple(joined))

    def plus(self, indexes: Iterable[int]) -> Self:
        return self._joined([*self.spans, *((index, index) for index in indexes)])

    def __or__(self, other: "Indexes") -> Self:
        return self._joined(self.spans + other.spans)

    def below(self, limit: int) -> Self:
        return self._joined((a, min(b, limit - 1)) for a, b in self.spans if a < limit)

    def lacking(self, limit: int) -> Iterator[int]:
        """Those below `limit` that are not in the set, in order."""
        start = 0
        for first, last in (*self.below(limit).spans, (limit, limit)):
            yield from range(start, first)
            start = last + 1

    def shared_with(self, other: "Indexes") -> int:
        return len(self) + len(other) - len(self | other)

    def __contains__(self, index: int) -> bool:
        place = bisect_right(self.spans, index, key=lambda span: span[0])
        return place > 0 and index <= self.spans[place - 1][1]

    def __len__(self) -> int:
        return sum(last - first + 1 for first, last in self.spans)

    def __str__(self) -> str:
        def written(first: int, last: int) -> str:
            return (
                str(first) if first == last else f"{first}{'-' if last > first + 1 else ','}{last}"
            )

        return ",".join(written(*span) for span in self.spans)
