"""A watch: what exists, if asked for, and then exactly what follows, in order and with no gap."""

import asyncio
import random
from collections.abc import AsyncGenerator, Iterable, Iterator
from dataclasses import replace
from typing import Any

from wherry.api.errors import ApiError, Expired
from wherry.api.objects import Json, encode

from .call import Call, Server
from .options import ListOptions, list_options
from .presentation import Presenter
from .reads import as_new_as
from .replies import Streamed
from .resource import Resource
from .sieve import Sieve
from .store.shelf import Shelf
from .store.watcher import Notice, Watcher

BOOKMARK_SECONDS = 30
DEFAULT_SECONDS, MOST_SECONDS = (1800, 3600), 86400  # Ending now and then checks the rights again.
STALLED_SECONDS = 15
PIECE_BYTES = 256 << 10
# A write costs both ends far more than an event does. So after a burst of single events, those of
# a busy watch are gathered for a moment and sent together. The more watches get the same events,
# the longer the moment, or writing to them all would take the whole of it.
BURST_SECONDS = 0.45  # Of pace that a quiet watch saves up.
LEAST_PACE_SECONDS, MOST_PACE_SECONDS, PACE_SECONDS_A_WATCHER = 0.03, 0.1, 0.003
INITIAL_END = {"k8s.io/initial-events-end": "true"}


async def watch(call: Call, resource: Resource[Any]) -> Streamed:
    options, presenter = list_options(call, resource), Presenter(call, resource)
    store = call.server.store
    if options.initial_events or not options.version:
        await as_new_as(store, options.version)
    else:
        await store.follower.connected()
    # The reply's head goes out before the generator starts, and the client may write at once.
    start = options.version or store.cache.revision
    events = _events(call.server, resource, options, start, presenter)
    return Streamed(events, patience_seconds=STALLED_SECONDS)


async def _events(
    server: Server, resource: Resource[Any], options: ListOptions, start: int, presenter: Presenter
) -> AsyncGenerator[bytes]:
    store = server.store

    def bookmark(**metadata: Any) -> bytes:
        """Only for when nothing waits to be sent, or a client would resume past it."""
        now: Json = {"resourceVersion": str(max(store.cache.revision, start)), **metadata}
        return _line(b"BOOKMARK", presenter.bookmark(now))

    if not server.catalog.is_current(resource):
        return
    shelf = store.shelf(resource.stored.kind)
    if sieve := Sieve.needed_for(resource, options.query):
        options = replace(options, query=sieve.query)
    try:
        backlog = _backlog(shelf, options, start)
    except Expired as error:
        yield _line(b"ERROR", encode(error.status()))
        return
    initial_end = bookmark(annotations=INITIAL_END) if options.mark_initial_end else b""

    loop, watcher = asyncio.get_running_loop(), Watcher(options.query, after=start)
    asked = options.timeout_seconds or random.uniform(*DEFAULT_SECONDS)
    ends_at = loop.time() + min(asked, MOST_SECONDS)
    shelf.attach(watcher)  # With no await since `_backlog`, so nothing falls between them.
    alarm = loop.call_at(due := min(ends_at, loop.time() + BOOKMARK_SECONDS), watcher.wake.set)
    try:
        if sieve and not options.initial_events:
            await sieve.entries(shelf.select(options.query, at=start))
        for piece in _pieces(await _in_version(resource, sieve, backlog), presenter):
            yield piece
        del backlog
        yield initial_end
        next_write = float("-inf")
        while not watcher.is_over:
            await watcher.wake.wait()
            notices, is_due = watcher.take(), loop.time() >= due - 0.01  # Timers ring early.
            mark = bookmark() if is_due and options.bookmarks and not watcher.closed else b""
            for piece in _pieces(await _in_version(resource, sieve, notices), presenter):
                yield piece
            if is_due:
                yield mark
                if due >= ends_at:
                    return
                due = min(ends_at, loop.time() + BOOKMARK_SECONDS)
                alarm = loop.call_at(due, watcher.wake.set)
            now = loop.time()
            if (next_write := paced(next_write, now, watcher.audience)) > now:
                await asyncio.sleep(next_write - now)
    except ApiError as error:  # From a conversion webhook.
        yield _line(b"ERROR", encode(error.status()))
    finally:
        alarm.cancel()
        shelf.detach(watcher)


def paced(allowed_at: float, now: float, audience: int) -> float:
    """When a watch may write next, having used the write that it was allowed at that time."""
    pace = min(max(audience * PACE_SECONDS_A_WATCHER, LEAST_PACE_SECONDS), MOST_PACE_SECONDS)
    return max(allowed_at, now - BURST_SECONDS) + pace


def _backlog(shelf: Shelf, options: ListOptions, start: int) -> list[Notice]:
    if options.initial_events:
        return [(b"ADDED", entry.data) for entry in shelf.select(options.query)]
    seen = (event.seen_through(options.query) for event in shelf.events_after(start))
    return list(filter(None, seen))


async def _in_version(
    resource: Resource[Any], sieve: Sieve | None, notices: list[Notice]
) -> Iterable[Notice]:
    if not (resource.definition and notices):
        return notices
    types, items = zip(*notices, strict=True)
    # A deleted object shows the revision of its deletion, not that of its last write.
    served = await resource.definition.served(items, recheck=b"DELETED" in types)
    converted = zip(types, served, strict=True)
    return sieve.notices(converted) if sieve else converted


def _pieces(notices: Iterable[Notice], presenter: Presenter) -> Iterator[bytes]:
    """Events that are ready together go in one write."""
    lines, size = [], 0
    for type_, data in notices:
        lines.append(_line(type_, presenter.object(data)))
        if (size := size + len(data)) >= PIECE_BYTES:
            yield b"".join(lines)
            lines, size = [], 0
    if lines:
        yield b"".join(lines)


def _line(type_: bytes, data: bytes) -> bytes:
    return b'{"type":"%b","object":%b}\n' % (type_, data)
