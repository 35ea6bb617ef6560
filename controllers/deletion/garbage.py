"""What garbage collection decides: an object lives for as long as any of its owners does.

An owner deleted in the background goes first and its dependents follow. In the foreground it waits,
held by a finalizer, for those that block it. When it orphans them they stay, and forget it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from wherry.api.objects import Object, is_deleting, uid_of

FOREGROUND, ORPHAN = "foregroundDeletion", "orphan"


class Standing(Enum):
    """Of an owner."""

    LIVING = auto()
    WAITING = auto()  # For its dependents to go.
    GONE = auto()


@dataclass(frozen=True)
class Delete:
    propagation: Literal["Background", "Foreground", "Orphan"]


@dataclass(frozen=True)
class KeepOwners:
    references: Sequence[Object]


def plan(
    thing: Object, owners: Sequence[Standing], has_dependents: bool
) -> Delete | KeepOwners | None:
    """`owners` is in the order of the object's references."""
    paired = zip(references_of(thing), owners, strict=True)
    living = [reference for reference, owner in paired if owner is Standing.LIVING]
    if len(living) == len(owners):
        return None
    if living:
        return KeepOwners(living)
    if is_deleting(thing):
        return None
    if Standing.WAITING in owners and has_dependents:
        return Delete("Foreground")  # So that the owner waits for those too.
    if ORPHAN in finalizers_of(thing):
        return Delete("Orphan")
    return Delete("Foreground" if FOREGROUND in finalizers_of(thing) else "Background")


def standing(reference: Object, namesake: Object | None) -> Standing:
    """`namesake` is whatever now has the kind and name in the reference."""
    if namesake is None or uid_of(namesake) != reference["uid"]:
        return Standing.GONE
    return Standing.WAITING if is_held_by(namesake, FOREGROUND) else Standing.LIVING


def is_blocked(
    owner: Object, dependents: Iterable[Object], find: Callable[[Object, Object], Object | None]
) -> bool:
    """Whether a foreground deletion must wait. `find(dependent, reference)` gives an owner.

    It does not wait for an object that is in turn waiting for it, or a cycle would never end.
    """
    waiting_for_it, unvisited = {uid_of(owner)}, [owner]
    while unvisited:
        thing = unvisited.pop()
        for reference in _blocking(thing):
            above = find(thing, reference)
            if above and is_held_by(above, FOREGROUND) and uid_of(above) not in waiting_for_it:
                waiting_for_it.add(uid_of(above))
                unvisited.append(above)
    return any(
        reference["uid"] == uid_of(owner)
        for each in dependents
        if uid_of(each) not in waiting_for_it
        for reference in _blocking(each)
    )


def is_held_by(thing: Object, finalizer: str) -> bool:
    return is_deleting(thing) and finalizer in finalizers_of(thing)


def references_of(thing: Object) -> Sequence[Object]:
    return thing["metadata"].get("ownerReferences") or ()


def owner_uids(thing: Object) -> list[str]:
    return [each["uid"] for each in references_of(thing)]


def finalizers_of(thing: Object) -> Sequence[str]:
    return thing["metadata"].get("finalizers") or ()


def _blocking(thing: Object) -> list[Object]:
    return [each for each in references_of(thing) if each.get("blockOwnerDeletion")]
