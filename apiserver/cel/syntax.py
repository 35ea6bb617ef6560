"""An expression's text as a tree. Google's CEL library parses it, and we read what it made.

Only its parser serves us: its checker knows no objects but protobuf messages, and its evaluator
counts no cost and gives up after 10,000 iterations, which valid objects exceed.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from cel_expr_python import cel
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from .errors import CompileError
from .overloads import Overload
from .types import DYN, Type
from .values import Uint

# Loops stay calls, which are easier to run than what the library would expand them to.
_DIALECT = "{stdlib: {disable_macros: true}, extensions: [{name: optional}]}"
# For each loop and its number of arguments: how many of those name variables.
_LOOPS = {
    **{(name, 2): 1 for name in ("all", "exists", "exists_one", "map", "filter", "sortBy")},
    **{(name, 3): 2 for name in ("all", "exists", "exists_one", "existsOne")},
    **{(f"transform{to}", count): 2 for to in ("List", "Map", "MapEntry") for count in (3, 4)},
    ("map", 3): 1,
}


@dataclass
class Node:
    at: int  # Its offset in the text.
    type: Type = field(default=DYN, kw_only=True)  # The checker sets this.


@dataclass
class Literal(Node):
    value: Any


@dataclass
class Name(Node):
    name: str


@dataclass
class Select(Node):
    operand: Node
    field: str  # The checker takes the escapes out.
    mode: str = "get"  # Or `has` for `has(a.b)`, or `optional` for `a.?b`.


@dataclass
class Call(Node):
    function: str  # An operator has a name such as `_+_`.
    args: list[Node]
    is_method: bool = False  # Then the first argument is the receiver.
    overloads: Sequence[Overload] = ()  # Those that the checker found to fit.


@dataclass
class ListOf(Node):
    items: list[tuple[Node, bool]]  # With whether it is optional, as in `[?a]`.


@dataclass
class MapOf(Node):
    entries: list[tuple[Node, Node, bool]]


@dataclass
class Loop(Node):
    macro: str
    over: Node
    names: list[str]
    only_if: Node | None
    body: Node


@dataclass
class Bind(Node):
    """Gives a value a name within `body`. `optMap` expands to this."""

    name: str
    value: Node
    body: Node


class Fault(Exception):
    """What is wrong at one place of the text."""

    def __init__(self, node: Node, problem: str) -> None:
        self.at, self.problem = node.at, problem

    def shown_in(self, text: str) -> str:
        row, column = text.count("\n", 0, self.at), self.at - text.rfind("\n", 0, self.at) - 1
        line = text.split("\n")[row]
        return (
            f"ERROR: <input>:{row + 1}:{column + 1}: {self.problem}\n | {line}\n | {'.' * column}^"
        )


def parse(text: str) -> Node:
    try:
        packed = _parser().compile(text, disable_check=True).serialize()
    except RuntimeError as error:
        raise CompileError(re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", str(error))) from None
    parsed = _fields(_fields(packed)[2][0])  # A `cel.expr.ParsedExpr` within an `Any`.
    places = map(_fields, _fields(parsed[3][0])[4])
    return _Reader({_one(each, 1, 0): _one(each, 2, 0) for each in places}).node(parsed[2][0])


@cache
def _parser() -> cel.Env:
    return cel.NewEnv(config=cel.NewEnvConfigFromYaml(_DIALECT))


_Fields = dict[int, list[Any]]


def _fields(message: bytes) -> _Fields:
    """By number, as CEL's `syntax.proto` has them: the library ships no classes for it."""
    found: _Fields = defaultdict(list)
    for each in UnknownFieldSet(Empty.FromString(message)):  # type: ignore[attr-defined]
        found[each.field_number].append(each.data)
    return found


def _one(fields: _Fields, number: int, default: Any = b"") -> Any:
    return fields[number][0] if fields[number] else default


@dataclass
class _Reader:
    offsets: dict[int, int]

    def node(self, message: bytes) -> Node:
        fields = _fields(message)
        at = self.offsets.get(_one(fields, 2, 0), 0)
        at = at if at < 2**31 else 0  # What a macro made has the offset -1.
        kind = max(fields)
        parts = _fields(fields[kind][0])
        match kind:
            case 3:
                return Literal(at, _constant(parts))
            case 4:
                return Name(at, _one(parts, 1).decode().removeprefix("."))
            case 5:
                return Select(at, self.node(_one(parts, 1)), _one(parts, 2).decode())
            case 6:
                args = [self.node(each) for each in parts[1] + parts[3]]
                return _expanded(Call(at, _one(parts, 2).decode(), args, bool(parts[1])))
            case 7:
                optional = _packed_numbers(_one(parts, 2))
                return ListOf(at, [(self.node(e), n in optional) for n, e in enumerate(parts[1])])
            case 8 if not parts[1]:
                entries = [_fields(each) for each in parts[2]]
                return MapOf(
                    at, [(self.node(e[3][0]), self.node(e[4][0]), bool(e[5])) for e in entries]
                )
            case 9:
                value, body = self.node(_one(parts, 4)), self.node(_one(parts, 7))
                return Bind(at, _one(parts, 3).decode(), value, body)
        name = _one(parts, 1).decode()
        raise Fault(Node(at), f"undeclared reference to '{name}' (in container '')")


def _constant(parts: _Fields) -> Any:
    ((kind, (data,)),) = parts.items()
    match kind:
        case 1:
            return None
        case 2:
            return bool(data)
        case 3:
            return data - 2**64 if data >= 2**63 else data
        case 4:
            return Uint(data)
        case 5:
            return struct.unpack("<d", struct.pack("<Q", data))[0]
        case 6:
            return data.decode(errors="replace")
    return data


def _packed_numbers(data: bytes) -> set[int]:
    varints = re.findall(rb"[\x80-\xff]*[\x00-\x7f]", data)
    return {sum((byte & 0x7F) << 7 * n for n, byte in enumerate(each)) for each in varints}


def _expanded(call: Call) -> Node:
    """What a call is that only looks like one."""
    match call:
        case Call(function="_?._", args=[operand, Literal(value=name)]):
            return Select(call.at, operand, name, "optional")
        case Call(function="has", is_method=False, args=[argument]):
            if not isinstance(argument, Select) or argument.mode != "get":
                raise Fault(argument, "invalid argument to has() macro")
            return Select(call.at, argument.operand, argument.field, "has")
        case Call(is_method=True, args=[over, *args]) if (call.function, len(args)) in _LOOPS:
            count = _LOOPS[call.function, len(args)]
            names: list[str] = []
            for each in args[:count]:
                if not isinstance(each, Name):
                    raise Fault(each, "argument must be a simple name")
                if each.name in names:
                    raise Fault(each, f"duplicate variable name: {each.name}")
                names.append(each.name)
            only_if = args[count] if len(args) == count + 2 else None
            macro = call.function.replace("existsOne", "exists_one")
            return Loop(call.at, macro, over, names, only_if, args[-1])
    return call
