"""Writes each definition's status, and empties one that is being deleted before it lets it go.

Every API server does this, and compare-and-swap lets one of them win. All take the definitions in
the order of their revisions, so two servers never give one name to two definitions. These writes
skip admission, so that no webhook can hold a definition back.
"""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from typing import Any

from wherry.api import times
from wherry.api.errors import ApiError, NotFound, TooLarge, not_found
from wherry.api.objects import Json, Key, is_deleting

from ..call import Call, Server
from ..catalog import Redefined
from ..deletion import is_released, marked
from ..options import delete_options
from ..parts import put
from ..resource import Resource
from ..store.entries import Entry
from ..swaps import Decision, swap
from ..target import Target
from . import status
from .definition_kind import CUSTOM_RESOURCE_DEFINITION
from .outline import Outline
from .registry import Known, Registry

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
DELETES_AT_ONCE = 16


async def keep_definitions(server: Server, registry: Registry) -> None:
    emptying: dict[str, asyncio.Task[None]] = {}  # By uid.
    async with asyncio.TaskGroup() as tasks:
        while True:
            await registry.changed.wait()
            registry.changed.clear()
            emptying = {uid: task for uid, task in emptying.items() if not task.done()}
            for known in registry.known.values():
                metadata = known.outline.metadata
                if _awaits_cleanup(known.outline) and metadata.uid not in emptying:
                    work = _empty(server, registry, metadata.name, metadata.uid)
                    emptying[metadata.uid] = tasks.create_task(work, name=f"empty {metadata.name}")
            for group in list(registry.unsettled):
                try:
                    await _settle(server, registry, group)
                except ApiError as error:
                    log.warning("cannot write the status of a definition in %s: %s", group, error)
                    await asyncio.sleep(RETRY_SECONDS)
                    registry.changed.set()


async def _settle(server: Server, registry: Registry, group: str) -> None:
    """One write at most, since it changes what is taken. It also brings the next round."""
    members = [each for each in registry.known.values() if each.outline.spec.group == group]
    taken = {n for each in members for n in status.names_in(each.outline.status["acceptedNames"])}
    for known in sorted(members, key=lambda each: each.revision):
        wanted = status.plan(known.outline, taken, times.now())
        if wanted != known.outline.status:
            with suppress(TooLarge):  # It has no room for a status. Others must not wait for it.
                await _amend(server, known, "status", wanted)
                return
    registry.unsettled.discard(group)


async def _empty(server: Server, registry: Registry, name: str, uid: str) -> None:
    """The cache shows every object: none can be created once the definition is marked."""
    changed, wake = server.store.cache.on_change, asyncio.Event()
    if not server.catalog.is_built_in(name):
        changed[name] = wake.set
    registry.listeners.add(wake.set)
    try:
        while (known := registry.known.get(name)) and known.outline.metadata.uid == uid:
            if not _awaits_cleanup(known.outline):
                return
            wake.clear()
            try:
                await _take_cleanup_step(server, known)
            except (ApiError, Redefined) as error:
                log.warning("cannot delete the objects of %s yet: %r", name, error)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                await wake.wait()
    finally:
        registry.listeners.remove(wake.set)
        if changed.get(name) == wake.set:
            del changed[name]


async def _take_cleanup_step(server: Server, known: Known) -> None:
    metadata = known.outline.metadata
    resource = server.catalog.stored(metadata.name)
    is_ours = resource and resource.definition  # Else it was never served, or a built-in kind is.
    entries = list(server.store.cache.shelf(metadata.name).entries.values()) if is_ours else []
    if not (resource and entries):
        others = [each for each in metadata.finalizers if each != status.CLEANUP]
        await _amend(server, known, "metadata.finalizers", others or None)
        return

    unmarked, holders = [], Counter[str]()
    for entry in entries:
        if is_deleting(thing := entry.decoded()):
            holders.update(thing["metadata"].get("finalizers", ()))
        else:
            unmarked.append(entry.key)
    for start in range(0, len(unmarked), DELETES_AT_ONCE):
        batch = (_delete(server, resource, key) for key in unmarked[start:][:DELETES_AT_ONCE])
        for outcome in await asyncio.gather(*batch, return_exceptions=True):
            if outcome:
                raise outcome
    if not unmarked:
        held = ", ".join(f"{name} ({count})" for name, count in sorted(holders.items())[:10])
        why = f"CustomResource deletion is in progress; objects wait for these finalizers: {held}"
        waiting = status.terminating("InstanceDeletionInProgress", why)
        wanted = status.with_conditions(known.outline.status, [waiting], times.now())
        if wanted != known.outline.status:
            await _amend(server, known, "status", wanted)
        await asyncio.sleep(RETRY_SECONDS)  # Counting again for each object would be quadratic.


async def _delete(server: Server, resource: Resource[Any], key: Key) -> None:
    async def decide(entry: Entry | None) -> Decision:
        if not entry:
            raise not_found(resource.kind, key.name)
        new = marked(resource, old := entry.decoded(), delete_options({}), times.now())
        if is_released(resource, new):
            return Decision(old, old, remove=True)
        return Decision(old, old if new == old else new)

    with suppress(NotFound):
        await swap(_own_call(server, resource, key), resource, key, decide)


async def _amend(server: Server, known: Known, path: str, value: Json | list[str] | None) -> None:
    """Only if it is still as we know it. If not, the change brings another round."""
    resource, key = CUSTOM_RESOURCE_DEFINITION, Key("", known.outline.metadata.name)

    async def decide(entry: Entry | None) -> Decision:
        if not entry or entry.revision != known.revision:
            raise not_found(resource.kind, key.name)
        put(new := entry.decoded(), path, value)
        return Decision(entry.decoded(), new, remove=is_released(resource, new))

    with suppress(NotFound):
        await swap(_own_call(server, resource, key), resource, key, decide)


def _awaits_cleanup(outline: Outline) -> bool:
    metadata = outline.metadata
    return bool(metadata.deletion_timestamp) and status.CLEANUP in metadata.finalizers


def _own_call(server: Server, resource: Resource[Any], key: Key) -> Call:
    kind = resource.kind
    target = Target("update", "", kind.group, kind.version, kind.plural, "", *key)
    return Call(server, target, headers={"user-agent": "wherry-apiserver"})
