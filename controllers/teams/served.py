"""Finds a kind that only a user's object names, such as a custom resource."""

import asyncio
import time
from collections.abc import Callable, Sequence

from wherry.api.kinds import Kind
from wherry.api.objects import Object
from wherry.client.asynchronous import Client

from ..deletion.discovery import discover

FRESH_SECONDS = 1  # Many objects that name a missing kind cause one round of discovery.


class ServedKinds:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._kinds: Sequence[Kind[Object]] = ()
        self._fresh_until = 0.0
        self._asking = asyncio.Lock()

    async def find(self, is_it: Callable[[Kind[Object]], bool]) -> Kind[Object] | None:
        async with self._asking:
            if not any(map(is_it, self._kinds)) and time.monotonic() >= self._fresh_until:
                served = (await discover(self._client)).kinds.values()
                self._kinds = [each.kind for each in served if "watch" in each.verbs]
                self._fresh_until = time.monotonic() + FRESH_SECONDS
        return next(filter(is_it, self._kinds), None)
