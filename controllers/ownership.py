"""Adoption and release: a controller owns exactly the objects that its selector matches.

It never takes one from another controller, and adopts only after a live read of itself. Otherwise
an owner that is gone, but still cached, would hand its orphans to the garbage collector.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from wherry.api.errors import NotFound, conflict
from wherry.api.kinds import Kind
from wherry.api.objects import (
    Key,
    Object,
    controlled_by,
    controller_of,
    dig,
    is_deleting,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from wherry.api.selectors import Selector
from wherry.client.asynchronous import Client
from wherry.client.cache import Cache, T
from wherry.client.controller import its_controller
from wherry.client.informer import Informer
from wherry.client.selecting import Selectors

from .edits import amend

Owner = TypeVar("Owner", bound=Object)


@dataclass(frozen=True)
class Claims:
    adopt: Sequence[Object] = ()
    release: Sequence[Object] = ()


def plan(owner: Object, selector: Selector, candidates: Iterable[Object]) -> Claims:
    if is_deleting(owner):
        return Claims()
    adopt, release = [], []
    for thing in candidates:
        controller, matches = controller_of(thing), selector.matches(labels_of(thing))
        if controller is None and matches and not is_deleting(thing):
            adopt.append(thing)
        elif controller and controller["uid"] == uid_of(owner) and not matches:
            release.append(thing)
    return Claims(adopt, release)


def label_selector(owner: Object) -> Selector:
    return Selector.of(dig(owner, "spec.selector"))


def adoptable(cache: Cache[T], owner: Object) -> list[T]:
    """The orphans that its selector may match. By its rarest label, so the rest cost no look."""
    namespace = namespace_of(owner)
    labels = dig(owner, "spec.selector.matchLabels", {}).items()
    if terms := [(namespace, *label) for label in labels]:
        index = cache.index(_labels_of_orphan)
        return index[min(terms, key=index.count)]
    return cache.orphans(namespace)


def _labels_of_orphan(thing: Object) -> list[tuple[str, str, str]]:
    labels = () if controller_of(thing) else labels_of(thing).items()
    return [(namespace_of(thing), key, value) for key, value in labels]


@dataclass(frozen=True)
class Ownership(Generic[Owner]):
    """Between one kind of controller and the kind that it makes."""

    client: Client
    owners: Informer[Owner]
    dependents: Kind[Object]
    selector_of: Callable[[Owner], Selector] = label_selector
    finalizer: str | None = None  # What is adopted gets it in the same write.

    def concerned(self, dependent: Object) -> list[Key]:
        """For `Controller.watch`: its controller, or else all who might adopt it."""
        if controller_of(dependent):
            return its_controller(self.owners.kind)(dependent)
        return [key_of(owner) for owner in self._adopters.of(dependent)]

    @cached_property
    def _adopters(self) -> Selectors[Owner]:
        """Made for the first orphan."""
        return Selectors(self.owners, self.selector_of)

    async def settle(self, owner: Owner, candidates: Iterable[Object]) -> bool:
        """Whether all was in order. If not, return at once: the changes will call you again."""
        claims = plan(owner, self.selector_of(owner), candidates)
        if claims.adopt:
            await self._confirm(owner)
        for thing in claims.adopt:
            await self._refer(thing, owner, controlled_by(owner))
        for thing in claims.release:
            await self._refer(thing, owner)
        return not (claims.adopt or claims.release)

    async def _confirm(self, owner: Owner) -> None:
        live = await self.client.get(self.owners.kind, key_of(owner))
        if uid_of(live) != uid_of(owner) or is_deleting(live):
            raise conflict(self.owners.kind, name_of(owner), "it was deleted, and cannot adopt")

    async def _refer(self, thing: Object, owner: Owner, *references: Object) -> None:
        """Put `references` in the place of those to `owner`."""
        present = dig(thing, "metadata.ownerReferences", ())
        others = [each for each in present if each["uid"] != uid_of(owner)]
        metadata = {"ownerReferences": [*others, *references] or None}
        finalizers = dig(thing, "metadata.finalizers", [])
        if references and self.finalizer and self.finalizer not in finalizers:
            metadata["finalizers"] = [*finalizers, self.finalizer]
        with suppress(NotFound):
            await amend(self.client, self.dependents, thing, {"metadata": metadata})
