"""Keeps the catalog equal to the definitions in this server's cache.

It runs inside the cache's own step, so no request ever sees one of the two ahead of the other.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from wherry.api.kinds import CUSTOM_RESOURCE_DEFINITIONS

from ..call import Server
from ..store.entries import Entry
from .declaration import declared, storage_of
from .outline import Outline, read_outline
from .status import is_established
from .versions import Family


@dataclass(frozen=True)
class Known:
    outline: Outline
    entry: Entry
    family: Family | None  # If it is served.

    @property
    def revision(self) -> int:
        return self.entry.revision


class Registry:
    def __init__(self, server: Server) -> None:
        self.known: dict[str, Known] = {}
        self.unsettled: set[str] = set()  # Groups in which a status may be out of date.
        self.changed = asyncio.Event()
        self.listeners: set[Callable[[], object]] = {self.changed.set}
        self._server = server
        server.store.cache.on_change[CUSTOM_RESOURCE_DEFINITIONS.resource] = self._follow

    def _follow(self) -> None:
        shelf = self._server.store.shelf(CUSTOM_RESOURCE_DEFINITIONS)
        entries = {key.name: entry for key, entry in shelf.entries.items()}
        for name in self.known.keys() - entries.keys():
            gone = self.known.pop(name)
            self.unsettled.add(gone.outline.spec.group)
            if gone.family:
                self._serve(name, None)
        for name, entry in entries.items():
            if name not in self.known or self.known[name].entry is not entry:
                self._learn(name, entry)
        for listener in self.listeners:
            listener()

    def _learn(self, name: str, entry: Entry) -> None:
        outline = read_outline(entry.data)
        before = self.known[name].family if name in self.known else None
        family = None
        if is_established(outline) and not self._server.catalog.is_built_in(name):
            is_same = before and _what_is_served(before.outline) == _what_is_served(outline)
            family = before if before and is_same else Family(self._server, outline, entry.revision)
            family.outline = outline
        self.known[name] = Known(outline, entry, family)
        self.unsettled.add(outline.spec.group)
        if family is not before:
            self._serve(name, family)

    def _serve(self, name: str, family: Family | None) -> None:
        catalog = self._server.catalog
        if family:
            versions = [each for each in family.versions.values() if each.outline.served]
            catalog.define(storage_of(family), [declared(version) for version in versions])
        else:
            catalog.withdraw(name)
        self._server.store.cache.redeclare(name)


def _what_is_served(outline: Outline) -> object:
    """Any other change, as of a label or a condition, leaves the watches open."""
    return outline.metadata.uid, outline.spec, outline.status["acceptedNames"]
