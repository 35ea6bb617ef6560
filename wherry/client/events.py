"""Events: the notes that `describe` shows under an object.

Recording never blocks or fails, and may lose notes. A repeat raises the count of the first Event,
and an object that keeps making the same kind of noise is heard once a minute.
"""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from wherry.api import times
from wherry.api.errors import ApiError, NotFound, TooManyRequests
from wherry.api.kinds import EVENTS
from wherry.api.objects import Json, Key, Object, key_of

from .asynchronous import Client

log = logging.getLogger(__name__)

V = TypeVar("V")
BURST, REFILL_SECONDS = 25, 60  # For each object and reason.
MOST_REMEMBERED, MOST_WAITING, MOST_CHARACTERS = 4096, 1000, 1024
REMEMBERED_SECONDS = 600  # A repeat that comes later may be a new Event.
BUSY_SECONDS = 1


class Recorder:
    def __init__(self, client: Client, component: str, host: str = "") -> None:
        self._client, self._component, self._host = client, component, host
        self._waiting: asyncio.Queue[Json] = asyncio.Queue(MOST_WAITING)
        self._series = _Recent[_Series]()
        self._paid_until = _Recent[float]()

    def normal(self, about: Object, reason: str, message: str, field_path: str = "") -> None:
        self._record("Normal", about, reason, message, field_path)

    def warning(self, about: Object, reason: str, message: str, field_path: str = "") -> None:
        self._record("Warning", about, reason, message, field_path)

    async def run(self) -> None:
        while True:
            await self._deliver(await self._waiting.get())

    async def _deliver(self, event: Json) -> None:
        while True:
            try:
                return await self._write(event)
            except TooManyRequests:  # It has not been written, and later ones can wait for it.
                await asyncio.sleep(BUSY_SECONDS)
            except ApiError as error:
                return log.debug("lost the Event %r: %s", event["message"], error)

    def _record(self, type_: str, about: Object, reason: str, message: str, path: str) -> None:
        metadata, now = about["metadata"], times.format_time(times.now())
        subject = {"apiVersion": about["apiVersion"], "kind": about["kind"], "fieldPath": path}
        subject |= {key: metadata.get(key, "") for key in ("namespace", "name", "uid")}
        identity = (*subject.values(), reason)
        key = Key(
            subject["namespace"] or "default",
            f"{subject['name'][:230].rstrip('.-')}.{time.time_ns():x}",
        )
        series = self._series.get((identity, message)) or _Series(key, now)
        series.count += 1
        self._series.put((identity, message), series)
        if not self._may_speak(identity):
            return
        with suppress(asyncio.QueueFull):
            self._waiting.put_nowait(
                {
                    "metadata": series.key._asdict(),
                    "involvedObject": subject,
                    "type": type_,
                    "reason": reason,
                    "message": message[:MOST_CHARACTERS],
                    "count": series.count,
                    "firstTimestamp": series.since,
                    "lastTimestamp": now,
                    "source": {"component": self._component, "host": self._host},
                    "reportingComponent": self._component,
                    "reportingInstance": self._host,
                }
            )

    def _may_speak(self, identity: Hashable) -> bool:
        """A token bucket, kept as the time at which it will be full again."""
        now = time.monotonic()
        full_at = max(self._paid_until.get(identity) or now, now) + REFILL_SECONDS
        if allowed := full_at - now <= BURST * REFILL_SECONDS:
            self._paid_until.put(identity, full_at)
        return allowed

    async def _write(self, event: Json) -> None:
        if event["count"] > 1:
            with suppress(NotFound):  # The first has expired, or was lost.
                repeat = {key: event[key] for key in ("count", "lastTimestamp")}
                await self._client.patch(EVENTS, key_of(event), repeat)
                return
        await self._client.create(EVENTS, event)


@dataclass
class _Series:
    key: Key
    since: str
    count: int = 0


class _Recent(Generic[V]):
    """A map that forgets what was put in long ago, or longest ago if it is full."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, tuple[V, float]] = OrderedDict()

    def get(self, key: Hashable) -> V | None:
        return self._values[key][0] if key in self._values else None

    def put(self, key: Hashable, value: V) -> None:
        now = time.monotonic()
        self._values[key] = value, now + REMEMBERED_SECONDS
        self._values.move_to_end(key)
        while len(self._values) > MOST_REMEMBERED or next(iter(self._values.values()))[1] < now:
            self._values.popitem(last=False)
