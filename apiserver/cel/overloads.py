"""The table of functions. One line of the library gives a signature, a meaning and a cost.

A cost is a function of the arguments' sizes. Given the largest sizes that a schema allows it is
the estimate, and given the real ones it is the charge.
"""

import ast
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from .types import SHORT_NAMES, Type

OfSizes = Callable[..., float]
_LONG_NAMES = {short: long for long, short in SHORT_NAMES.items()} | {"optional": "optional_type"}


@dataclass(frozen=True)
class Overload:
    params: tuple[Type, ...]
    result: Type
    run: Callable[..., Any]  # It may raise ValueError, whose text the user sees.
    cost: OfSizes | None = None  # Else 1.
    size: OfSizes | None = None  # The most that the result can have.
    metered: bool = False  # `run` gets the meter first, and charges for what sizes do not tell.


OVERLOADS: dict[tuple[str, bool], list[Overload]] = defaultdict(list)  # By name, and is_method.


def function(
    signature: str,
    run: Callable[..., Any],
    cost: OfSizes | None = None,
    size: OfSizes | None = None,
    metered: bool = False,
) -> None:
    """Such as `size(list[A]) -> int`. A method begins with its receiver: `string:trim() -> ...`."""
    head, _, rest = signature.partition("(")
    params, _, result = rest.partition(") -> ")
    receiver, name = ("", head) if head.startswith("_") else head.rpartition(":")[::2]
    types = _types(", ".join(filter(None, [receiver, params])))
    overload = Overload(types, _types(result)[0], run, cost, size, metered)
    OVERLOADS[name, bool(receiver)].append(overload)


def scan(size: float, *_: float) -> float:
    """The cost of reading a text once."""
    return math.ceil(size / 10)


def same(size: float, *_: float) -> float:
    return size


@cache
def _types(text: str) -> tuple[Type, ...]:
    return _read(ast.parse(f"({text},)", mode="eval").body) if text else ()


def _read(node: ast.expr) -> tuple[Type, ...]:
    if isinstance(node, ast.Tuple):
        return tuple(_read(each)[0] for each in node.elts)
    head, params = (
        (node.value, _read(node.slice)) if isinstance(node, ast.Subscript) else (node, ())
    )
    name = ast.unparse(head)
    return (Type(_LONG_NAMES.get(name, name), params),)
