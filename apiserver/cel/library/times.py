"""Durations and timestamps, exact to the nanosecond."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

from ..overloads import function
from ..values import Duration, Timestamp
from .standard import double_text, int64, quotient

SECOND = 10**9
_UNITS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6, "s": SECOND}
_UNITS |= {"m": 60 * SECOND, "h": 3600 * SECOND}
_TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d+)?(Z|[-+]\d\d:\d\d)", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS_1_TO_9999 = range(-62135596800 * SECOND, 253402300800 * SECOND)
_MOST_CHARACTERS = 200


def parse_duration(text: str) -> Duration:
    terms = text[1:] if text.startswith(("+", "-")) else text
    if terms != "0" and (not 0 < len(terms) < _MOST_CHARACTERS or _TERM.sub("", terms)):
        raise ValueError("type conversion error from 'string' to 'google.protobuf.Duration'")
    nanos = sum(int(Decimal(number) * _UNITS[unit]) for number, unit in _TERM.findall(terms))
    return _duration(-nanos if text.startswith("-") else nanos)


def parse_timestamp(text: str) -> Timestamp:
    try:
        if len(text) < _MOST_CHARACTERS and (found := _MOMENT.fullmatch(text)):
            seconds = (datetime.fromisoformat(found[1] + found[3]) - _EPOCH) // timedelta(seconds=1)
            return _timestamp(seconds * SECOND + int(Decimal(found[2] or 0) * SECOND))
    except ValueError:
        pass
    raise ValueError("type conversion error from 'string' to 'google.protobuf.Timestamp'")


def duration_text(span: Duration) -> str:
    return f"{Decimal(double_text(span.nanos / SECOND)):f}s"


def timestamp_text(moment: Timestamp) -> str:
    fraction = f".{moment.nanos % SECOND:09d}".rstrip("0").rstrip(".")
    return f"{_local(moment, 'UTC').replace(microsecond=0, tzinfo=None).isoformat()}{fraction}Z"


def _duration(nanos: int) -> Duration:
    return Duration(int64(nanos))


def _timestamp(nanos: int) -> Timestamp:
    if nanos not in _YEARS_1_TO_9999:
        raise ValueError("timestamp overflow")
    return Timestamp(nanos)


def _local(moment: Timestamp, zone: str) -> datetime:
    return (_EPOCH + timedelta(microseconds=moment.nanos // 1000)).astimezone(_zone(zone))


def _zone(name: str) -> tzinfo:
    if offset := re.fullmatch(r"([-+]?)(\d\d?):(\d\d)", name):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-span if offset[1] == "-" else span)
    try:
        return UTC if name in ("", "UTC") else ZoneInfo(name[:_MOST_CHARACTERS])
    except (KeyError, ValueError, OSError, ImportError):
        raise ValueError(f"unknown time zone {name[:_MOST_CHARACTERS]}") from None


def _part_of_timestamp(name: str, read: Callable[[datetime], int]) -> None:
    function(f"timestamp:get{name}() -> int", lambda moment: read(_local(moment, "UTC")))
    function(f"timestamp:get{name}(string) -> int", lambda *args: read(_local(*args)))


def _duration_in(name: str, unit: str) -> None:
    function(f"duration:get{name}() -> int", lambda span: quotient(span.nanos, _UNITS[unit]))


function("duration(string) -> duration", parse_duration)
function("timestamp(string) -> timestamp", parse_timestamp)
function("timestamp(int) -> timestamp", lambda seconds: _timestamp(seconds * SECOND))
function("int(timestamp) -> int", lambda moment: moment.nanos // SECOND)
function("int(duration) -> int", lambda span: span.nanos)
function("string(duration) -> string", duration_text)
function("string(timestamp) -> string", timestamp_text)
function("_+_(duration, duration) -> duration", lambda a, b: _duration(a.nanos + b.nanos))
function("_+_(timestamp, duration) -> timestamp", lambda a, b: _timestamp(a.nanos + b.nanos))
function("_+_(duration, timestamp) -> timestamp", lambda a, b: _timestamp(a.nanos + b.nanos))
function("_-_(duration, duration) -> duration", lambda a, b: _duration(a.nanos - b.nanos))
function("_-_(timestamp, timestamp) -> duration", lambda a, b: _duration(a.nanos - b.nanos))
function("_-_(timestamp, duration) -> timestamp", lambda a, b: _timestamp(a.nanos - b.nanos))

_part_of_timestamp("FullYear", lambda local: local.year)
_part_of_timestamp("Month", lambda local: local.month - 1)
_part_of_timestamp("Date", lambda local: local.day)
_part_of_timestamp("DayOfMonth", lambda local: local.day - 1)
_part_of_timestamp("DayOfWeek", lambda local: local.isoweekday() % 7)
_part_of_timestamp("DayOfYear", lambda local: local.timetuple().tm_yday - 1)
_part_of_timestamp("Hours", lambda local: local.hour)
_part_of_timestamp("Minutes", lambda local: local.minute)
_part_of_timestamp("Seconds", lambda local: local.second)
_part_of_timestamp("Milliseconds", lambda local: local.microsecond // 1000)
_duration_in("Hours", "h")
_duration_in("Minutes", "m")
_duration_in("Seconds", "s")
_duration_in("Milliseconds", "ms")
