"""What one write changed, field by field. No Secret's value gets past this module."""

from collections.abc import Iterator
from typing import Any

import msgspec

from wherry.api.history import Change
from wherry.api.objects import Json, Object, encode

MOST_VALUE_CHARACTERS = 200
ITEM_NAMES = ("name", "type", "key")
# These follow from the write itself, or repeat it.
BOOKKEEPING = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Tools copy a Secret's values into its annotations, so those are hidden too.
SECRET_PLACES = ("data", "stringData", "metadata.annotations")


def differences(old: Object, new: Object) -> list[Change]:
    """With an empty `old`, every field of `new`."""
    found = _compare("", _essence(old), _essence(new))
    if (new["apiVersion"], new["kind"]) == ("v1", "Secret"):
        found = map(_concealed, found)
    return [
        msgspec.structs.replace(each, old=_shortened(each.old), new=_shortened(each.new))
        for each in found
    ]


def _essence(thing: Object) -> Json:
    metadata = {k: v for k, v in thing.get("metadata", {}).items() if k not in BOOKKEEPING}
    annotations = metadata.get("annotations") or {}
    metadata["annotations"] = {k: v for k, v in annotations.items() if k != LAST_APPLIED}
    return {**thing, "metadata": metadata, "apiVersion": None, "kind": None}


def _compare(path: str, old: Any, new: Any) -> Iterator[Change]:
    if old == new:
        return
    if all(isinstance(each, dict | None) for each in (old, new)):
        old, new = old or {}, new or {}
        for key in {**old, **new}:
            yield from _compare(_within(path, key), old.get(key), new.get(key))
    elif (before := _by_name(old)) is not None and (after := _by_name(new)) is not None:
        for name in {**before, **after}:
            if name in after:
                yield from _compare(f"{path}[{name}]", before.get(name), after[name])
            else:
                yield Change(path=f"{path}[{name}]", old=before[name])
    else:
        yield Change(path=path, old=old, new=new)


def _within(path: str, key: str) -> str:
    if not key.replace("-", "_").isidentifier():
        return f"{path}[{key}]"
    return f"{path}.{key}" if path else key


def _by_name(items: Any) -> Json | None:
    """A list whose items all have names of their own, as a map. None for any other value."""
    if items is None or items == []:
        return {}
    if isinstance(items, list) and all(isinstance(each, dict) for each in items):
        for field in ITEM_NAMES:
            named = {each[field]: each for each in items if isinstance(each.get(field), str)}
            if len(named) == len(items):
                return named
    return None


def _concealed(change: Change) -> Change:
    if not change.path.startswith(SECRET_PLACES):
        return change
    was, stays = (True if each is not None else None for each in (change.old, change.new))
    return Change(path=change.path, old=was, new=stays, hidden=True)


def _shortened(value: Any) -> Any:
    text = value if isinstance(value, str) else encode(value).decode()
    return value if len(text) <= MOST_VALUE_CHARACTERS else text[:MOST_VALUE_CHARACTERS] + "…"
