"""Noticing that a pod's containers have changed.

Docker's events are only wake-ups, since it drops some. A list on a timer, and after each break in
the stream, catches what they miss, and tells whether the daemon still answers.
"""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress

import docker

from ..runtime import Listener, RuntimeFailure
from .documents import POD_UID
from .engine import in_thread, stream

RELIST_SECONDS, LIST_DEADLINE_SECONDS, RECONNECT_SECONDS = 15, 60, 0.5
EVENTS = {"type": ["container", "image"], "event": ["die", "destroy", "load", "tag", "import"]}


async def watch_changes(
    api: docker.APIClient, pods_with_files: Callable[[], Iterable[str]], listener: Listener
) -> None:
    list_due = asyncio.Event()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_follow_events(api, listener, list_due), name="docker/events")
        before: dict[str, set[tuple[str, str]]] = {}
        while True:
            try:
                states = await _states(api, pods_with_files())
            except RuntimeFailure as error:
                listener.health_changed(f"container runtime is down: {error}")
            else:
                listener.health_changed("")
                for uid in states | before:
                    if states.get(uid) != before.get(uid):
                        listener.pod_changed(uid)
                before = states
            with suppress(TimeoutError):
                await asyncio.wait_for(list_due.wait(), RELIST_SECONDS)
            list_due.clear()


async def _states(api: docker.APIClient, uids: Iterable[str]) -> dict[str, set[tuple[str, str]]]:
    listed = await in_thread(
        lambda: api.containers(all=True, filters={"label": POD_UID}), LIST_DEADLINE_SECONDS
    )
    states: dict[str, set[tuple[str, str]]] = {uid: set() for uid in uids}
    for each in listed:
        states.setdefault(each["Labels"][POD_UID], set()).add((each["Id"], each["State"]))
    return states


async def _follow_events(
    api: docker.APIClient, listener: Listener, list_due: asyncio.Event
) -> None:
    while True:
        with suppress(RuntimeFailure):
            async with aclosing(stream(lambda: api.events(filters=EVENTS, decode=True))) as batches:
                await anext(batches)
                list_due.set()  # Whatever happened before this moment, only a list can tell.
                async for batch in batches:
                    for event in batch:
                        if event["Type"] == "image":
                            listener.images_changed()
                        elif uid := event["Actor"]["Attributes"].get(POD_UID):
                            listener.pod_changed(uid)
        list_due.set()
        await asyncio.sleep(RECONNECT_SECONDS)
