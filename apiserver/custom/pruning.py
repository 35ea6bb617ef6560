"""Drops what the schema does not name, and fills in its defaults.

A value of the wrong type passes both steps: validation refuses it, with all the other faults.
"""

from typing import Any

from wherry.api.errors import BadRequest, TooLarge
from wherry.api.objects import Json, decode

from ..schema.conform import MAX_UNKNOWN, conform
from ..schema.model import named_schema
from ..schema.scalars import Mismatch, path_step
from .nodes import OBJECT_FIELDS, Node

MOST_DEFAULT_BYTES = 3 << 20  # A large default, in each item of a long list, would fill the memory.

Path = tuple["Path", str | int] | None  # Linked, so that going down a level copies nothing.

_NOTHING = Node({})
_ANYTHING = Node({"x-kubernetes-preserve-unknown-fields": True})


def pruned(root: Node, thing: Json, unknown: list[str]) -> Json:
    """A copy, but for the free-form parts of its metadata."""
    strays: list[Path] = []
    result: Json = _pruned(root, thing, None, strays)
    unknown.extend(sorted(map(spelt, strays[:MAX_UNKNOWN])))
    return result


def fill_defaults(node: Node, value: Any, room: int = MOST_DEFAULT_BYTES) -> int:
    """In place. Returns how many bytes of defaults there is still room for."""
    if type(value) is dict:
        for key, child in node.defaulted.items():
            if key in value or child.default:
                room = _fill_part(child, value, key, room)
        if (others := node.others) and (others.default or others.has_defaults):
            for key in value:
                room = _fill_part(others, value, key, room)
    elif type(value) is list and node.items:
        for index in range(len(value)):
            room = _fill_part(node.items, value, index, room)
    return room


def plain_number(value: Any) -> Any:
    """Go writes `2.0` as `2`, and its clients cannot read an integer in any other form."""
    is_whole = type(value) is float and value.is_integer() and abs(value) < 2**63
    return int(value) if is_whole else value


def spelt(path: Path) -> str:
    steps = []
    while path:
        path, step = path
        steps.append(path_step(step))
    return "".join(reversed(steps)).removeprefix(".")


def _fill_part(node: Node, holder: Any, key: str | int, room: int) -> int:
    is_missing = type(key) is str and key not in holder
    if node.default and (is_missing or (holder[key] is None and not node.nullable)):
        if (room := room - len(node.default) - len(str(key))) < 0:
            raise TooLarge(f"the schema's defaults would add more than {MOST_DEFAULT_BYTES} bytes")
        holder[key] = decode(node.default)
    return fill_defaults(node, holder[key], room) if node.has_defaults else room


def _pruned(node: Node, value: Any, path: Path, strays: list[Path], keep: bool = False) -> Any:
    """With `keep`, as in the items of a list that preserves them, unknown fields stay."""
    keep = keep or node.preserves
    if type(value) is list:
        items = node.items or (_ANYTHING if keep else _NOTHING)
        return [_pruned(items, item, (path, at), strays, keep) for at, item in enumerate(value)]
    if type(value) is not dict:
        return plain_number(value)
    result = {}
    for key, item in value.items():
        if node.is_resource and key in OBJECT_FIELDS:
            if item is not None:
                result[key] = _object_field(key, item, path, strays)
        elif child := node.properties.get(key, node.others):
            if type(item) in (dict, list, float):
                result[key] = _pruned(child, item, (path, key), strays)
            elif item is not None or child.nullable or child.default:
                result[key] = item
        elif node.is_map:
            result[key] = _pruned(_NOTHING, item, (path, key), strays)
        elif keep:
            result[key] = _pruned(_ANYTHING, item, None, strays)
        else:
            strays.append((path, key))
    return result


def _object_field(key: str, value: Any, path: Path, strays: list[Path]) -> Any:
    """These have the types that they have in every object, whatever the schema says."""
    try:
        if key != "metadata":
            if type(value) is not str:
                raise BadRequest(str(Mismatch(value, "string")))
            return value
        unknown: list[str] = []
        metadata = conform(named_schema("meta.v1.ObjectMeta"), value, unknown)
    except BadRequest as error:
        raise BadRequest(f"{spelt((path, key))}: {error}") from None
    strays.extend(((path, key), each) for each in unknown)
    return metadata
