"""Field selectors on custom objects that a webhook converts.

The cache reads fields from objects as they are stored, but a selector names them in the request's
version. So such a selector is kept from the cache, and tested here after the conversion.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from wherry.api.objects import Key, decode, key_of
from wherry.api.selectors import Selector

from .resource import Resource
from .store.entries import Entry, Query, field_values
from .store.watcher import Notice


class Sieve:
    def __init__(self, resource: Resource[Any], query: Query) -> None:
        early = tuple(each for each in query.fields.requirements if each.key not in resource.fields)
        self.query = replace(query, fields=Selector(early))  # What is left for the cache.
        self._resource, self._selector = resource, query.fields
        self._inside: set[Key] = set()  # The objects that the client now knows to match.

    @staticmethod
    def needed_for(resource: Resource[Any], query: Query) -> "Sieve | None":
        if not (resource.definition and resource.definition.has_webhook):
            return None
        is_late = any(each.key in resource.fields for each in query.fields.requirements)
        return Sieve(resource, query) if is_late else None

    async def entries(self, entries: Sequence[Entry]) -> list[Entry]:
        """Those that match, still as they are stored. A watch then goes on from them."""
        assert self._resource.definition
        served = await self._resource.definition.served([entry.data for entry in entries])
        kept = [entry for entry, data in zip(entries, served, strict=True) if self._test(data)[1]]
        self._inside = {entry.key for entry in kept}
        return kept

    def notices(self, converted: Iterable[Notice]) -> Iterator[Notice]:
        """To come to match is to be ADDED, and to cease to is to be DELETED."""
        for type_, data in converted:
            key, matches = self._test(data)
            was_inside = key in self._inside
            if matches and type_ != b"DELETED":
                self._inside.add(key)
                yield b"MODIFIED" if was_inside else b"ADDED", data
            elif was_inside:
                self._inside.remove(key)
                yield b"DELETED", data

    def _test(self, data: bytes) -> tuple[Key, bool]:
        key = key_of(thing := decode(data))
        return key, self._selector.matches(field_values(key, thing, self._resource.fields))
