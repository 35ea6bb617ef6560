"""The informers of one term: one per kind for all loops, and narrow ones for bulky kinds."""

import asyncio
from typing import Any

from wherry.api.kinds import Kind
from wherry.api.selectors import field_term
from wherry.client.asynchronous import Client
from wherry.client.cache import T
from wherry.client.informer import Informer, Informers


class SharedInformers(Informers):
    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._narrow: list[Informer[Any]] = []

    def existing(self, kind: Kind[T]) -> Informer[T] | None:
        """The informer of that kind, if some loop has asked for one."""
        return self._by_kind.get(kind)

    def only(self, kind: Kind[T], field: str, value: str) -> Informer[T]:
        """Of the objects with that value in that field.

        It does not hear of every write, so it cannot tell when it has caught up: `listen` to it
        rather than give it to a `Controller`, and put a precondition on each write.
        """
        informer = Informer(self._client, kind, fields=field_term(field, value))
        self._narrow.append(informer)
        return informer

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self._narrow:
                tasks.create_task(informer.run(), name=f"informer/some-{informer.kind.resource}")
            await super().run()
