"""What all API objects have in common: they are JSON trees, with metadata and often conditions.

Objects in caches are shared, so nothing here changes its argument.
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from .times import format_time
from .types import OwnerReference

Json = dict[str, Any]  # A tree that its holder may change.
Object = Mapping[str, Any]  # Any API object, to read. Every generated type is one.
T = TypeVar("T")

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode

# No vowels, so that no word is spelt by chance, and no digits that look like letters.
NAME_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"


class Key(NamedTuple):
    """Names one object of a kind. The namespace of a cluster-wide object is empty."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def key_of(thing: Object) -> Key:
    metadata = thing["metadata"]
    return Key(metadata.get("namespace", ""), metadata["name"])


def name_of(thing: Object) -> str:
    return cast(str, thing["metadata"]["name"])


def namespace_of(thing: Object) -> str:
    return cast(str, thing["metadata"].get("namespace", ""))


def uid_of(thing: Object) -> str:
    return cast(str, thing["metadata"]["uid"])


def version_of(thing: Object) -> int:
    """The etcd revision of an object's last change, or of the snapshot that a list came from."""
    return int(thing["metadata"]["resourceVersion"])


def labels_of(thing: Object) -> Mapping[str, str]:
    return thing.get("metadata", {}).get("labels") or {}


def annotations_of(thing: Object) -> Mapping[str, str]:
    return thing.get("metadata", {}).get("annotations") or {}


def is_deleting(thing: Object) -> bool:
    return "deletionTimestamp" in thing["metadata"]


def dig(tree: Object | None, path: str, default: Any = None) -> Any:
    """The value at a dotted path such as `status.phase`, or `default` if any step is missing."""
    value: Any = tree
    for step in path.split("."):
        if not isinstance(value, dict):
            return default
        value = value.get(step)
    return default if value is None else value


def clone(tree: T) -> T:
    """A deep copy. Through JSON it is ten times faster than `copy.deepcopy`."""
    return cast(T, decode(encode(tree)))


def identical(left: Any, right: Any) -> bool:
    """Equal as JSON. Python holds that `True == 1`."""
    if type(left) is dict and type(right) is dict:
        return left.keys() == right.keys() and all(identical(left[k], right[k]) for k in left)
    if type(left) is list and type(right) is list:
        return len(left) == len(right) and all(map(identical, left, right))
    return bool(left == right) and (type(left) is bool) == (type(right) is bool)


def editable(thing: Object) -> Json:
    """A deep copy that may be changed."""
    return cast(Json, clone(thing))


def status_update(thing: Object, status: Object) -> Json:
    """What to write to `status`. The server would check the rest, only to throw it away."""
    metadata = {key: value for key, value in thing["metadata"].items() if key != "managedFields"}
    return {"metadata": metadata, "status": status}


def random_suffix() -> str:
    return "".join(random.choices(NAME_ALPHABET, k=5))


def controller_of(thing: Object) -> OwnerReference | None:
    """The one owner that manages this object, if any."""
    owners: Sequence[OwnerReference] = thing["metadata"].get("ownerReferences", ())
    return next((owner for owner in owners if owner.get("controller")), None)


def controlled_by(owner: Object) -> OwnerReference:
    """The reference that makes `owner` the controller of the object that carries it."""
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": name_of(owner),
        "uid": uid_of(owner),
        "controller": True,
        "blockOwnerDeletion": True,
    }


def conditions_of(thing: Object) -> Sequence[Object]:
    return thing.get("status", {}).get("conditions") or ()


def condition(thing: Object, type_: str) -> Object:
    """The object's condition of that type, or an empty one."""
    return next((each for each in conditions_of(thing) if each.get("type") == type_), {})


def holds(thing: Object, type_: str) -> bool:
    return condition(thing, type_).get("status") == "True"


def with_condition(conditions: Iterable[Object], new: Object, now: datetime) -> list[Json]:
    """Put `new` in the place of its type. Its transition time moves only when its status does."""
    result = [dict(each) for each in conditions]
    stamped = {**new, "lastTransitionTime": format_time(now)}
    for index, old in enumerate(result):
        if old["type"] == new["type"]:
            if old.get("status") == new["status"] and old.get("lastTransitionTime"):
                stamped["lastTransitionTime"] = old["lastTransitionTime"]
            result[index] = stamped
            return result
    return [*result, stamped]
