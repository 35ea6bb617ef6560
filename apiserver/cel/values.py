"""The values of a running expression: JSON's as they are, and a class for each other type."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from .errors import EvaluationError
from .meter import Meter
from .types import DURATION, TIMESTAMP


class Uint(int):
    cel_type = "uint"


@dataclass(frozen=True, order=True)
class Duration:
    cel_type: ClassVar[str] = DURATION.name
    nanos: int


@dataclass(frozen=True, order=True)
class Timestamp:
    cel_type: ClassVar[str] = TIMESTAMP.name
    nanos: int  # Since 1970.


@dataclass(frozen=True, eq=False)
class Maybe:
    cel_type: ClassVar[str] = "optional_type"
    value: Any
    present: bool = True


NOTHING = Maybe(None, present=False)


@dataclass(frozen=True)
class TypeName:
    cel_type: ClassVar[str] = "type"
    name: str


class Unordered(list[Any]):
    """A list that its schema calls a set or a map. `identify` tells which items are the same."""

    cel_type = "list"

    def __init__(self, items: Iterable[Any], identify: Callable[[Any], str]) -> None:
        super().__init__(items)
        self.identify = identify


@dataclass(frozen=True)
class Unreadable:
    """Stands for a text that lacks its schema's format. No function takes it."""

    cel_type: ClassVar[str] = "error"
    text: str


_NAMES = {
    type(None): "null_type",
    bool: "bool",
    int: "int",
    float: "double",
    str: "string",
    bytes: "bytes",
    list: "list",
    dict: "map",
}
_NUMBERS = (int, Uint, float)


def type_name(value: Any) -> str:
    return _NAMES.get(type(value)) or value.cel_type


def size_of(value: object) -> int:
    return len(value) if isinstance(value, str | list | dict | bytes) else 1


def no_overload() -> EvaluationError:
    return EvaluationError("no such overload")


def equal(meter: Meter, one: Any, other: Any) -> bool:
    """Unlike Python's, `true` is not `1`; and it is paid for, as parts may be shared many times."""
    if isinstance(one, str | bytes):
        meter.charge(0.1 + min(len(one), size_of(other)) / 100)
        return type(one) is type(other) and one == other
    meter.charge(0.1)
    if isinstance(one, list):
        if not isinstance(other, list) or len(one) != len(other):
            return False
        if isinstance(one, Unordered):
            identify = one.identify
            pay_for(meter, other)
            one, other = sorted(one, key=identify), sorted(other, key=identify)
        return all(equal(meter, a, b) for a, b in zip(one, other, strict=True))
    if isinstance(one, dict):
        if not isinstance(other, dict) or len(one) != len(other):
            return False
        return all(key in other and equal(meter, one[key], other[key]) for key in one)
    if isinstance(one, Maybe):
        is_alike = isinstance(other, Maybe) and one.present == other.present
        return is_alike and equal(meter, one.value, other.value)
    is_alike = type(one) is type(other) or (type(one) in _NUMBERS and type(other) in _NUMBERS)
    return is_alike and bool(one == other)


def pay_for(meter: Meter, value: Any) -> None:
    """Charge for a walk through all of it."""
    meter.charge(0.1 + size_of(value) / 100)
    if isinstance(value, Maybe):
        pay_for(meter, value.value)
    elif isinstance(value, dict):
        pay_for(meter, [*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            pay_for(meter, item)


def check_ordered(meter: Meter, items: list[Any]) -> list[Any]:
    """The items, if all can be compared with each other."""
    meter.charge(sum(map(size_of, items)) / 100)
    classes = set(map(type, items))
    is_plain = len(classes) == 1 and classes <= {bool, str, bytes, Duration, Timestamp}
    if not is_plain and not classes <= set(_NUMBERS):
        raise no_overload()
    return items
