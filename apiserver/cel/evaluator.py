"""Turns a checked tree into nested closures, each of which charges the meter as it runs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .checker import dotted
from .errors import EvaluationError
from .library.standard import as_key, look_up
from .meter import Meter
from .overloads import Overload
from .syntax import Bind, Call, ListOf, Literal, Loop, MapOf, Name, Node, Select
from .types import VARIABLES
from .values import NOTHING, Maybe, TypeName, check_ordered, no_overload, size_of, type_name


@dataclass(slots=True)
class Frame:
    meter: Meter
    names: dict[str, Any]


Run = Callable[[Frame], Any]


def build(node: Node) -> Run:
    match node:
        case Literal(value=value):
            return lambda _: value
        case Name():
            return _name(node.name)
        case Select() if node.type.name == "type" and dotted(node).startswith("google.protobuf."):
            return _name(dotted(node))
        case Select():
            return _select(node)
        case Call(function="_&&_" | "_||_"):
            both, decisive = [build(each) for each in node.args], node.function == "_||_"
            return lambda frame: _decide(frame, both, decisive)
        case Call(function="_?_:_"):
            condition, then, otherwise = map(build, node.args)
            return lambda frame: then(frame) if _truth(condition(frame)) else otherwise(frame)
        case Call(function="or" | "orValue"):
            return _fallback(node)
        case Call():
            return _call(node)
        case ListOf():
            return _list(node)
        case MapOf():
            return _map(node)
        case Loop():
            return _loop(node)
    assert isinstance(node, Bind)
    name, bound, body = node.name, build(node.value), build(node.body)
    return lambda frame: body(Frame(frame.meter, {**frame.names, name: bound(frame)}))


def _name(name: str) -> Run:
    as_type = TypeName(name)  # The checker lets no other name pass that has no value.

    def run(frame: Frame) -> Any:
        frame.meter.spent += 1
        return frame.names.get(name, as_type)

    return run


def _select(node: Select) -> Run:
    operand, key, mode = build(node.operand), node.field, node.mode
    holder = node.operand.type
    holder = holder.params[0] if holder.name == "optional_type" else holder
    if holder.name.endswith(".Authorizer"):
        return lambda frame: operand(frame).request_resource()
    null_is_absent = holder.fields is not None and holder.name != VARIABLES

    def run(frame: Frame) -> Any:
        thing = operand(frame)
        frame.meter.spent += 1
        if is_optional := type(thing) is Maybe:
            thing = thing.value
        found = isinstance(thing, dict) and key in thing
        found = found and not (null_is_absent and thing[key] is None)
        if mode == "has":
            return found
        if is_optional or mode == "optional":
            return Maybe(thing[key]) if found else NOTHING
        if not found:
            raise EvaluationError(f"no such key: {key}")
        return thing[key]

    return run


def _truth(value: Any) -> bool:
    if type(value) is not bool:
        raise no_overload()
    return value


def _decide(frame: Frame, parts: Iterable[Run], decisive: bool) -> bool:
    """`||` if `decisive` is true, else `&&`. An error counts only if no other part decides."""
    failure = None
    for part in parts:
        try:
            if _truth(part(frame)) is decisive:
                return decisive
        except EvaluationError as error:
            failure = failure or error
    if failure:
        raise failure
    return not decisive


def _optional(value: Any) -> Maybe:
    if not isinstance(value, Maybe):
        raise no_overload()
    return value


def _fallback(node: Call) -> Run:
    (first, second), unwraps = map(build, node.args), node.function == "orValue"

    def run(frame: Frame) -> Any:
        if not (found := _optional(first(frame))).present:
            return second(frame)
        return found.value if unwraps else found

    return run


def _call(node: Call) -> Run:
    args = [build(each) for each in node.args]
    if node.function in ("_[_]", "_[?_]"):
        (holder, key), is_optional = args, node.function == "_[?_]"
        return lambda frame: look_up(holder(frame), key(frame), is_optional)
    chosen: dict[tuple[type, ...], Overload] = {}

    def run(frame: Frame) -> Any:
        values = [each(frame) for each in args]
        classes = tuple(map(type, values))
        if (overload := chosen.get(classes)) is None:
            overload = chosen[classes] = _choose(node.overloads, values)
        meter = frame.meter
        meter.charge(overload.cost(*map(size_of, values)) or 0.1 if overload.cost else 1)
        try:
            return overload.run(meter, *values) if overload.metered else overload.run(*values)
        except (ValueError, OverflowError) as error:
            raise EvaluationError(str(error)) from None
        except TypeError:  # Only the outside of a list was looked at, not its items.
            raise no_overload() from None

    return run


def _choose(overloads: Iterable[Overload], values: list[Any]) -> Overload:
    for overload in overloads:
        if all(
            len(wanted.name) == 1 or wanted.name in ("dyn", type_name(value))
            for wanted, value in zip(overload.params, values, strict=True)
        ):
            return overload
    raise no_overload()


def _list(node: ListOf) -> Run:
    items = [(build(item), is_optional) for item, is_optional in node.items]

    def run(frame: Frame) -> list[Any]:
        frame.meter.charge(10 + len(items) / 10)
        return [value for item, is_optional in items for value in _given(item(frame), is_optional)]

    return run


def _map(node: MapOf) -> Run:
    entries = [(build(key), build(value), optional) for key, value, optional in node.entries]

    def run(frame: Frame) -> dict[Any, Any]:
        frame.meter.charge(30 + len(entries) / 10)
        return {
            as_key(key(frame)): value
            for key, item, is_optional in entries
            for value in _given(item(frame), is_optional)
        }

    return run


def _given(value: Any, is_optional: bool) -> list[Any]:
    if not is_optional:
        return [value]
    return [value.value] if _optional(value).present else []


def _loop(node: Loop) -> Run:
    over, body, macro, names = build(node.over), build(node.body), node.macro, node.names
    only_if = build(node.only_if) if node.only_if else None

    def turns(inner: Frame, things: Any) -> Iterator[Any]:
        """Sets the variables for each turn, and yields the first of them."""
        if not isinstance(things, list | dict):
            raise no_overload()
        for each in things if len(names) == 1 or isinstance(things, dict) else range(len(things)):
            inner.meter.charge(3)
            inner.names[names[0]] = each
            if len(names) == 2:
                inner.names[names[1]] = things[each]
            if only_if is None or _truth(only_if(inner)):
                yield each

    def run(frame: Frame) -> Any:
        inner = Frame(frame.meter, dict(frame.names))
        firsts = turns(inner, over(frame))
        if macro in ("all", "exists"):
            return _decide(inner, (body for _ in firsts), macro == "exists")
        return _gather(frame.meter, macro, [(first, body(inner)) for first in firsts])

    return run


def _gather(meter: Meter, macro: str, turns: list[tuple[Any, Any]]) -> Any:
    """A loop's result, from the first variable and the body's value in each turn."""
    match macro:
        case "exists_one":
            return sum(_truth(result) for _, result in turns) == 1
        case "filter":
            return [item for item, result in turns if _truth(result)]
        case "sortBy":
            check_ordered(meter, [result for _, result in turns])
            return [item for item, _ in sorted(turns, key=lambda turn: turn[1])]
        case "transformMap":
            return dict(turns)
        case "transformMapEntry":
            merged: dict[Any, Any] = {}
            for _, entries in turns:
                if not isinstance(entries, dict):
                    raise no_overload()
                meter.charge(len(entries))
                if clash := [key for key in entries if key in merged]:
                    raise EvaluationError(f"insert failed: key {clash[0]} already exists")
                merged |= entries
            return merged
    return [result for _, result in turns]
