"""The most that a rule can cost, from the sizes that its schema allows.

The arithmetic is upstream's, so that the same definitions pass. That includes two guesses that
are too low and that real definitions rely on: a map's keys are empty, and no part of a computed
value is larger than `self`. The meter catches what this lets through.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from .overloads import scan
from .syntax import Bind, Call, ListOf, Literal, Loop, MapOf, Name, Node, Select
from .types import Type
from .values import size_of

UNKNOWN = float(2**64 - 1)
_SIZED = ("string", "bytes", "list", "map", "dyn", "optional_type")
# What a loop costs besides its parts: once, and in each turn.
_OVERHEAD = {"all": (1, 3), "exists": (1, 4), "exists_one": (2, 2), "filter": (11, 13)}
_OVERHEAD_OF_BUILDING = (11, 12)


@dataclass(frozen=True)
class _Bound:
    cost: float
    size: float
    shape: Type | None = None  # Its type in the schema, if it is a part of the object.
    item: "_Bound | None" = None  # Of a computed list, if anything is known.


def most_cost(tree: Node, self_type: Type) -> float:
    root = _of(self_type)
    return _Estimator(root).bound(tree, {"self": root, "oldSelf": root}).cost


def _of(shape: Type) -> _Bound:
    return _Bound(0, shape.most, shape, _of(shape.params[-1]) if shape.params else None)


def _unknown(node: Node) -> _Bound:
    return _Bound(0, UNKNOWN if node.type.name in _SIZED else 1)


@dataclass
class _Estimator:
    root: _Bound

    def bound(self, node: Node, names: Mapping[str, _Bound]) -> _Bound:
        match node:
            case Literal():
                return _Bound(0, size_of(node.value))
            case Name():
                return replace(names.get(node.name) or _unknown(node), cost=1)
            case Select():
                return self._select(node, self.bound(node.operand, names))
            case Call():
                return self._call(node, [self.bound(each, names) for each in node.args])
            case ListOf():
                items = [self.bound(item, names) for item, _ in node.items]
                return _Bound(10 + _total(items), len(items), item=_largest(items))
            case MapOf():
                keys = [self.bound(key, names) for key, _, _ in node.entries]
                items = [self.bound(value, names) for _, value, _ in node.entries]
                return _Bound(30 + _total(keys + items), len(items), item=_largest(items))
            case Loop():
                return self._loop(node, names)
        assert isinstance(node, Bind)
        value = self.bound(node.value, names)
        body = self.bound(node.body, {**names, node.name: value})
        return replace(body, cost=10 + value.cost + body.cost)

    def _select(self, node: Select, operand: _Bound) -> _Bound:
        if node.mode == "has":
            return _Bound(operand.cost, 1)
        fields = (operand.shape.fields if operand.shape else None) or {}
        found = next((_of(each) for key, each in fields.values() if key == node.field), None)
        is_free = node.mode == "get" and node.operand.type.name in ("dyn", "optional_type")
        found = replace(found or operand.item or _unknown(node), cost=operand.cost + (not is_free))
        is_computed = isinstance(node.operand, Call) and node.operand.function != "_[_]"
        if is_computed or node.operand.type.name == "optional_type":
            return replace(found, size=min(found.size, self.root.size))
        return found

    def _call(self, node: Call, args: list[_Bound]) -> _Bound:
        spent, sizes = _total(args), [each.size for each in args]
        item_size = self._item(args[0]).size if args else 0
        match node.function:
            case "_&&_" | "_||_":
                return _Bound(spent, 1)
            case "_?_:_":
                cost = args[0].cost + max(args[1].cost, args[2].cost)
                return replace(_largest(args[1:]), cost=cost)
            case "_[_]" | "_[?_]" | "first" | "last":
                return replace(args[0].item or _unknown(node), cost=spent + 1)
            case "dyn" | "value" | "optional.of" | "optional.ofNonZeroValue" | "or" | "orValue":
                return replace(_largest(args), cost=spent + 1)
            case "optional.none":
                return _Bound(1, 0)
            case "join":
                size = sizes[0] * item_size + max(sizes[0] - 1, 0) * sum(sizes[1:])
                return _Bound(spent + scan(size), min(size, UNKNOWN))
            case "split" if isinstance(limit := node.args[-1], Literal) and len(args) == 3:
                return _Bound(spent + scan(2 * sizes[0]), limit.value % UNKNOWN)
            case "replace":
                return _Bound(spent + scan(2 * sizes[0]), _replaced_size(node, *sizes[:3]))
            case "isSorted" | "min" | "max" | "indexOf" | "lastIndexOf" if _holds_texts(node):
                return _Bound(spent + sizes[0] * (1 + scan(item_size)), item_size)
        cost = max(math.ceil(each.cost(*sizes)) if each.cost else 1 for each in node.overloads)
        known = [each.size(*sizes) for each in node.overloads if each.size]
        size = min(max(known), UNKNOWN) if known else _unknown(node).size
        items = [each.item for each in args if each.item and node.type.name == "list"]
        return _Bound(spent + cost, size, item=_largest(items) if items else None)

    def _item(self, things: _Bound) -> _Bound:
        return things.item or _Bound(0, self.root.size)

    def _loop(self, node: Loop, names: Mapping[str, _Bound]) -> _Bound:
        over = self.bound(node.over, names)
        key, value = _Bound(0, 0), self._item(over)
        if not over.shape:
            value = replace(value, size=min(value.size, self.root.size))
        item = key if node.over.type.name == "map" else value
        bounds = [key, value] if len(node.names) == 2 else [item]
        names = {**names, **dict(zip(node.names, bounds, strict=True))}
        body = self.bound(node.body, names)
        once, each = _OVERHEAD.get(node.macro, _OVERHEAD_OF_BUILDING)
        turn = each + body.cost + (self.bound(node.only_if, names).cost if node.only_if else 0)
        cost = min(over.cost + once + over.size * turn, UNKNOWN)
        if node.type.name == "bool":
            return _Bound(cost, 1)
        return _Bound(cost, over.size, item=item if node.macro in ("filter", "sortBy") else body)


def _total(bounds: list[_Bound]) -> float:
    return sum(each.cost for each in bounds)


def _largest(bounds: list[_Bound]) -> _Bound:
    return max(bounds, key=lambda each: each.size, default=_Bound(0, 0))


def _holds_texts(call: Call) -> bool:
    receiver = call.args[0].type
    return receiver.name == "list" and receiver.params[0].name in ("string", "bytes")


def _replaced_size(call: Call, text: float, old: float, new: float) -> float:
    shortest = old if isinstance(call.args[1], Literal) else 0
    if not shortest:  # The empty text is found between all characters.
        return min(text + (text + 1) * new, UNKNOWN)
    return text if new <= shortest else min(math.ceil(text / shortest) * new, UNKNOWN)
