"""The patch of a client-side apply, from three versions of an object.

What the manifest has and the live object lacks is set. What the last manifest had and this one
lacks is deleted. All else, such as defaults and other writers' fields, is left alone.
"""

from typing import Any

from wherry.api.facts import FieldFacts, type_facts
from wherry.api.objects import Json
from wherry.failure import Failure

_UNTYPED = FieldFacts("any")


def three_way_patch(last: Json, wanted: Json, live: Json, type_name: str | None) -> Json:
    """A strategic merge patch for a built-in type. Without a type, a JSON merge patch."""
    return _mapping(last, wanted, live, type_name or "any")


def _mapping(last: Json, wanted: Json, live: Json, type_: str, strategy: str = "") -> Json:
    patch: Json = {key: None for key in last if key not in wanted}
    for key, value in wanted.items():
        facts, before, present = _facts(type_, key), last.get(key), live.get(key)
        if value is None and type_ == "any":
            patch |= {key: None} if key in live else {}
        elif key not in live:
            patch[key] = value
        elif _both(dict, value, present) and facts.patch_strategy != "replace":
            before = before if isinstance(before, dict) else {}
            if inner := _mapping(before, value, live[key], facts.type, facts.patch_strategy):
                patch[key] = inner
        elif _both(list, value, present) and present and "merge" in facts.patch_strategy:
            before = before if isinstance(before, list) else []
            merge = _keyed_list if facts.merge_key else _set
            patch |= merge(key, before, value, present, facts)
        elif not _same(value, present):
            patch[key] = value
    # Only one of these keys may be set, as with a volume's source, so the others have to go.
    kept = sorted(key for key, value in wanted.items() if value is not None)
    if "retainKeys" in strategy and kept and (patch or live.keys() - wanted.keys()):
        patch["$retainKeys"] = kept
    return patch


def _keyed_list(
    name: str, last: list[Any], wanted: list[Any], live: list[Any], facts: FieldFacts
) -> Json:
    key = facts.merge_key or ""
    if any(not isinstance(item, dict) or key not in item for item in wanted):
        raise Failure(f"an item of {name} does not contain declared merge key: {key}")
    last = [item for item in last if isinstance(item, dict) and key in item]
    order, live_order = [item[key] for item in wanted], [item.get(key) for item in live]

    def counterpart(items: list[Json], index: int) -> Json:
        namesakes = [item for item in items if item.get(key) == order[index]]
        return next(iter(namesakes[order[:index].count(order[index]) :]), {})

    changes = []
    for index, item in enumerate(wanted):
        if not (present := counterpart(live, index)):
            changes.append(item)
        elif change := _mapping(
            counterpart(last, index), item, present, facts.type[2:], facts.patch_strategy
        ):
            changes.append({**change, key: item[key]})
    changes += [{key: item[key], "$patch": "delete"} for item in last if item[key] not in order]
    if not changes and order == live_order:
        return {}
    if any(each.count(value) > 1 for each in (order, live_order) for value in order):
        # As with port 53 over TCP and UDP. A patch by key would change or drop the wrong one.
        mine = order + [item[key] for item in last]
        others = [item for item in live if item.get(key) not in mine]
        return {name: [*wanted, *others, {"$patch": "replace"}]}
    return _present({name: changes, f"$setElementOrder/{name}": [{key: each} for each in order]})


def _set(name: str, last: list[Any], wanted: list[Any], live: list[Any], _: FieldFacts) -> Json:
    added = [item for item in wanted if item not in live]
    removed = [item for item in last if item not in wanted]
    order = wanted if removed or wanted != live else []
    return _present(
        {
            name: added,
            f"$deleteFromPrimitiveList/{name}": removed,
            f"$setElementOrder/{name}": order,
        }
    )


def _facts(type_: str, key: str) -> FieldFacts:
    if type_.startswith("{}"):
        return FieldFacts(type_[2:])
    if "." in type_ and not type_.startswith("[]"):
        return type_facts(type_).fields.get(key, _UNTYPED)
    return _UNTYPED


def _both(kind: type, one: Any, other: Any) -> bool:
    return isinstance(one, kind) and isinstance(other, kind)


def _same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells 1 from true."""
    if _both(dict, one, other):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if _both(list, one, other):
        return len(one) == len(other) and all(map(_same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def _present(entries: Json) -> Json:
    return {key: value for key, value in entries.items() if value}
