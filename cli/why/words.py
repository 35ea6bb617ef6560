"""Small pieces of English."""

from collections.abc import Iterable
from datetime import timedelta
from difflib import get_close_matches

from wherry.api.objects import Object
from wherry.api.times import human_duration


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def share(part: int, whole: int, noun: str, state: str) -> str:
    """`1 of 3 pods is ready`."""
    return f"{part} of {count(whole, noun)} {'is' if 1 in (part, whole) else 'are'} {state}"


def listed(items: Iterable[object], most: int = 5, total: int = 0) -> str:
    """`a, b and 3 more`. `total` is how many there are, if not all are given."""
    words = [str(each) for each in items]
    shown = words[:most]
    if rest := max(total, len(words)) - len(shown):
        shown.append(f"{rest} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def span(seconds: float) -> str:
    return human_duration(timedelta(seconds=min(max(seconds, 0), 10**10)))


def said(condition: Object) -> str:
    """`Ready=False (Reason): message`, or nothing for an empty condition."""
    if not condition:
        return ""
    reason = f" ({condition['reason']})" if condition.get("reason") else ""
    message = f": {condition['message']}" if condition.get("message") else ""
    return f"{condition.get('type')}={condition.get('status')}{reason}{message}"


def nearest(wanted: str, names: Iterable[str]) -> str:
    """The name that `wanted` could be a slip for, if any."""
    return next(iter(get_close_matches(wanted, set(names) - {wanted}, n=1, cutoff=0.75)), "")
