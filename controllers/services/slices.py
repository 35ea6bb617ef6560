"""Spreads endpoints over EndpointSlices.

Every write of a slice goes to every node, so few writes count for more than full slices: an
endpoint never moves, and a new one goes into a slice that must be written anyway.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wherry.api.objects import Json, Object, name_of
from wherry.api.types import EndpointSlice

MOST_PER_SLICE = 100


class Entry(NamedTuple):
    family: str
    ports: Sequence[Object]
    endpoint: Object


@dataclass(frozen=True)
class Wanted:
    metadata: Object  # What each slice has in its metadata.
    entries: Iterable[Entry]
    at_least_one: bool = False  # An empty slice tells "no endpoints" from "not looked at yet".


@dataclass(frozen=True)
class Plan:
    """To be done in this order, so that an endpoint whose ports change is never missing."""

    create: Sequence[Json] = ()
    update: Sequence[Json] = ()
    delete: Sequence[EndpointSlice] = ()


@dataclass
class _Draft:
    family: str
    ports: Sequence[Object]
    endpoints: list[Object] = field(default_factory=list)
    old: EndpointSlice | None = None

    @property
    def room(self) -> int:
        return MOST_PER_SLICE - len(self.endpoints)

    def written(self, metadata: Object) -> Json:
        """As the API would store it, so that it can be compared."""
        merged = {**(self.old["metadata"] if self.old else {}), **metadata}
        return {
            **(self.old or {}),
            "metadata": {name: value for name, value in merged.items() if value},
            "addressType": self.family,
            "ports": self.ports or None,
            "endpoints": self.endpoints or None,
        }

    def is_changed(self, metadata: Object) -> bool:
        return self.written(metadata) != dict(self.old or {})


def plan(wanted: Wanted, existing: Iterable[EndpointSlice]) -> Plan:
    homeless: dict[Hashable, dict[Hashable, Entry]] = {}
    for entry in wanted.entries:
        group = homeless.setdefault(_shape(entry.family, entry.ports), {})
        group.setdefault(_identity(entry.endpoint), entry)

    drafts: dict[Hashable, list[_Draft]] = {shape: [] for shape in homeless}
    spare: list[EndpointSlice] = []
    for old in sorted(existing, key=name_of):
        shape = _shape(old["addressType"], old.get("ports") or ())
        group = homeless.get(shape, {})
        found = (group.pop(_identity(each), None) for each in old.get("endpoints") or ())
        if kept := [entry.endpoint for entry in found if entry]:
            drafts[shape].append(_Draft(old["addressType"], old.get("ports") or (), kept, old))
        else:
            spare.append(old)
    for shape, group in homeless.items():
        _house(list(group.values()), drafts[shape], wanted.metadata)

    final = [draft for group_drafts in drafts.values() for draft in group_drafts]
    if not final and wanted.at_least_one:
        final = [_Draft("IPv4", ())]
    for draft in final:  # One update instead of a create and a delete.
        usable = [each for each in spare if each["addressType"] == draft.family]
        if draft.old is None and usable:
            draft.old = usable[0]
            spare.remove(usable[0])
    changed = [draft for draft in final if draft.is_changed(wanted.metadata)]
    return Plan(
        create=[draft.written(wanted.metadata) for draft in changed if not draft.old],
        update=[draft.written(wanted.metadata) for draft in changed if draft.old],
        delete=spare,
    )


def _house(entries: list[Entry], drafts: list[_Draft], metadata: Object) -> None:
    if not entries:
        return
    family, ports, _ = entries[0]
    waiting = [entry.endpoint for entry in entries]

    def fill(draft: _Draft) -> None:
        room = max(draft.room, 0)
        draft.endpoints += waiting[:room]
        del waiting[:room]

    for draft in drafts:
        if draft.is_changed(metadata):
            fill(draft)
    while waiting:
        roomy = [draft for draft in drafts if draft.room >= len(waiting)]
        if not roomy:
            drafts.append(_Draft(family, ports))
        fill(min(roomy, key=lambda draft: draft.room, default=drafts[-1]))


def _shape(family: str, ports: Sequence[Object]) -> Hashable:
    """What the endpoints of one slice have in common."""
    return family, frozenset(frozenset(port.items()) for port in ports)


def _identity(endpoint: Object) -> Hashable:
    """Pods on the host's network share an address."""
    return endpoint["addresses"][0], endpoint.get("targetRef", {}).get("uid")
