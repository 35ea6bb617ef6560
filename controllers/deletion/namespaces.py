"""Empties a deleted namespace, then lets it go.

Pods go first, so that none outlives the policies that confine it. While objects remain we look at
caches and wake when they change. Only fresh discovery and live lists can prove that none does.
"""

from contextlib import suppress
from datetime import datetime, timedelta

from wherry.api.errors import ApiError, NotFound
from wherry.api.kinds import NAMESPACES, PODS, Kind
from wherry.api.objects import (
    Key,
    Object,
    dig,
    is_deleting,
    key_of,
    name_of,
    namespace_of,
    uid_of,
)
from wherry.api.types import Namespace
from wherry.client import protocol
from wherry.client.controller import Controller

from ..context import Context
from ..edits import write_status
from .catalog import Catalog
from .discovery import Discovery, Served, discover
from .remains import Remains, status

FINALIZER = "kubernetes"
GATHER_SECONDS = 0.05  # So that a thousand pods that end together cost a few looks.
LOOK_AGAIN = timedelta(seconds=5)  # For what no watch reports, such as the end of a refusal.


class NamespaceSweeper:
    def __init__(self, context: Context, catalog: Catalog) -> None:
        self._client, self._now, self._catalog = context.client, context.now, catalog
        self._namespaces = context.informers.of(NAMESPACES)
        self._controller = Controller("namespace", self._reconcile, now=context.now)
        self._controller.reads(self._namespaces)
        self._namespaces.listen(self._namespace_changed)
        catalog.listen(self._content_changed)

    async def run(self) -> None:
        await self._catalog.ready.wait()
        await self._controller.run()

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if (namespace := new or old) and is_deleting(namespace):
            self._controller.queue.add_after(name_of(namespace), GATHER_SECONDS)

    def _content_changed(self, kind: Kind[Object], old: Object | None, new: Object | None) -> None:
        if name := namespace_of(new or old or {}):
            namespace = self._namespaces.get(Key("", name))
            if namespace is None or is_deleting(namespace):
                self._controller.queue.add_after(name, GATHER_SECONDS)

    async def _reconcile(self, name: str) -> datetime | None:
        if (namespace := self._namespaces.get(Key("", name))) is None:
            await self._remove_stragglers(name)
            return None
        if not is_deleting(namespace) or FINALIZER not in dig(namespace, "spec.finalizers", ()):
            return None
        live = await self._client.find(NAMESPACES, Key("", name))
        if live is None or uid_of(live) != uid_of(namespace):
            return None  # A collection's delete has no precondition, and a namesake is not ours.
        remains = await self._sweep(name, self._catalog.discovery, live=False)
        if not any(remains.objects.values()):
            remains = await self._sweep(name, await discover(self._client), live=True)
        live = await write_status(
            self._client, NAMESPACES, live, status(live, remains, self._now())
        )
        if remains:
            by_watch = not (remains.refusals or remains.undiscovered) and all(
                self._cached(kind, name) for kind, things in remains.objects.items() if things
            )
            return None if by_watch else self._now() + LOOK_AGAIN
        others = [each for each in dig(live, "spec.finalizers", ()) if each != FINALIZER]
        finished = {**live, "spec": {"finalizers": others}}
        await self._client.replace(NAMESPACES, finished, subresource="finalize")
        return None

    async def _sweep(self, name: str, discovery: Discovery, *, live: bool) -> Remains:
        remains = Remains(undiscovered=discovery.failures)
        wanted = {"list", "delete"}
        kinds = [e for e in discovery.kinds.values() if e.kind.namespaced and e.verbs >= wanted]
        for served in sorted(kinds, key=lambda each: each.kind != PODS):
            try:
                with suppress(NotFound):  # The kind has just been removed.
                    remains.objects[served.kind] = await self._empty(served, name, live=live)
            except ApiError as error:
                remains.refusals.append(error.message)
            if served.kind == PODS and (remains.objects.get(PODS) or remains.refusals):
                break
        return remains

    async def _empty(self, served: Served, name: str, *, live: bool) -> list[Object]:
        """Delete the namespace's objects of one kind, and return those that linger."""
        kind = served.kind
        things = None if live else self._cached(kind, name)
        if things is None:
            things = (await self._client.list(kind, namespace=name)).items
        if not (untouched := [each for each in things if not is_deleting(each)]):
            return things
        if "deletecollection" in served.verbs:
            path, policy = protocol.path(kind, name), {"propagationPolicy": "Background"}
            await self._client.send(protocol.Request("DELETE", path, policy, writes=kind))
        else:
            for thing in untouched:
                await self._delete(kind, thing)
        return (await self._client.list(kind, namespace=name)).items

    async def _remove_stragglers(self, name: str) -> None:
        """A create that was admitted just before its namespace was deleted can land after it."""
        stragglers = [
            (informer.kind, thing)
            for informer in self._catalog.informers.values()
            for thing in informer.in_namespace(name)
            if not is_deleting(thing)
        ]
        if stragglers and await self._client.find(NAMESPACES, Key("", name)) is None:
            for kind, thing in stragglers:
                await self._delete(kind, thing)

    async def _delete(self, kind: Kind[Object], thing: Object) -> None:
        with suppress(NotFound):
            await self._client.delete(
                kind, key_of(thing), uid=uid_of(thing), propagation="Background"
            )

    def _cached(self, kind: Kind[Object], name: str) -> list[Object] | None:
        informer = self._catalog.informers.get((kind.group, kind.name))
        return informer.in_namespace(name) if informer and informer.synced.is_set() else None
