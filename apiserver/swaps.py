"""The compare-and-swap loop that every write goes through.

A decision is first made on the cache, which may lag. If it ends in a write, etcd checks it. If it
ends in anything else (a refusal, no change, a dry run), we check that the cache was current.
"""

import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from wherry.api.errors import ApiError, BadRequest, Timeout, Unavailable, conflict
from wherry.api.extensions import LOOP_HEADER, TERM_HEADER, UNCHANGED_HEADER
from wherry.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, NAMESPACES
from wherry.api.objects import Json, Key, encode, identical

from .call import Call
from .catalog import Redefined
from .options import MOST_MANAGER_BYTES, manager_of
from .reads import in_version
from .resource import Resource
from .store import keys
from .store.entries import Entry
from .store.envelope import FORMAT, Stamp
from .store.store import Outdated
from .store.transactions import Write

CONTENTION_SECONDS = 30
_TERM = re.compile(r"([^/]+)/([^/]+)@([0-9]{1,18})")
_UNCHANGED = re.compile(r"([^/]+)/([^/]*)/([^/]+)@([0-9]{1,18})")


@dataclass(frozen=True)
class Decision:
    old: Json | None
    new: Json  # If it is `old` itself, nothing is written.
    remove: bool = False  # Then `new` is only what the client is shown.


@dataclass(frozen=True)
class Outcome:
    data: bytes  # The object afterwards, or its last state, as a `Presenter` takes it.
    created: bool = False
    removed: bool = False


Decide = Callable[[Entry | None], Awaitable[Decision]]


async def swap(call: Call, resource: Resource[Any], key: Key, decide: Decide) -> Outcome:
    store, guards = call.server.store, _guards(call)
    gives_up_at = time.monotonic() + CONTENTION_SECONDS
    namespace = keys.object_key(NAMESPACES.resource, Key("", key.namespace))
    while time.monotonic() < gives_up_at:
        entry = store.entry(resource.stored.kind, key)
        # Nothing may slip into a namespace between its deletion and the sweep that empties it.
        home = (
            {namespace: store.cache.revision_of(namespace)} if key.namespace and not entry else {}
        )
        home |= _definition_guard(call, resource)
        try:
            decision = await decide(entry and await in_version(resource, entry))
        except Unavailable:
            raise
        except ApiError:
            if await _was_current(call, resource, key, entry):
                raise
            continue
        unchanged = decision.new is decision.old and not decision.remove
        if unchanged and entry and await _needs_migrating(resource, entry, decision.new):
            unchanged = False
        if unchanged or call.dry_run:
            if await _was_current(call, resource, key, entry):
                call.revision = entry.revision if entry and unchanged else 0
                return _outcome(decision, encode(_stored(resource, decision.new)))
            continue
        try:
            return await _commit(call, resource, key, decision, home | guards)
        except Outdated:
            for place, revision in guards.items():
                if store.cache.revision_of(place) != revision:
                    why = f"the write relied on {place} at revision {revision}, which has changed"
                    raise conflict(resource.kind, key.name, why) from None
    raise Timeout(f"{key} changed under every attempt to write it", retryAfterSeconds=1)


def served(resource: Resource[Any], entry: Entry) -> Json:
    """A new tree, in the version that the request speaks."""
    thing = entry.decoded()
    return resource.conversion.from_stored(thing) if resource.conversion else thing


def _definition_guard(call: Call, resource: Resource[Any]) -> dict[str, int]:
    """So an object that is newer than its definition fits it, and none outlives it."""
    if not resource.definition:
        return {}
    if not call.server.catalog.is_current(resource):
        raise Redefined
    place = keys.object_key(CUSTOM_RESOURCE_DEFINITIONS.resource, Key("", resource.kind.resource))
    return {place: call.server.store.cache.revision_of(place)}


async def _needs_migrating(resource: Resource[Any], entry: Entry, thing: Json) -> bool:
    """A write that changes nothing is how custom objects are moved to a new storage version."""
    if not resource.definition:
        return False
    return not identical(await resource.definition.stored(thing), entry.decoded())


async def _commit(
    call: Call, resource: Resource[Any], key: Key, decision: Decision, guards: dict[str, int]
) -> Outcome:
    old, new = decision.old and _stored(resource, decision.old), _stored(resource, decision.new)
    if resource.definition and not decision.remove:
        new = await resource.definition.stored(new)
    loop = call.headers.get(LOOP_HEADER, "")[:MOST_MANAGER_BYTES]
    stamp = Stamp(FORMAT, call.user.name, manager_of(call), round(time.time(), 6), loop=loop)
    write = Write(resource.stored, key, old, None if decision.remove else new, stamp, guards)
    revision, data = await call.server.store.commit(write)
    call.revision = max(call.revision, revision)
    if decision.remove:
        data = encode({**new, "metadata": {**new["metadata"], "resourceVersion": str(revision)}})
    elif resource.definition:
        [data] = await resource.definition.served([data])
    return _outcome(decision, data)


def _outcome(decision: Decision, data: bytes) -> Outcome:
    return Outcome(data, created=decision.old is None, removed=decision.remove)


def _stored(resource: Resource[Any], thing: Json) -> Json:
    return resource.conversion.to_stored(thing) if resource.conversion else thing


async def _was_current(call: Call, resource: Resource[Any], key: Key, entry: Entry | None) -> bool:
    """A refusal can also rest on a claim that has just been released."""
    store = call.server.store
    released_at = store.cache.released_at
    await store.sync()
    same_object = store.entry(resource.stored.kind, key) is entry
    is_current = call.server.catalog.is_current(resource)
    return same_object and is_current and store.cache.released_at == released_at


def _guards(call: Call) -> dict[str, int]:
    guards = {}
    if text := call.headers.get(TERM_HEADER):
        if not (term := _TERM.fullmatch(text)):
            raise BadRequest(f"the header {TERM_HEADER} must be NAMESPACE/LEASE@TERM")
        guards[keys.term_key(Key(term[1], term[2]))] = int(term[3])
    if text := call.headers.get(UNCHANGED_HEADER):
        if not (other := _UNCHANGED.fullmatch(text)):
            raise BadRequest(
                f"the header {UNCHANGED_HEADER} must be RESOURCE/NAMESPACE/NAME@VERSION"
            )
        guards[keys.object_key(other[1], Key(other[2], other[3]))] = int(other[4])
    return guards
