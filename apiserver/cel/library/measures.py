"""Quantities such as `500Mi`, and semantic versions: the two kinds of text that have an order."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

from wherry.api.quantity import parse_quantity

from ..overloads import function, scan
from .network import accepts

_NUMBER = "(0|[1-9][0-9]{0,18})"
_WORDS = r"[-0-9A-Za-z]+(?:\.[-0-9A-Za-z]+)*"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")
_MOST_CHARACTERS = 1000


@dataclass(frozen=True, order=True)
class Quantity:
    cel_type: ClassVar[str] = "kubernetes.Quantity"
    amount: Fraction


@dataclass(frozen=True, order=True)
class Semver:
    """Its fields are such that their order is that of versions."""

    cel_type: ClassVar[str] = "kubernetes.Semver"
    major: int
    minor: int
    patch: int
    is_release: bool
    pre_release: tuple[tuple[bool, int, str], ...]  # Numbers come before words.


def _quantity(text: str) -> Quantity:
    if len(text) > _MOST_CHARACTERS:
        raise ValueError("the quantity is too long")
    return Quantity(parse_quantity(text))


def _is_integer(quantity: Quantity) -> bool:
    return quantity.amount.denominator == 1 and abs(quantity.amount) < 2**63


def _as_integer(quantity: Quantity) -> int:
    if not _is_integer(quantity):
        raise ValueError("cannot convert value to integer")
    return int(quantity.amount)


def _amount(value: Quantity | int) -> Fraction:
    return value.amount if isinstance(value, Quantity) else Fraction(value)


def _semver(text: str, normalize: bool = False) -> Semver:
    found = len(text) < _MOST_CHARACTERS and _VERSION.fullmatch(
        _padded(text) if normalize else text
    )
    words = found[4].split(".") if found and found[4] else []
    if not found or any(re.fullmatch("0[0-9]+", word) for word in words):
        raise ValueError("No Major.Minor.Patch elements found")
    ranks = tuple((False, int(word), "") if word.isdigit() else (True, 0, word) for word in words)
    return Semver(int(found[1]), int(found[2]), int(found[3]), not words, ranks)


def _padded(text: str) -> str:
    """`v01.2` is `1.2.0`."""
    parts = [re.sub("^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    return ".".join([*parts, "0", "0"][:3])


def _compare(one: Any, other: Any) -> int:
    return int(one > other) - int(one < other)


_Q, _V = Quantity.cel_type, Semver.cel_type
function(f"quantity(string) -> {_Q}", _quantity, scan)
function("isQuantity(string) -> bool", accepts(_quantity), scan)
function(f"sign({_Q}) -> int", lambda quantity: _compare(quantity.amount, 0))
function(f"{_Q}:sign() -> int", lambda quantity: _compare(quantity.amount, 0))
function(f"{_Q}:isInteger() -> bool", _is_integer)
function(f"{_Q}:asInteger() -> int", _as_integer)
function(f"{_Q}:asApproximateFloat() -> double", lambda quantity: float(quantity.amount))
for _other in _Q, "int":
    function(f"{_Q}:add({_other}) -> {_Q}", lambda a, b: Quantity(a.amount + _amount(b)))
    function(f"{_Q}:sub({_other}) -> {_Q}", lambda a, b: Quantity(a.amount - _amount(b)))

for _params in "string", "string, bool":
    function(f"semver({_params}) -> {_V}", _semver, scan)
    function(f"isSemver({_params}) -> bool", accepts(_semver), scan)
function(f"{_V}:major() -> int", lambda version: version.major)
function(f"{_V}:minor() -> int", lambda version: version.minor)
function(f"{_V}:patch() -> int", lambda version: version.patch)

for _type in _Q, _V:
    function(f"{_type}:isLessThan({_type}) -> bool", lambda a, b: a < b)
    function(f"{_type}:isGreaterThan({_type}) -> bool", lambda a, b: a > b)
    function(f"{_type}:compareTo({_type}) -> int", _compare)
