"""The strategic merge patch: a merge patch in which the schema says which lists merge, and by what.

Keys that start with `$` are directives. `$patch` replaces or deletes what holds it, `$retainKeys`
clears an object's other keys, `$deleteFromPrimitiveList/x` takes values out of the list `x`, and
`$setElementOrder/x` orders it. Items are looked up by key, so long lists take linear time.
"""

from collections import deque
from collections.abc import Hashable, Iterable
from typing import Any

from wherry.api.errors import BadRequest, Invalid
from wherry.api.objects import Json, encode

from .model import Schema

MAX_REPEATS = 10  # Of one key in one list of a patch. Each merges into the same item again.

_PATCH = "$patch"
_RETAIN = "$retainKeys"
_DELETE_FROM = "$deleteFromPrimitiveList/"
_ORDER = "$setElementOrder/"


def strategic_merge(schema: Schema, target: Json, patch: Json) -> Json:
    """Uses up both `target` and `patch`."""
    if _PATCH in patch:
        directive = patch.pop(_PATCH)
        if directive not in ("replace", "delete"):
            raise _unknown_directive(directive)
        return patch if directive == "replace" else {}
    if _RETAIN in patch:
        target = _retained(target, patch)
    for directive in [key for key in patch if key.startswith(_ORDER)]:
        key = directive.removeprefix(_ORDER)
        _merge_in_order(schema.child(key), target, patch, key, patch.pop(directive, None))
    for key, change in patch.items():
        if key.startswith(_DELETE_FROM):
            _delete_values(target, key.removeprefix(_DELETE_FROM), change)
        else:
            _merge_field(schema.child(key), target, key, change)
    return target


def _merge_field(schema: Schema, target: Json, key: str, change: Any) -> None:
    current = target.get(key)
    if type(current) is dict and type(change) is dict:
        replaces = schema.strategy == "replace"
        target[key] = change if replaces else strategic_merge(schema, current, change)
    elif type(current) is list and type(change) is list:
        target[key] = _merge_list(schema, current, change)
    elif change is None or _is_directive(change):
        target.pop(key, None)
    else:
        target[key] = _as_new(change)


def _is_directive(value: Any) -> bool:
    return type(value) is dict and _PATCH in value


def _as_new(value: Any) -> Any:
    """With nothing to merge into, nulls and `$patch` have nothing to act on."""
    if type(value) is list:
        return [_as_new(item) for item in value if not _is_directive(item)]
    if type(value) is dict:
        return {k: _as_new(v) for k, v in value.items() if v is not None and not _is_directive(v)}
    return value


def _retained(target: Json, patch: Json) -> Json:
    names = patch.pop(_RETAIN)
    if type(names) is not list or any(type(name) is not str for name in names):
        raise BadRequest("invalid patch format of retainKeys")
    kept = set(names)
    for key, change in patch.items():
        if change is not None and key not in kept and not key.startswith((_DELETE_FROM, _ORDER)):
            raise Invalid("patch content doesn't match retainKeys list")
    return {key: value for key, value in target.items() if key in kept}


def _delete_values(target: Json, key: str, values: Any) -> None:
    if type(values) is not list:
        raise BadRequest("invalid patch format of primitive list")
    if type(target.get(key)) is list:
        unwanted = set(map(_hashable, values))
        target[key] = [item for item in target[key] if _hashable(item) not in unwanted]


def _merge_list(schema: Schema, current: list[Any], changes: list[Any]) -> list[Any]:
    if schema.strategy != "merge":
        return changes
    key = schema.merge_key
    if key is None:
        merged = list({_identity(item, None): item for item in current + changes}.values())
        return _ordered(merged, _ranks(changes, None), _ranks(current, None), None)
    plain = [item for item in changes if not _is_directive(item)]
    directives = [item for item in changes if _is_directive(item)]
    for item in directives:
        if item[_PATCH] not in ("delete", "replace"):
            raise _unknown_directive(item[_PATCH])
    if any(item[_PATCH] == "replace" for item in directives):
        return plain
    merged = _survivors(current, changes, key)
    wanted, before = _ranks(plain, key), _ranks(merged, key, held=True)
    places = dict(before)
    merges: dict[Hashable, int] = {}
    for item in plain:
        identity = _identity(item, key)
        place = places.setdefault(identity, len(merged))
        if place == len(merged):
            merged.append(item)
            continue
        merges[identity] = merges.get(identity, 0) + 1
        if merges[identity] > MAX_REPEATS:
            raise Invalid(f"a list in the patch names one {key} more than {MAX_REPEATS} times")
        merged[place] = strategic_merge(schema.item, merged[place], item)
    return _ordered(merged, wanted, before, key)


