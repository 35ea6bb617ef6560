"""Checks of lists and texts with limits, which the newer kinds have throughout."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from wherry.api.objects import Object

from ...field_errors import FieldError, duplicate, invalid, required, too_long, too_many
from ..checks import (
    Check,
    Faults,
    Needed,
    all_of,
    between,
    each,
    fields,
    is_qualified_name,
    obeys,
    one_of,
    shaped,
)


def at_most(most: int, inner: Check) -> Check:
    """A list that is too long is not looked into."""

    def check(items: Sequence[object], at: str) -> Faults:
        return [too_many(at, len(items), most)] if len(items) > most else each(inner)(items, at)

    return check


def unique(key: str | Callable[[Any], Hashable] = "", shown_at: str = "") -> Check:
    """No two items are alike, or alike in one field, or in what a function says."""

    def check(items: Sequence[Any], at: str) -> Iterator[FieldError]:
        seen = set()
        for index, item in enumerate(items):
            value = key(item) if callable(key) else item.get(key, "") if key else item
            if value in seen:
                field = shown_at or (key if isinstance(key, str) else "")
                yield duplicate(f"{at}[{index}].{field}".rstrip("."), value)
            seen.add(value)

    return check


def no_longer_than(most_bytes: int) -> Check:
    return lambda text, at: [too_long(at, most_bytes)] if len(text.encode()) > most_bytes else ()


def unchanged(new: Object, old: Object | None, *names: str, at: str = "") -> Iterator[FieldError]:
    for name in names:
        if old is not None and new.get(name) != old.get(name):
            yield invalid(at + name, new.get(name), "field is immutable")


def _has_time(condition: Object, at: str) -> Faults:
    return () if condition.get("lastTransitionTime") else [required(f"{at}.lastTransitionTime")]


_reason = shaped(
    "[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?",
    "a condition reason must start with alphabetic character, optionally followed by a string of "
    "alphanumeric characters or '_,:', and must end with an alphanumeric character or '_'",
    *("my_name", "MY_NAME", "MyName", "ReasonA,ReasonB", "ReasonA:ReasonB"),
)
check_condition = all_of(
    fields(
        type=Needed(is_qualified_name),
        status=one_of("False", "True", "Unknown"),
        observedGeneration=between(0, 2**63, "must be greater than or equal to zero"),
        reason=Needed(all_of(obeys(_reason), no_longer_than(1024))),
        message=no_longer_than(32 * 1024),
    ),
    _has_time,
)
