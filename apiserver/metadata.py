"""The part of `metadata` that is the server's to keep, whatever a client sends."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any
from uuid import uuid4

from wherry.api.errors import BadRequest, conflict
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Key, Object, random_suffix
from wherry.api.times import format_time

from .field_errors import FieldError, invalid
from .resource import Resource

MOST_GENERATED_PREFIX = 58  # With five random characters, a name still fits a DNS label.
KEPT = ("uid", "creationTimestamp", "generation", "deletionTimestamp", "deletionGracePeriodSeconds")
MODIFIED = (
    "the object has been modified; please apply your changes to the latest version and try again"
)


def place(kind: Kind[Object], thing: Json, key: Key) -> None:
    """Make the object agree with the URL that it was sent to, or refuse it."""
    metadata = thing["metadata"]
    if not kind.namespaced:
        metadata.pop("namespace", None)
    elif metadata.setdefault("namespace", key.namespace) != key.namespace:
        raise BadRequest(
            "the namespace of the provided object does not match the namespace sent on the request"
        )
    if key.name and (name := metadata.get("name", "")) != key.name:
        raise BadRequest(
            f"the name of the object ({name:.300}) does not match the name on the URL ({key.name})"
        )


def generated_name(prefix: str) -> str:
    return prefix[:MOST_GENERATED_PREFIX] + random_suffix()


def check_preconditions(
    kind: Kind[Object], old: Object, uid: str | None, version: str | None
) -> None:
    """Refuse a write that was meant for another object of this name, or an earlier state."""
    metadata = old["metadata"]
    if uid is not None and uid != metadata["uid"]:
        why = f"Precondition failed: UID in precondition: {uid}, UID in object meta: "
        raise conflict(kind, metadata["name"], why + metadata["uid"])
    if version is not None and version != metadata["resourceVersion"]:
        raise conflict(kind, metadata["name"], MODIFIED)


def begin_life(new: Json, now: datetime) -> None:
    metadata = new["metadata"]
    for key in (*KEPT, "resourceVersion", "selfLink"):
        metadata.pop(key, None)
    metadata["uid"], metadata["creationTimestamp"] = str(uuid4()), format_time(now)


def carry_over(new: Json, old: Object) -> Iterator[FieldError]:
    """Only a DELETE can start a deletion, and nothing can call one off."""
    metadata, before = new["metadata"], old["metadata"]
    if "deletionTimestamp" in before:
        metadata["deletionTimestamp"] = before["deletionTimestamp"]
    for key in "uid", "deletionTimestamp", "deletionGracePeriodSeconds":
        if key in metadata and metadata[key] != before.get(key):
            yield invalid(f"metadata.{key}", metadata[key], "field is immutable")
    for key in (*KEPT, "resourceVersion", "selfLink"):
        metadata.pop(key, None)
        if key in before:
            metadata[key] = before[key]


def count_generation(resource: Resource[Any], new: Json, old: Object | None) -> None:
    wish = resource.generation
    if wish and (old is None or wish(new) != wish(old)):
        new["metadata"]["generation"] = new["metadata"].get("generation", 0) + 1
