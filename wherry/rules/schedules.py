"""A CronJob's schedule, in Kubernetes' dialect of cron. The API server and the controller agree.

The dialects differ in what they accept and in what a star means, so the fields are read here and
`cronsim` is handed plain lists of numbers. As in Kubernetes, a time of day that a change of the
clocks skips does not come, and one that it repeats comes twice.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from wherry.api.times import parse_duration

_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_ZONE_PART = re.compile(r"(?!\.\.?$|-)[A-Za-z0-9._+-]{1,14}")
_LONGEST_SECONDS = 2**63 / 1e9  # Of a duration in Go.


class _Field(NamedTuple):
    least: int
    most: int
    names: tuple[str, ...] = ()


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELDS = (
    _Field(0, 59),
    _Field(0, 23),
    _Field(1, 31),
    _Field(1, 12, _MONTHS),
    _Field(0, 6, _WEEKDAYS),
)


@dataclass(frozen=True)
class Calendar:
    expression: str  # With a field for seconds, which turns off Debian's rules for summer time.
    zone: tzinfo

    def next_after(self, moment: datetime) -> datetime | None:
        """None if it never comes, as the 31st of February."""
        return self._nearest(moment, backwards=False)

    def latest(self, since: datetime, until: datetime) -> datetime | None:
        """The last time after `since`, up to and including `until`."""
        found = self._nearest(until.replace(microsecond=0) + timedelta(seconds=1), backwards=True)
        return found if found and since < found <= until else None

    def _nearest(self, moment: datetime, backwards: bool) -> datetime | None:
        from cronsim import CronSim, CronSimError

        try:
            return next(
                CronSim(self.expression, moment.astimezone(self.zone), backwards)
            ).astimezone(UTC)
        except (CronSimError, StopIteration, OverflowError):
            return None


@dataclass(frozen=True)
class Interval:
    """`@every 90m` counts from the last run."""

    period: timedelta

    def next_after(self, moment: datetime) -> datetime | None:
        return moment.replace(microsecond=0) + self.period

    def latest(self, since: datetime, until: datetime) -> datetime | None:
        periods = (until - since) // self.period
        return since + periods * self.period if periods > 0 else None


Schedule = Calendar | Interval


def parse_schedule(text: str, zone: tzinfo = UTC) -> Schedule:
    """Raises ValueError, in Kubernetes' wording."""
    if text.startswith("@every "):
        return _interval(text)
    if text.startswith("@") and text not in _SHORTHANDS:
        raise ValueError(f"unrecognized descriptor: {text}")
    words = _SHORTHANDS.get(text, text).split()
    if len(words) != len(_FIELDS):
        raise ValueError(f"expected exactly 5 fields, found {len(words)}: [{' '.join(words)}]")
    return Calendar(" ".join(["0", *map(_as_list, words, _FIELDS)]), zone)


def parse_zone(name: str | None) -> tzinfo:
    """Raises ValueError. Without a name it is UTC, wherever the controller runs."""
    if name is None:
        return UTC
    if name.lower() == "local":
        raise ValueError(
            "timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones"
        )
    try:
        if len(name) < 100 and all(map(_ZONE_PART.fullmatch, name.split("/"))):
            return ZoneInfo(name)
    except (KeyError, ValueError, OSError, ImportError):
        pass
    raise ValueError(f"unknown time zone {name}")


def _interval(text: str) -> Interval:
    try:
        seconds = parse_duration(text.removeprefix("@every "))
        if abs(seconds) > _LONGEST_SECONDS:
            raise ValueError("it is too long")
    except ValueError as error:
        raise ValueError(f"failed to parse duration {text}: {error}") from None
    return Interval(timedelta(seconds=max(int(seconds), 1)))


def _as_list(word: str, field: _Field) -> str:
    """A day must match both day fields if one is a star, else either. `*/2` is no star."""
    values: set[int] = set()
    star = False
    for term in filter(None, word.split(",")):
        found = _range(term, field)
        values.update(found)
        star |= term[0] in "*?" and found.step == 1
    return "*" if star else ",".join(map(str, sorted(values))) or "never"


def _range(term: str, field: _Field) -> range:
    span, *steps = term.split("/")
    ends = span.split("-")
    if ends[0] in ("*", "?"):
        first, last = field.least, field.most
    elif len(ends) > 2:
        raise ValueError(f"too many hyphens: {term}")
    else:
        first, last = _value(ends[0], field), _value(ends[-1], field)
        last = field.most if steps and len(ends) == 1 else last  # `5/10` is 5, 15, 25...
    if len(steps) > 1:
        raise ValueError(f"too many slashes: {term}")
    step = _number(steps[0]) if steps else 1
    if first < field.least:
        raise ValueError(f"beginning of range ({first}) below minimum ({field.least}): {term}")
    if last > field.most:
        raise ValueError(f"end of range ({last}) above maximum ({field.most}): {term}")
    if first > last:
        raise ValueError(f"beginning of range ({first}) beyond end of range ({last}): {term}")
    if step == 0:
        raise ValueError(f"step of range should be a positive number: {term}")
    return range(first, last + 1, step)


def _value(text: str, field: _Field) -> int:
    name = text.lower()
    return field.least + field.names.index(name) if name in field.names else _number(text)


def _number(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        why = f'strconv.Atoi: parsing "{text}": invalid syntax'
        raise ValueError(f"failed to parse int from {text}: {why}")
    if (number := int(text)) < 0:
        raise ValueError(f"negative number ({number}) not allowed: {text}")
    return number
