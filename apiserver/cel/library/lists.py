"""Functions on lists, and on lists taken as sets."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any

from ..meter import Meter
from ..overloads import function, same
from ..values import NOTHING, Duration, Maybe, Uint, check_ordered, equal, no_overload
from .standard import ORDERED, contains, int64, uint64


def _sum(zero: Any, items: list[Any]) -> Any:
    classes = set(map(type, items))
    if not items:
        return zero
    if classes == {Duration}:
        return Duration(int64(sum(each.nanos for each in items)))
    if classes == {int} or classes == {Uint}:
        return (int64 if classes == {int} else uint64)(sum(items))
    if not classes <= {int, float}:
        raise no_overload()
    return sum(items)


def _extreme(pick: Callable[[list[Any]], Any], meter: Meter, items: list[Any]) -> Any:
    if not items:
        raise ValueError(f"{pick.__name__} called on empty list")
    return pick(check_ordered(meter, items))


def _is_sorted(meter: Meter, items: list[Any]) -> bool:
    return all(a <= b for a, b in pairwise(check_ordered(meter, items)))


def _sort(meter: Meter, items: list[Any]) -> list[Any]:
    return sorted(check_ordered(meter, items))


def _index(order: Callable[[range], Iterable[int]], meter: Meter, items: Any, wanted: Any) -> int:
    return next((n for n in order(range(len(items))) if equal(meter, items[n], wanted)), -1)


def _slice(items: list[Any], start: int, end: int) -> list[Any]:
    if start < 0 or end < 0:
        raise ValueError(f"cannot slice({start}, {end}), negative indexes not supported")
    if start > end:
        why = "start index must be less than or equal to end index"
        raise ValueError(f"cannot slice({start}, {end}), {why}")
    if end > len(items):
        raise ValueError(f"cannot slice({start}, {end}), list is length {len(items)}")
    return items[start:end]


def _flatten(meter: Meter, items: list[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise ValueError("level must be non-negative")
    meter.charge(1 + len(items))
    flat = []
    for each in items:
        flat += _flatten(meter, each, depth - 1) if depth and isinstance(each, list) else [each]
    return flat


def _distinct(meter: Meter, items: list[Any]) -> list[Any]:
    kept: list[Any] = []
    for each in items:
        if not contains(meter, kept, each):
            kept.append(each)
    return kept


def _range(meter: Meter, count: int) -> list[int]:
    meter.charge(max(count, 0))
    return list(range(count))


def _covers(meter: Meter, items: list[Any], wanted: list[Any]) -> bool:
    return all(contains(meter, items, each) for each in wanted)


def _intersects(meter: Meter, one: list[Any], other: list[Any]) -> bool:
    return bool(one) and any(contains(meter, one, each) for each in other)


def _equivalent(meter: Meter, one: list[Any], other: list[Any]) -> bool:
    return _covers(meter, one, other) and _covers(meter, other, one)


for _type, _zero in ("int", 0), ("uint", Uint(0)), ("double", 0.0), ("duration", Duration(0)):
    function(f"list[{_type}]:sum() -> {_type}", partial(_sum, _zero), same)
for _type in ORDERED:
    function(f"list[{_type}]:min() -> {_type}", partial(_extreme, min), same, metered=True)
    function(f"list[{_type}]:max() -> {_type}", partial(_extreme, max), same, metered=True)
    function(f"list[{_type}]:isSorted() -> bool", _is_sorted, same, metered=True)
    function(f"list[{_type}]:sort() -> list[{_type}]", _sort, same, same, metered=True)
function("list[A]:indexOf(A) -> int", partial(_index, iter), same, metered=True)
function("list[A]:lastIndexOf(A) -> int", partial(_index, reversed), same, metered=True)
function("list[A]:first() -> optional[A]", lambda items: Maybe(items[0]) if items else NOTHING)
function("list[A]:last() -> optional[A]", lambda items: Maybe(items[-1]) if items else NOTHING)
function("list[A]:slice(int, int) -> list[A]", _slice, same, same)
function("list[A]:reverse() -> list[A]", lambda items: items[::-1], same, same)
function("list[A]:distinct() -> list[A]", _distinct, same, same, metered=True)
function("list[list[A]]:flatten() -> list[A]", _flatten, same, same, metered=True)
function("list[dyn]:flatten(int) -> list[dyn]", _flatten, same, same, metered=True)
function("lists.range(int) -> list[int]", _range, size=same, metered=True)

_OF_TWO = "(list[A], list[A]) -> bool"
function("sets.contains" + _OF_TWO, _covers, lambda a, b: 1 + a * b, metered=True)
function("sets.intersects" + _OF_TWO, _intersects, lambda a, b: 1 + a * b, metered=True)
function("sets.equivalent" + _OF_TWO, _equivalent, lambda a, b: 1 + 2 * a * b, metered=True)
