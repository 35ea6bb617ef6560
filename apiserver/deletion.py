"""Deleting. An object that something still needs is only marked, and goes once it is released.

Finalizers hold it until each one's controller has cleaned up, and a grace period holds a pod until
its kubelet confirms. The server never removes it just because the time has passed.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from wherry.api import times
from wherry.api.errors import ApiError, NotFound, not_found
from wherry.api.objects import Json, Key, Object, editable, is_deleting

from .admission import chain as admission
from .admission.step import Change
from .call import Call
from .catalog import Redefined
from .metadata import check_preconditions
from .options import DeleteOptions
from .parts import put
from .resource import Resource
from .store.entries import Entry
from .swaps import Decision, Outcome, served, swap

COLLECTOR_FINALIZERS = {"Orphan": "orphan", "Foreground": "foregroundDeletion"}
MOST_GRACE_SECONDS = 100 * 365 * 86400  # So that the date can still be written.
PARALLEL_DELETES = 16


def marked(resource: Resource[Any], old: Object, options: DeleteOptions, now: datetime) -> Json:
    """The object as a DELETE leaves it. A second DELETE can shorten the grace, never extend it."""
    new = editable(old)
    metadata = new["metadata"]
    decided = is_deleting(old) or {*metadata.get("finalizers", ())} & {
        *COLLECTOR_FINALIZERS.values()
    }
    if policy := options.propagation or (None if decided else resource.default_propagation):
        wanted = COLLECTOR_FINALIZERS.get(policy)
        unwanted = set(COLLECTOR_FINALIZERS.values()) - {wanted}
        kept = [each for each in metadata.get("finalizers", ()) if each not in unwanted]
        put(
            metadata,
            "finalizers",
            kept + ([wanted] if wanted and wanted not in kept else []) or None,
        )

    asked = options.grace_seconds
    asked = 1 if asked is not None and asked < 0 else asked
    if not is_deleting(old):
        began, grace = now, resource.grace(old, asked) if resource.grace else 0
        if "generation" in metadata:
            metadata["generation"] += 1
        resource.mark_deleting(new)
    else:
        granted = metadata.get("deletionGracePeriodSeconds", 0)
        began = times.parse_time(metadata["deletionTimestamp"]) - timedelta(seconds=granted)
        grace = granted if asked is None else min(asked, granted)
    grace = min(grace, MOST_GRACE_SECONDS)
    metadata["deletionTimestamp"] = times.format_time(began + timedelta(seconds=grace))
    metadata["deletionGracePeriodSeconds"] = grace
    return new


def is_released(resource: Resource[Any], thing: Object) -> bool:
    metadata = thing["metadata"]
    waits = metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds")
    return is_deleting(thing) and not waits and not resource.held(thing)


async def delete(call: Call, resource: Resource[Any], key: Key, options: DeleteOptions) -> Outcome:
    async def decide(entry: Entry | None) -> Decision:
        if not entry:
            raise not_found(resource.kind, key.name)
        old = served(resource, entry)
        check_preconditions(resource.kind, old, options.uid, options.version)
        change = Change(call, "DELETE", resource.kind, key, "", {}, old, options.given)
        await admission.mutate(change)
        await admission.validate(change)
        new = marked(resource, old, options, times.now())
        if is_released(resource, new):
            return Decision(old, new if resource.grace else old, remove=True)
        return Decision(old, old if new == old else new)

    return await swap(call, resource, key, decide)


async def delete_each(
    call: Call, resource: Resource[Any], entries: Sequence[Entry], options: DeleteOptions
) -> None:
    """One transaction each, since a revision may change only one object."""
    remaining = iter(entries)

    async def work() -> None:
        for entry in remaining:
            with suppress(NotFound):
                await delete(call, resource, entry.key, options)

    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(min(PARALLEL_DELETES, len(entries))):
                tasks.create_task(work())
    except* (ApiError, Redefined) as refusals:
        raise refusals.exceptions[0] from None
