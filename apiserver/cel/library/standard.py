"""The language's own operators and conversions, and optional values."""

import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from itertools import product
from typing import Any

from ..errors import EvaluationError
from ..meter import Meter
from ..overloads import function, same, scan
from ..values import (
    NOTHING,
    Duration,
    Maybe,
    TypeName,
    Uint,
    Unordered,
    equal,
    no_overload,
    pay_for,
    type_name,
)

NUMBERS = ("int", "uint", "double")
ORDERED = (*NUMBERS, "bool", "string", "bytes", "duration", "timestamp")
_TRUTHS = dict.fromkeys(["1", "t", "T", "true", "TRUE", "True"], True)
_TRUTHS |= dict.fromkeys(["0", "f", "F", "false", "FALSE", "False"], False)


def int64(number: int) -> int:
    if not -(2**63) <= number < 2**63:
        raise ValueError("integer overflow")
    return int(number)


def uint64(number: int) -> Uint:
    if not 0 <= number < 2**64:
        raise ValueError("unsigned integer overflow")
    return Uint(number)


def quotient(a: int, b: int) -> int:
    """Rounded towards zero, where Python rounds down."""
    if b == 0:
        raise ValueError("division by zero")
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _remainder(a: int, b: int) -> int:
    if b == 0:
        raise ValueError("modulus by zero")
    return a - b * quotient(a, b)


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def as_key(value: Any) -> Any:
    if not isinstance(value, str | int | float):
        raise EvaluationError(f"unsupported key type: {type_name(value)}")
    return value


def look_up(holder: Any, key: Any, is_optional: bool) -> Any:
    """`holder[key]`, or `holder[?key]`."""
    if isinstance(holder, Maybe):
        return look_up(holder.value, key, True) if holder.present else NOTHING
    if isinstance(holder, list):
        if type_name(key) not in NUMBERS or key % 1 != 0:
            raise EvaluationError(f"unsupported index type '{type_name(key)}' in list")
        key = int(key)
        found, problem = 0 <= key < len(holder), "index out of bounds"
    else:
        found, problem = as_key(key) in (holder if isinstance(holder, dict) else ()), "no such key"
    if is_optional:
        return Maybe(holder[key]) if found else NOTHING
    if not found:
        raise EvaluationError(f"{problem}: {key}")
    return holder[key]


def contains(meter: Meter, items: list[Any], wanted: Any) -> bool:
    return any(equal(meter, wanted, each) for each in items)


def _concatenate(meter: Meter, one: list[Any], other: list[Any]) -> list[Any]:
    meter.charge((len(one) + len(other)) / 10)
    if not isinstance(one, Unordered):
        return one + other
    pay_for(meter, both := [*one, *other])
    return Unordered({one.identify(each): each for each in both}.values(), one.identify)


