"""Get and list. Both come from the cache, and differ from etcd only if the client allows that."""

import asyncio
import sys
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from wherry.api.errors import Expired, Timeout, not_found
from wherry.api.objects import Json, encode, key_of, labels_of

from .call import Call
from .options import Continuation, ListOptions, list_options, parse_version
from .resource import Resource
from .sieve import Sieve
from .store.entries import Entry, field_values
from .store.store import Store

FUTURE_PATIENCE_SECONDS = 1


async def get(call: Call, resource: Resource[Any]) -> Entry:
    store, key = call.server.store, call.target.key
    await as_new_as(store, parse_version(call.query.get("resourceVersion")))
    if entry := store.entry(resource.stored.kind, key):
        return await in_version(resource, entry)
    raise not_found(resource.kind, key.name)


async def in_version(resource: Resource[Any], entry: Entry) -> Entry:
    """A custom object may have been stored in another version, or under an earlier schema."""
    if not resource.definition:
        return entry
    [data] = await resource.definition.served([entry.data])
    return entry if data is entry.data else replace(entry, data=data)


async def shown(resource: Resource[Any], entries: Sequence[Entry]) -> Sequence[bytes]:
    items = [entry.data for entry in entries]
    return await resource.definition.served(items) if resource.definition else items


async def observed(call: Call, resource: Resource[Any]) -> list[bytes]:
    """Those that the call asks for, of a kind whose objects are made for each read."""
    assert resource.observe
    query = list_options(call, resource).query
    found = [
        encode(thing)
        for thing in await resource.observe(call)
        if query.labels.matches(labels_of(thing))
        and query.fields.matches(field_values(key_of(thing), thing, resource.fields))
    ]
    if call.target.verb == "get" and not found:
        raise not_found(resource.kind, call.target.name)
    return found


async def list_(
    store: Store, resource: Resource[Any], options: ListOptions
) -> tuple[list[Entry], Json]:
    """One page, and the list's metadata. Later pages undo what has happened since the first."""
    going_on = options.continuation
    version = (going_on.revision or None) if going_on else options.version
    await as_new_as(store, version)
    at = version if version and (going_on or options.exact) else store.cache.revision
    after = going_on.after if going_on else None
    sieve = Sieve.needed_for(resource, options.query)
    shelf = store.shelf(resource.stored.kind)
    most = options.limit + 1 if 0 < options.limit < sys.maxsize and not sieve else None
    try:
        found = shelf.select((sieve or options).query, at, after, most)
    except Expired as error:
        raise _list_expired(going_on) if going_on else error from None
    if sieve:
        found = await sieve.entries(found)
    metadata: Json = {"resourceVersion": str(at)}
    if 0 < options.limit < len(found):
        del found[options.limit :]
        metadata["continue"] = Continuation(at, found[-1].key).token()
        if not (options.query.labels.requirements or options.query.fields.requirements):
            metadata["remainingItemCount"] = shelf.count(options.query.namespace, at, found[-1].key)
    return found, metadata


async def as_new_as(store: Store, version: int | None) -> None:
    """No version means the latest, which only etcd can vouch for. Version 0 means any."""
    if version is None or version > store.cache.revision:
        await store.sync()
    if version and version > store.cache.revision:
        await asyncio.sleep(FUTURE_PATIENCE_SECONDS)
        if version > (current := store.cache.revision):
            cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
            message = f"Timeout: Too large resource version: {version}, current: {current}"
            raise Timeout(message, causes=[cause], retryAfterSeconds=1)


def _list_expired(going_on: Continuation) -> Expired:
    error = Expired(
        "The provided continue parameter is too old to display a consistent list result. "
        "Start a new list without it, or use the continue token in this response to get the "
        "remaining items as they are now."
    )
    error.metadata = {"continue": Continuation(0, going_on.after).token()}
    return error
