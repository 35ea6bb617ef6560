"""Times and durations, as Kubernetes writes them."""

import re
from datetime import UTC, datetime, timedelta

_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)"


def now() -> datetime:
    """The wall clock. Shells call this; a pure function is handed the result."""
    return datetime.now(UTC)


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def format_micro_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text)


def parse_duration(text: str) -> float:
    """The seconds in one of Go's durations, such as `1m30s`."""
    if text != "0" and not re.fullmatch(f"[+-]?(?:{_DURATION_PART})+", text):
        raise ValueError(f"invalid duration {text!r}: write it like 30s, 5m or 1h30m")
    parts = re.findall(_DURATION_PART, text)
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    return -seconds if text.startswith("-") else seconds


def age(timestamp: str | None, now: datetime) -> str:
    return human_duration(now - parse_time(timestamp)) if timestamp else "<unknown>"


def human_duration(duration: timedelta) -> str:
    """Two or three significant figures, as in the AGE column: `95s`, `3m5s`, `47m`, `2d3h`."""
    seconds = int(duration.total_seconds())
    minutes, hours, days = seconds // 60, seconds // 3600, seconds // 86400

    def both(large: int, large_unit: str, small: int, small_unit: str) -> str:
        return f"{large}{large_unit}" + (f"{small}{small_unit}" if small else "")

    if seconds < -1:  # Up to a second in the future is the difference between two clocks.
        return "<invalid>"
    if seconds < 120:
        return f"{max(seconds, 0)}s"
    if hours < 3:
        return both(minutes, "m", seconds % 60 if minutes < 10 else 0, "s")
    if hours < 48:
        return both(hours, "h", minutes % 60 if hours < 8 else 0, "m")
    if days < 2 * 365:
        return both(days, "d", hours % 24 if days < 8 else 0, "h")
    return both(days // 365, "y", days % 365 if days < 8 * 365 else 0, "d")
