"""Gives each node of a tree its type, and each call the overloads that it may mean."""

from collections.abc import Mapping, Sequence

from .library import LITERAL_CHECKS
from .overloads import OVERLOADS
from .syntax import Bind, Call, Fault, ListOf, Literal, Loop, MapOf, Name, Node, Select
from .types import (
    BOOL,
    DURATION,
    DYN,
    ERROR,
    INT,
    NEVER_NULL,
    NULL,
    TIMESTAMP,
    Type,
    common,
    cut_off,
    filled_in,
    fits,
    is_open,
    list_of,
    map_of,
    optional_of,
)
from .values import type_name

Names = Mapping[str, Type]
TYPE_NAMES = (*NEVER_NULL, NULL.name, "optional_type", DURATION.name, TIMESTAMP.name)


class Checker:
    def __init__(self, names: Names) -> None:
        self.faults: list[Fault] = []
        self.used: set[str] = set()  # Those of `names` that the expression reads.
        self._globals = names
        self._mixing_allowed = False

    def check(self, node: Node, local: Names) -> Type:
        try:
            node.type = self._type_of(node, local)
        except Fault as fault:
            self.faults.append(fault)
            node.type = ERROR
        return node.type

    def _type_of(self, node: Node, local: Names) -> Type:
        match node:
            case Literal():
                return Type(type_name(node.value))
            case Name() if node.name in local:
                return local[node.name]
            case Name() if node.name in self._globals:
                self.used.add(node.name)
                return self._globals[node.name]
            case Name() | Select() if dotted(node) in TYPE_NAMES:
                return Type("type")
            case Name():
                raise _undeclared(node, node.name)
            case Select():
                return self._select(node, local)
            case Call():
                return self._call(node, local)
            case ListOf():
                return cut_off(list_of(self._alike(node.items, local)))
            case MapOf():
                key = self._alike([(key, False) for key, _, _ in node.entries], local)
                return cut_off(map_of(key, self._alike([e[1:] for e in node.entries], local)))
            case Loop():
                return cut_off(self._loop(node, local))
        assert isinstance(node, Bind)
        return self.check(node.body, {**local, node.name: self.check(node.value, local)})

    def _select(self, node: Select, local: Names) -> Type:
        operand = self.check(node.operand, local)
        if is_optional := operand.name == "optional_type":
            operand = operand.params[0]
        if operand.fields is not None:
            if node.field not in operand.fields:
                raise Fault(node, f"undefined field '{node.field}'")
            node.field, result = operand.fields[node.field]
        elif operand.name == "map":
            result = operand.params[1]
        elif is_open(operand):
            result = operand
        elif node.field == "requestResource" and operand.name.endswith(".Authorizer"):
            result = Type("kubernetes.authorization.ResourceCheck")
        else:
            raise Fault(node, f"type '{operand}' does not support field selection")
        if node.mode == "has":
            return BOOL
        return optional_of(result) if is_optional or node.mode == "optional" else result

    def _call(self, node: Call, local: Names) -> Type:
        qualified = f"{dotted(node.args[0])}.{node.function}" if node.is_method else ""
        if (qualified, False) in OVERLOADS:  # Such as `sets.contains`, which is no method.
            node.function, node.args, node.is_method = qualified, node.args[1:], False
        before = self._mixing_allowed
        self._mixing_allowed = before or node.function == "format"
        given = [self.check(each, local) for each in node.args]
        self._mixing_allowed = before
        if (node.function, node.is_method) not in OVERLOADS:
            raise _undeclared(node, node.function)
        fitting, results = [], []
        for overload in OVERLOADS[node.function, node.is_method]:
            letters: dict[str, Type] = {}
            if len(overload.params) == len(given) and all(
                fits(wanted, each, letters)
                for wanted, each in zip(overload.params, given, strict=True)
            ):
                fitting.append(overload)
                results.append(filled_in(overload.result, letters))
        if not fitting:
            raise _no_match(node, node.function, given, node.is_method)
        node.overloads = fitting
        _check_literal(node)
        return results[0] if all(each == results[0] for each in results) else DYN

    def _alike(self, items: Sequence[tuple[Node, bool]], local: Names) -> Type:
        """The one type of a literal's items. Only the arguments of `format` may be mixed."""
        found: Type | None = None
        for node, is_optional in items:
            each = self.check(node, local)
            if is_optional and not is_open(each):
                if each.name != "optional_type":
                    raise _unexpected(node, optional_of(each), each)
                each = each.params[0]
            both = common(found or each, each)
            if found and not both and not self._mixing_allowed:
                raise _unexpected(node, found, each)
            found = both or DYN
        return found or DYN

    def _loop(self, node: Loop, local: Names) -> Type:
        over = self.check(node.over, local)
        if over.name == "list":
            key, value = INT, over.params[0]
        elif over.name == "map":
            key, value = over.params
        elif is_open(over):
            key = value = over
        else:
            raise Fault(
                node.over,
                f"expression of type '{over}' cannot be range of a comprehension "
                "(must be list, map, or dynamic)",
            )
        item = value if over.name == "list" else key
        types = [key, value] if len(node.names) == 2 else [item]
        local = {**local, **dict(zip(node.names, types, strict=True))}
        if node.only_if:
            self._condition(node.only_if, local)
        if node.macro in ("all", "exists", "exists_one", "filter"):
            self._condition(node.body, local)
            return list_of(item) if node.macro == "filter" else BOOL
        body = self.check(node.body, local)
        if node.macro == "transformMapEntry":
            if body.name != "map" and not is_open(body):
                raise _unexpected(node.body, map_of(DYN, DYN), body)
            return body
        if node.macro == "transformMap":
            return map_of(key, body)
        return list_of(item if node.macro == "sortBy" else body)

    def _condition(self, node: Node, local: Names) -> None:
        if not common(BOOL, found := self.check(node, local)):
            raise _unexpected(node, BOOL, found)


def dotted(node: Node) -> str:
    """`a.b.c` as a text, if the node is no more than that."""
    if isinstance(node, Select) and node.mode == "get":
        return f"{dotted(node.operand)}.{node.field}"
    return node.name if isinstance(node, Name) else "?"


def _check_literal(call: Call) -> None:
    """A pattern, duration or time that is written out is refused now, not at each run."""
    last = call.args[-1] if call.args else None
    if call.function in LITERAL_CHECKS and isinstance(last, Literal) and type(last.value) is str:
        try:
            LITERAL_CHECKS[call.function](last.value)
        except ValueError:
            raise Fault(last, f"invalid {call.function} argument") from None


def _undeclared(node: Node, name: str) -> Fault:
    return Fault(node, f"undeclared reference to '{name}' (in container '')")


def _unexpected(node: Node, wanted: Type, found: Type) -> Fault:
    return Fault(node, f"expected type '{wanted}' but found '{found}'")


def _no_match(node: Node, name: str, given: Sequence[Type], is_method: bool) -> Fault:
    receiver = f"{given[0]}." if is_method else ""
    args = ", ".join(map(str, given[is_method:]))
    return Fault(node, f"found no matching overload for '{name}' applied to '{receiver}({args})'")