def double_text(number: float) -> str:
    """As Go's `%g` writes it."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "+Inf" if number > 0 else "-Inf"
    exact = Decimal(repr(number)).normalize()
    if -4 <= exact.adjusted() < 6 or not number:
        return f"{exact:f}"
    return f"{exact.scaleb(-exact.adjusted()):f}e{exact.adjusted():+03d}"


def _parser(to: str, shape: str, convert: Callable[[str], Any]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if len(text) < 1000 and re.fullmatch(shape, text):
                return convert(text)
        except (ValueError, KeyError):
            pass
        raise ValueError(f"type conversion error from 'string' to '{to}'")

    return parse


def _value(optional: Maybe) -> Any:
    if not optional.present:
        raise ValueError("optional.none() dereference")
    return optional.value


def _unwrap(items: list[Any]) -> list[Any]:
    if not all(isinstance(each, Maybe) for each in items):
        raise no_overload()
    return [each.value for each in items if each.present]


def _within(limit: Callable[[int], int], act: Callable[[int, int], int]) -> Callable[..., int]:
    return lambda a, b: limit(act(a, b))


def _lesser(one: float, other: float) -> float:
    return scan(min(one, other))


def _by_the_evaluator(*_: object) -> None:
    """It does not work out all the arguments first, so only the signature is needed here."""
    raise no_overload()


for _signature in (
    "_&&_(bool, bool) -> bool",
    "_||_(bool, bool) -> bool",
    "_?_:_(bool, A, A) -> A",
    "_[_](list[A], int) -> A",
    "_[_](map[K, V], K) -> V",
    "optional[A]:or(optional[A]) -> optional[A]",
    "optional[A]:orValue(A) -> A",
    "_[?_](list[A], int) -> optional[A]",
    "_[?_](map[K, V], K) -> optional[V]",
    *(f"{index}(optional[list[A]], int) -> optional[A]" for index in ("_[_]", "_[?_]")),
    *(f"{index}(optional[map[K, V]], K) -> optional[V]" for index in ("_[_]", "_[?_]")),
):
    function(_signature, _by_the_evaluator)

function("!_(bool) -> bool", operator.not_)
function("-_(int) -> int", lambda a: int64(-a))
function("-_(double) -> double", operator.neg)
function("_==_(A, A) -> bool", equal, _lesser, metered=True)
function("_!=_(A, A) -> bool", lambda *args: not equal(*args), _lesser, metered=True)
function("@in(A, list[A]) -> bool", lambda m, a, b: contains(m, b, a), lambda _, n: n, metered=True)
function("@in(K, map[K, V]) -> bool", lambda key, holder: as_key(key) in holder)

for _sign, _act in {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}.items():
    for _a, _b in [*product(NUMBERS, NUMBERS), *((each, each) for each in ORDERED[3:])]:
        _cost = _lesser if _a in ("string", "bytes") else None
        function(f"_{_sign}_({_a}, {_b}) -> bool", _act, _cost)

for _sign, _act in {"+": operator.add, "-": operator.sub, "*": operator.mul}.items():
    function(f"_{_sign}_(int, int) -> int", _within(int64, _act))
    function(f"_{_sign}_(uint, uint) -> uint", _within(uint64, _act))
    function(f"_{_sign}_(double, double) -> double", _act)
for _type, _limit in ("int", int64), ("uint", uint64):
    function(f"_/_({_type}, {_type}) -> {_type}", _within(_limit, quotient))
    function(f"_%_({_type}, {_type}) -> {_type}", _within(_limit, _remainder))
function("_/_(double, double) -> double", _divide)
for _type in "string", "bytes":
    function(
        f"_+_({_type}, {_type}) -> {_type}", operator.add, lambda a, b: scan(a + b), operator.add
    )
function("_+_(list[A], list[A]) -> list[A]", _concatenate, size=operator.add, metered=True)

for _type in "string", "bytes", "list[A]", "map[K, V]":
    function(f"size({_type}) -> int", len)
    function(f"{_type}:size() -> int", len)

for _type in "bool", "string", "bytes", "duration", "timestamp":
    function(f"{_type}({_type}) -> {_type}", lambda value: value, size=same)
for _number in NUMBERS:
    function(f"int({_number}) -> int", lambda number: int64(int(number)))
    function(f"uint({_number}) -> uint", lambda number: uint64(int(number)))
    function(f"double({_number}) -> double", float)
function("dyn(A) -> dyn", lambda value: value)
function("type(A) -> type", lambda value: TypeName(type_name(value)))
function("int(string) -> int", _parser("int", "[-+]?[0-9]+", lambda text: int64(int(text))))
function("uint(string) -> uint", _parser("uint", "[0-9]+", lambda text: uint64(int(text))))
function("double(string) -> double", _parser("double", "[-+.0-9a-zA-Z]+", float))
function("bool(string) -> bool", _parser("bool", ".+", _TRUTHS.__getitem__))
function("bytes(string) -> bytes", str.encode, scan, lambda size: 4 * size)
function("string(bytes) -> string", bytes.decode, scan, same)
function("string(int) -> string", str)
function("string(uint) -> string", str)
function("string(double) -> string", double_text)
function("string(bool) -> string", lambda truth: str(truth).lower())

function("optional.of(A) -> optional[A]", Maybe)
function("optional.none() -> optional[A]", lambda: NOTHING)
function(
    "optional.ofNonZeroValue(A) -> optional[A]",
    lambda value: Maybe(value) if value and value != Duration(0) else NOTHING,
)
function("optional[A]:hasValue() -> bool", lambda optional: optional.present)
function("optional[A]:value() -> A", _value)
function("optional.unwrap(list[optional[A]]) -> list[A]", _unwrap, scan, same)
function("list[optional[A]]:unwrapOpt() -> list[A]", _unwrap, scan, same)
