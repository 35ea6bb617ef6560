"""The garbage collector. `garbage` decides; this file looks and acts.

A cache can show that an owner lives, but only a live read that it is gone. Each delete names the
UID and version on which it was decided. An owner that we cannot look up is taken to be alive.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from wherry.api.errors import NotFound
from wherry.api.kinds import Kind
from wherry.api.names import path_segment
from wherry.api.objects import Key, Object, key_of, namespace_of, uid_of, version_of
from wherry.client.controller import Controller
from wherry.client.queue import K

from ..context import Context
from ..edits import amend
from . import garbage
from .catalog import Catalog
from .discovery import GroupKind, group_kind
from .garbage import FOREGROUND, ORPHAN, Standing, is_held_by, owner_uids, references_of

Item = tuple[GroupKind, Key]
Dependent = tuple[Kind[Object], Object]

LOOK_AGAIN = timedelta(seconds=30)  # For an owner that no cache of ours shows.
SYNC_SECONDS = 5  # A kind that cannot be listed holds up a foreground deletion no longer.
STUCK_SECONDS = 30  # The informer of a kind that has just gone will never catch up.
MOST_REMEMBERED = 1024


class Collector:
    def __init__(self, context: Context, catalog: Catalog) -> None:
        self._client, self._now, self._catalog = context.client, context.now, catalog
        self._events = context.events("garbage-collector-controller")
        self._controller = Controller("garbage", self._reconcile, workers=16, now=context.now)
        self._gone: dict[tuple[GroupKind, Key, str], None] = {}  # 2,000 pods need but one read.
        self._seen_deleted: dict[str, None] = {}  # UIDs, for owners whose kind goes with them.
        self._unknown_kinds: dict[GroupKind, None] = {}
        catalog.listen(self._changed)

    async def run(self) -> None:
        await self._controller.run()

    def _changed(self, kind: Kind[Object], old: Object | None, new: Object | None) -> None:
        if old and new and _ties(old) == _ties(new):
            return
        add = self._controller.queue.add
        if new and (references_of(new) or _is_held(new)):
            add(_item(kind, new))
        if old:
            for reference in references_of(old):
                if (owner := self._cached_owner(old, reference)) and _is_held(owner):
                    add((group_kind(reference), key_of(owner)))
        if (thing := new or old) and (new is None or is_held_by(new, FOREGROUND)):
            for dependent in self._dependents(thing):
                add(_item(*dependent))
                if new is None:
                    _remember(self._seen_deleted, uid_of(thing))

    async def _reconcile(self, item: Item) -> datetime | None:
        if (informer := self._catalog.informers.get(item[0])) is None:
            return None
        # This also sets our pace: deletes that outran the watches would delay everyone's reads.
        async with asyncio.timeout(STUCK_SECONDS):
            await informer.caught_up()
        if (thing := informer.get(item[1])) is None:
            return None
        if is_held_by(thing, ORPHAN):
            await self._orphan_dependents(thing)
            await self._release(informer.kind, thing, ORPHAN)
        elif is_held_by(thing, FOREGROUND) and not await self._is_blocked(thing):
            await self._release(informer.kind, thing, FOREGROUND)
        elif references_of(thing):
            return await self._collect(informer.kind, thing)
        return None

    async def _collect(self, kind: Kind[Object], thing: Object) -> datetime | None:
        references = references_of(thing)
        owners = [await self._standing(kind, thing, each) for each in references]
        match garbage.plan(thing, owners, has_dependents=any(self._dependents(thing))):
            case garbage.Delete(propagation):
                await self._client.delete(
                    kind,
                    key_of(thing),
                    uid=uid_of(thing),
                    version=version_of(thing),
                    propagation=propagation,
                )
            case garbage.KeepOwners(kept):
                await self._set_owners(kind, thing, kept)
            case None if not all(self._cached_owner(thing, each) for each in references):
                return self._now() + LOOK_AGAIN
        return None

    async def _standing(self, kind: Kind[Object], thing: Object, reference: Object) -> Standing:
        if cached := self._cached_owner(thing, reference):
            return garbage.standing(reference, cached)
        name = group_kind(reference)
        if (served := self._catalog.discovery.kinds.get(name)) is None:
            if name not in self._unknown_kinds:
                _remember(self._unknown_kinds, name)
                self._catalog.doubt()
            return self._as_witnessed(reference)
        if served.kind.namespaced and not kind.namespaced:
            message = f"{reference['kind']} {reference['name']} is namespaced and cannot own this"
            about = {**thing, "apiVersion": kind.api_version, "kind": kind.name}
            self._events.warning(about, "OwnerRefInvalidNamespace", message)
            return Standing.LIVING
        return await self._read_standing(served.kind, thing, reference)

    async def _read_standing(self, kind: Kind[Object], thing: Object, ref: Object) -> Standing:
        key = _owner_key(kind, thing, ref)
        identity = group_kind(ref), key, ref["uid"]
        if identity in self._gone or path_segment(key.name):
            return Standing.GONE
        try:
            standing = garbage.standing(ref, await self._client.get(kind, key))
        except NotFound as error:
            if not error.details.get("name"):  # It is this version of the kind that has gone.
                self._catalog.doubt()
                return self._as_witnessed(ref)
            standing = Standing.GONE
        if standing is Standing.GONE:
            _remember(self._gone, identity)
        return standing

    def _as_witnessed(self, reference: Object) -> Standing:
        return Standing.GONE if reference["uid"] in self._seen_deleted else Standing.LIVING

    async def _is_blocked(self, owner: Object) -> bool:
        def as_cached() -> bool:
            dependents = (each for _, each in self._dependents(owner))
            return garbage.is_blocked(owner, dependents, self._cached_owner)

        if as_cached():
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(SYNC_SECONDS):
                for informer in list(self._catalog.informers.values()):
                    await informer.synced.wait()
                    await informer.caught_up()
        return as_cached()

    async def _orphan_dependents(self, owner: Object) -> None:
        """From live lists: a dependent that our caches lack would be deleted once it showed up."""
        namespace = namespace_of(owner)
        for informer in list(self._catalog.informers.values()):
            kind = informer.kind
            if (namespace and not kind.namespaced) or self._catalog.discovery.is_in_doubt(
                kind.group
            ):
                candidates = informer.index(owner_uids)[uid_of(owner)]
            else:
                candidates = (await self._client.list(kind, namespace=namespace)).items
            for thing in candidates:
                if uid_of(owner) in owner_uids(thing):
                    await self._disown(kind, thing, owner)

    async def _disown(self, kind: Kind[Object], thing: Object, owner: Object) -> None:
        """By a test of the one reference, so that a busy dependent cannot make us start over."""
        path = f"/metadata/ownerReferences/{owner_uids(thing).index(uid_of(owner))}"
        steps = [
            {"op": "test", "path": f"{path}/uid", "value": uid_of(owner)},
            {"op": "remove", "path": path},
        ]
        with suppress(NotFound):
            await self._client.patch(kind, key_of(thing), steps, "json")

    async def _set_owners(self, kind: Kind[Object], thing: Object, kept: Sequence[Object]) -> None:
        await amend(self._client, kind, thing, {"metadata": {"ownerReferences": kept}})

    async def _release(self, kind: Kind[Object], thing: Object, finalizer: str) -> None:
        others = [each for each in garbage.finalizers_of(thing) if each != finalizer]
        await amend(self._client, kind, thing, {"metadata": {"finalizers": others or None}})

    def _cached_owner(self, thing: Object, reference: Object) -> Object | None:
        if (informer := self._catalog.informers.get(group_kind(reference))) is None:
            return None
        owner = informer.get(_owner_key(informer.kind, thing, reference))
        return owner if owner and uid_of(owner) == reference["uid"] else None

    def _dependents(self, owner: Object) -> Iterator[Dependent]:
        uid, namespace = uid_of(owner), namespace_of(owner)
        for informer in self._catalog.informers.values():
            for thing in informer.index(owner_uids)[uid]:
                if namespace in ("", namespace_of(thing)):
                    yield informer.kind, thing


def _item(kind: Kind[Object], thing: Object) -> Item:
    return (kind.group, kind.name), key_of(thing)


def _owner_key(kind: Kind[Object], dependent: Object, reference: Object) -> Key:
    return Key(namespace_of(dependent) if kind.namespaced else "", reference["name"])


def _is_held(thing: Object) -> bool:
    return is_held_by(thing, FOREGROUND) or is_held_by(thing, ORPHAN)


def _ties(thing: Object) -> object:
    """All that the collector cares about."""
    return references_of(thing), is_held_by(thing, FOREGROUND), is_held_by(thing, ORPHAN)


def _remember(memory: dict[K, None], key: K) -> None:
    memory[key] = None
    if len(memory) > MOST_REMEMBERED:
        del memory[next(iter(memory))]
