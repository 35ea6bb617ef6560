"""Sets of fields, kept as the `fieldsV1` trees that `managedFields` shows.

A step is `f:name` for a field, `k:{"name":"web"}` for a list's item with those keys, or `v:"x"` for
a value in a set. An empty node is a member. A node with children is one only if it has `.` too.
No function changes a set, so sets may share their parts.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from wherry.api.errors import BadRequest
from wherry.api.objects import decode

from .bodies import decode_json
from .model import Schema

FieldSet = dict[str, "FieldSet"]

SELF = "."
ABSENT: Any = object()  # Differs from null, which Go writes for some empty fields.

_ONLY_SELF: FieldSet = {SELF: {}}
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def union(left: FieldSet, right: FieldSet) -> FieldSet:
    result = {**left, **right}
    for step in left.keys() & right.keys():
        if left[step] != right[step]:
            result[step] = union(left[step] or _ONLY_SELF, right[step] or _ONLY_SELF)
    return result


def difference(left: FieldSet, right: FieldSet) -> FieldSet:
    result = left
    for step in left.keys() & right.keys():
        if result is left:
            result = dict(left)
        if left[step] == right[step]:
            del result[step]
        elif rest := difference(left[step] or _ONLY_SELF, right[step] or _ONLY_SELF):
            result[step] = {} if rest == _ONLY_SELF else rest
        else:
            del result[step]
    return result


def intersection(left: FieldSet, right: FieldSet) -> FieldSet:
    return difference(left, difference(left, right))


def is_member(node: FieldSet | None) -> bool:
    return node is not None and (not node or SELF in node)


def as_member(children: FieldSet) -> FieldSet:
    return {SELF: {}, **children} if children else {}


def paths(fields: FieldSet, above: str = "") -> Iterator[str]:
    """The members as people read them, such as `.spec.containers[name="web"].image`."""
    steps = [(above + spelt(step), fields[step]) for step in sorted(fields) if step != SELF]
    yield from (path for path, node in steps if is_member(node))
    for path, node in steps:
        yield from paths(node, path)


def spelt(step: str) -> str:
    form, text = step[0], step[2:]
    if form == "f":
        return f".{text}"
    if form == "k":
        return "[" + ",".join(f"{k}={_json(v)}" for k, v in decode(text).items()) + "]"
    return f"[={text}]" if form == "v" else f"[{text}]"


def item_step(schema: Schema, item: Any) -> str:
    """The step to an item of a list that is not atomic."""
    if not schema.keys or type(item) is not dict:
        return "v:" + _json(item)
    keys = {}
    for name in schema.keys:
        if name in item:
            keys[name] = item[name]
        elif (field := schema.item.fields.get(name)) and field.default is not None:
            keys[name] = field.default
    return "k:" + _json(keys)


def is_granular(schema: Schema, value: Any) -> bool:
    """Whether the value's parts can have different owners."""
    if schema.atomic:
        return False
    return type(value) is dict or (type(value) is list and schema.type == "list")


def parse(tree: Any) -> FieldSet:
    """A set that a client wrote, spelt as we spell it. Raises BadRequest if it is none."""
    if type(tree) is not dict:
        raise BadRequest("a set of fields must be an object")
    result = {}
    for step, node in tree.items():
        if step.startswith(("k:", "v:")):
            value = decode_json(step[2:].encode())
            if step[0] == "k" and type(value) is not dict:
                raise BadRequest("an item's keys must be an object")
            step = step[:2] + _json(value)
        elif step != SELF and not step.startswith(("f:", "i:")):
            raise BadRequest("unknown kind of step")
        children = {} if step == SELF else parse(node)
        result[step] = {} if children == _ONLY_SELF else children
    return result


def compare(schema: Schema, old: Any, new: Any) -> tuple[FieldSet, FieldSet]:
    """The fields below two objects or lists that were added or modified, and those removed."""
    changed: FieldSet = {}
    removed: FieldSet = {}
    is_list = schema.type == "list"
    before, after = (_by_step(schema, old), _by_step(schema, new)) if is_list else (old, new)
    for key, value in after.items():
        previous = before.get(key, ABSENT)
        if previous == value:
            continue
        step, child = (key, schema.item) if is_list else ("f:" + key, schema.child(key))
        if previous is ABSENT:
            changed[step] = _everything(child, value)
        elif _are_comparable(child, previous, value):
            empty = type(previous or value)()
            inner_changed, inner_removed = compare(child, previous or empty, value or empty)
            if inner_changed:
                changed[step] = inner_changed
            if inner_removed:
                removed[step] = inner_removed
        else:
            changed[step] = _everything(child, value)
            if is_granular(child, previous) and previous:
                removed[step] = _everything(child, previous)
    for key in before.keys() - after.keys():
        step, child = (key, schema.item) if is_list else ("f:" + key, schema.child(key))
        removed[step] = _everything(child, before[key])
    return changed, removed


def _are_comparable(schema: Schema, old: Any, new: Any) -> bool:
    alike = type(old) is type(new) or old is None or new is None
    return alike and bool(old or new) and is_granular(schema, old or new)


def _everything(schema: Schema, value: Any) -> FieldSet:
    """The node for a value and all that is in it."""
    if not value or not is_granular(schema, value):
        return {}
    node: FieldSet = {SELF: {}}
    if type(value) is list:
        for step, item in _by_step(schema, value).items():
            node[step] = _everything(schema.item, item)
    else:
        for key, item in value.items():
            node["f:" + key] = {} if type(item) is str else _everything(schema.child(key), item)
    return node


def _by_step(schema: Schema, items: Any) -> dict[str, Any]:
    """Items that share a key, as two variables of one name may, count as one atomic tuple."""
    groups: dict[str, list[Any]] = {}
    for item in items:
        groups.setdefault(item_step(schema, item), []).append(item)
    return {step: group[0] if len(group) == 1 else tuple(group) for step, group in groups.items()}


def _json(value: Any) -> str:
    return _encode_sorted(value).decode()
