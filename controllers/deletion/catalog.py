"""A cache of every kind that the API serves, following kinds as they come and go.

Where another loop has an informer, that one is used. For the rest only metadata is kept.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from wherry.api.errors import ApiError
from wherry.api.kinds import Kind
from wherry.api.objects import Object
from wherry.client.asynchronous import Client
from wherry.client.informer import Informer

from ..informers import SharedInformers
from .discovery import Discovery, GroupKind, Served, discover

log = logging.getLogger(__name__)

Listener = Callable[[Kind[Object], Object | None, Object | None], None]  # (kind, old, new)

EVENT_KINDS = {("", "Event"), ("events.k8s.io", "Event")}  # Many, and they expire by themselves.
MAKERS_OF_KINDS = {
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "APIService"),
}
RETRY_SECONDS = 2
RECHECK_SECONDS = 300  # An extension's server can gain a kind with no event to tell us.
_KEPT = (
    *("name", "namespace", "uid", "resourceVersion"),
    *("ownerReferences", "finalizers", "deletionTimestamp"),
)


class Catalog:
    def __init__(self, client: Client, shared: SharedInformers) -> None:
        self.discovery = Discovery({}, {})
        self.informers: dict[GroupKind, Informer[Object]] = {}
        self.ready = asyncio.Event()  # Set after the first discovery.
        self._client, self._shared = client, shared
        self._listeners: list[Listener] = []
        self._following: dict[GroupKind, asyncio.Task[None]] = {}
        self._outdated = asyncio.Event()

    def listen(self, listener: Listener) -> None:
        """To every object of every kind. Call it before `run`."""
        self._listeners.append(listener)

    def doubt(self) -> None:
        """Ask for discovery soon: there is a sign of a kind that we do not know."""
        self._outdated.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            prompted = False
            while True:
                self._outdated.clear()
                complete = await self._refresh(tasks)
                # The API may list a new kind a moment after the event, so look once more.
                pause = RECHECK_SECONDS if complete and not prompted else RETRY_SECONDS
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._outdated.wait(), pause)
                prompted = self._outdated.is_set()

    async def _refresh(self, tasks: asyncio.TaskGroup) -> bool:
        try:
            self.discovery = found = await discover(self._client)
        except ApiError as error:
            log.warning("cannot discover the API's kinds, will keep trying: %s", error)
            return False
        wanted = {name: each.kind for name, each in found.kinds.items() if _is_cached(name, each)}
        for name, task in list(self._following.items()):
            if wanted.get(name) != self.informers[name].kind and not found.is_in_doubt(name[0]):
                task.cancel()
                del self._following[name], self.informers[name]
        for name, kind in wanted.items():
            if name not in self.informers:
                informer = self._shared.existing(kind)
                if informer is None:
                    informer = _MetadataInformer(self._client, kind)
                    self._following[name] = tasks.create_task(informer.run(), name=kind.resource)
                self.informers[name] = informer
                informer.listen(partial(self._announce, kind))
        self.ready.set()
        return not found.failures

    def _announce(self, kind: Kind[Object], old: Object | None, new: Object | None) -> None:
        if (kind.group, kind.name) in MAKERS_OF_KINDS:
            self.doubt()
        for listener in self._listeners:
            listener(kind, old, new)


class _MetadataInformer(Informer[Object]):
    """It asks for whole objects, which the server need not parse, and drops the rest itself."""

    def kept_of(self, thing: Object) -> Object:
        metadata = thing["metadata"]
        return {"metadata": {key: metadata[key] for key in _KEPT if key in metadata}}


def _is_cached(name: GroupKind, served: Served) -> bool:
    return served.verbs >= {"list", "watch", "delete"} and name not in EVENT_KINDS
