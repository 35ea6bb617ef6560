"""Telling the API server about one pod.

It has a task of its own, so an API server that is away or slow never keeps a container from being
restarted. Only the newest status is sent, and only if the API does not hold it already.

A node's pods take turns. Each call at a time needs a connection, and a new one costs the server
more than the call does. So the slower it answered, the more work we would make for it.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from wherry.api.errors import ApiError, Conflict, NotFound
from wherry.api.kinds import PODS
from wherry.api.objects import Json, Object, key_of, status_update, uid_of
from wherry.api.types import Pod
from wherry.client.asynchronous import Client
from wherry.client.backoff import Backoff

log = logging.getLogger(__name__)

RETRY = Backoff(first_seconds=0.1, most_seconds=3, jitter=0.5)
REPORTS_AT_ONCE = 2


class Reporter:
    def __init__(
        self, client: Client, turns: asyncio.Semaphore, on_reply: Callable[[Pod], None]
    ) -> None:
        self._client, self._turns, self._on_reply = client, turns, on_reply
        self._wanted: tuple[Pod, Json] | None = None
        # What we last sent, and how the server stored it: it may drop what is empty.
        self._sent: tuple[Json, Object] | None = None

    def is_settled(self, pod: Pod, status: Json) -> bool:
        held: Object = pod.get("status", {})
        return status == held or self._sent == (status, held)

    def want(self, pod: Pod, status: Json) -> None:
        self._wanted = pod, status

    async def send(self) -> None:
        """Write the wanted status. It carries the pod's UID and version, so it hits no other."""
        failures = 0
        while self._wanted:
            try:
                async with self._turns:
                    pod, status = self._wanted
                    update = status_update(pod, status)
                    stored = await self._client.replace(PODS, update, subresource="status")
            except ApiError as error:
                failures += 1
                if failures == 1 and not isinstance(error, Conflict | NotFound):
                    log.warning("cannot report on the pod %s: %s", key_of(pod), error)
                # After a conflict the watch is about to bring the newer pod.
                await asyncio.sleep(RETRY.delay(failures))
                if self.is_settled(*self._wanted):
                    return
            else:
                self._sent = status, stored.get("status", {})
                self._on_reply(stored)
                return

    async def confirm_deletion(self, pod: Pod) -> None:
        with suppress(NotFound, Conflict):  # A conflict: another pod has taken the name.
            async with self._turns:
                await self._client.delete(PODS, key_of(pod), uid=uid_of(pod), grace_seconds=0)