def _survivors(current: list[Any], changes: list[Any], key: str | None) -> list[Any]:
    directives = filter(_is_directive, changes)
    deleted = {_identity(item, key) for item in directives if item[_PATCH] == "delete"}
    return [item for item in current if _held_identity(item, key) not in deleted]


def _merge_in_order(schema: Schema, target: Json, patch: Json, name: str, order: Any) -> None:
    current, changes, key = target.get(name), patch.pop(name, []), schema.merge_key
    if type(order) is not list or type(changes) is not list or type(current or []) is not list:
        raise BadRequest("invalid patch format of setElementOrder list")
    wanted = _ranks(order, key)
    remaining = (_identity(item, key) for item in order)
    named = (_identity(item, key) for item in changes if not _is_directive(item))
    if order and not all(identity in remaining for identity in named):
        raise Invalid(f"the order in the patch's list {name} doesn't match setElementOrder list")
    if not current:
        if changes:
            target[name] = _ordered(_as_new(changes), wanted, {}, key)
        return
    before = _ranks(survivors := _survivors(current, changes, key), key, held=True)
    merged = _merge_list(schema, current, changes) if changes else current
    # Kubernetes puts new items in the room that deleted ones leave at the end of the old list,
    # and so orders them as if they had been there.
    added = [item for item in merged if _held_identity(item, key) not in before]
    for place, item in enumerate(added[: len(current) - len(survivors)], len(current)):
        before.setdefault(_held_identity(item, key), place)
    target[name] = _ordered(merged, wanted, before, key)


def _ordered(
    items: list[Any], wanted: dict[Hashable, int], before: dict[Hashable, int], key: str | None
) -> list[Any]:
    """Items that the patch names take its order. Each other item stays ahead of the named ones
    that it was ahead of, as far as that order allows. A new item goes as early as it can.
    """
    pairs = [(_held_identity(item, key), item) for item in items]
    named = sorted((pair for pair in pairs if pair[0] in wanted), key=lambda pair: wanted[pair[0]])
    unnamed = (pair for pair in pairs if pair[0] not in wanted)
    others = deque(sorted(unnamed, key=lambda pair: before.get(pair[0], len(items))))
    result = []
    for identity, item in named:
        while others and before.get(others[0][0], len(items)) < before.get(identity, -1):
            result.append(others.popleft()[1])
        result.append(item)
    return result + [item for _, item in others]


def _ranks(items: Iterable[Any], key: str | None, held: bool = False) -> dict[Hashable, int]:
    identify = _held_identity if held else _identity
    ranks: dict[Hashable, int] = {}
    for place, item in enumerate(items):
        ranks.setdefault(identify(item, key), place)
    return ranks


def _identity(item: Any, key: str | None) -> Hashable:
    """What an item of the patch is matched by."""
    if type(item) is list:
        raise Invalid("lists of lists are not supported")
    if key and (type(item) is not dict or key not in item):
        raise Invalid(f"map: {_shown(item)} does not contain declared merge key: {key}")
    return _hashable(item[key] if key else item)


def _held_identity(item: Any, key: str | None) -> Hashable:
    """An item of the object may lack its key, which was empty. One that is no object has none."""
    if key is None:
        return _hashable(item)
    return _hashable(item.get(key, "")) if type(item) is dict else None


def _hashable(value: Any) -> Hashable:
    return value if type(value) in (str, int, float) else encode(value)


def _unknown_directive(directive: Any) -> Invalid:
    return Invalid(f"unknown patch type: {_shown(directive)}; $patch may be replace or delete")


def _shown(value: Any) -> str:
    return encode(value).decode()[:200]
