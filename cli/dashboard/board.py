"""The cards of all that the caller may watch, kept current, and the news for each open page."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from wherry.api import times
from wherry.api.errors import ApiError, Forbidden, NotFound, Unauthorized, Unreachable
from wherry.api.kinds import PODS, Kind
from wherry.api.metrics import NODE_METRICS, POD_METRICS
from wherry.api.objects import Json, Object, encode, uid_of
from wherry.client import protocol
from wherry.client.asynchronous import Client
from wherry.client.informer import Informer

from .cards import KINDS, card
from .plots import CLUSTER, Plots, Use, use_of

GATHER_SECONDS, USE_SECONDS, ANSWER_SECONDS = 0.05, 5, 4
MOST_UNSENT = 500  # A page that falls so far behind is cut off, and then starts afresh.

News = asyncio.Queue[bytes | None]


class Board:
    def __init__(self, client: Client, namespace: str) -> None:
        """Of a kind that the caller may not list everywhere, it shows those in `namespace`."""
        self.plots = Plots()
        self.filled = asyncio.Event()
        self._client, self._namespace = client, namespace
        self._scopes: dict[Kind[Object], str] = {}
        self._cards: dict[str, Json] = {}
        self._use: Use = {}
        self._trouble = ""
        self._changed: dict[str, tuple[Kind[Object], Object | None]] = {}
        self._woken = asyncio.Event()
        self._pages: set[News] = set()

    async def find_rights(self) -> None:
        for kind in KINDS:
            for namespace in ["", self._namespace] if kind.namespaced else [""]:
                with suppress(Forbidden, NotFound):
                    await self._client.send(protocol.list_(kind, {"limit": 1}, namespace=namespace))
                    self._scopes[kind] = namespace
                    break

    async def run(self) -> None:
        informers = [
            Informer(self._client, kind, namespace=at) for kind, at in self._scopes.items()
        ]
        async with asyncio.TaskGroup() as tasks:
            for each in informers:
                each.listen(partial(self._hear, each.kind))
                tasks.create_task(each.run(), name=f"informer/{each.kind.resource}")
            for each in informers:
                await each.synced.wait()
            self._tell_changes()
            self.filled.set()
            tasks.create_task(self._follow_use(), name="use")
            while await self._woken.wait():
                self._woken.clear()
                self._tell_changes()
                await asyncio.sleep(GATHER_SECONDS)

    @contextmanager
    def subscription(self) -> Iterator[News]:
        """It begins with all that there is. None ends it."""
        news = News()
        whole = {
            "afresh": True,
            "put": list(self._cards.values()),
            "hidden": [kind.resource for kind in KINDS if kind not in self._scopes],
            "confinedTo": self._namespace if any(self._scopes.values()) else "",
        }
        news.put_nowait(encode(whole | {"use": self._use, "trouble": self._trouble}))
        self._pages.add(news)
        try:
            yield news
        finally:
            self._pages.discard(news)

    def _hear(self, kind: Kind[Object], old: Object | None, new: Object | None) -> None:
        self._changed[uid_of(new or old or {})] = kind, new
        self._woken.set()

    def _tell_changes(self) -> None:
        changed, self._changed = self._changed, {}
        put, drop, now = [], [], times.now()
        for uid, (kind, thing) in changed.items():
            if not thing:
                self._cards.pop(uid, None)
                self.plots.forget(uid)
                drop.append(uid)
            elif (new := card(kind, thing, now)) != self._cards.get(uid):
                put.append(new)
                self._cards[uid] = new
                if "desired" in new:
                    counts = {name: new[name] for name in ("desired", "actual")}
                    self.plots.note(uid, now.timestamp(), counts)
        levels = [each["level"] for each in self._cards.values() if each["kind"] == "Pod"]
        counts = {"desired": len(levels) - levels.count("idle"), "actual": levels.count("ok")}
        self.plots.note(CLUSTER, now.timestamp(), counts)
        if put or drop:
            self._tell({"put": put, "drop": drop})

    async def _follow_use(self) -> None:
        """The metrics API has no watch. To ask it also tells whether the server still answers."""
        while True:
            before = self._use
            try:
                pods = await self._measured(POD_METRICS, self._scopes.get(PODS, self._namespace))
                nodes = await self._measured(NODE_METRICS, "")
                self._use, self._trouble = use_of(self._cards, nodes, pods), ""
            except ApiError as error:
                self._use, self._trouble = {}, error.message
            for uid in (before.keys() | self._use.keys()) & {CLUSTER, *self._cards}:
                use = self._use.get(uid)
                values = {name: use[name] if use else None for name in ("cpu", "memory")}
                self.plots.note(uid, time.time(), values)
            self._tell({"use": self._use, "trouble": self._trouble})
            await asyncio.sleep(USE_SECONDS)

    async def _measured(self, kind: Kind[Object], namespace: str) -> list[Object]:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                reply = await self._client.send(protocol.list_(kind, namespace=namespace))
        except (Unreachable, Unauthorized):
            raise
        except (ApiError, TimeoutError):
            return []
        return list(reply.get("items") or ())

    def _tell(self, news: Json) -> None:
        data = encode(news)
        for page in list(self._pages):
            if page.qsize() >= MOST_UNSENT:
                self._pages.remove(page)
            page.put_nowait(data if page in self._pages else None)
