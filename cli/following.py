"""Follows objects by watching them, across watches that the server ends."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

from wherry.api.errors import Expired, Unavailable
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Key, Object, version_of
from wherry.api.selectors import field_term
from wherry.client import protocol
from wherry.client.blocking import BlockingClient

from .terminal import warn

_PAUSE_SECONDS = 0.5  # Before asking again a server that is away, or that hung up at once.


def deadline_after(seconds: float) -> float:
    return time.monotonic() + seconds


def states(
    client: BlockingClient, kind: Kind[Object], key: Key, deadline: float
) -> Iterator[Object | None]:
    """The object now and after each change, or None while there is none, until the deadline."""
    where = protocol.Filter(namespace=key.namespace, fields=field_term("metadata.name", key.name))
    for things in snapshots(client, kind, where, deadline):
        yield next(iter(things), None)


def snapshots(
    client: BlockingClient, kind: Kind[Object], where: protocol.Filter, deadline: float
) -> Iterator[list[Object]]:
    """All that matches, now and after each change. It outlasts a restart of the server."""
    reached = warned = False
    while not reached or time.monotonic() < deadline:
        try:
            listing = client.list(kind, **where)
            reached = True
            things = {each["metadata"]["uid"]: each for each in listing.items}
            yield list(things.values())
            for event in changes(client, protocol.watch(kind, listing.version, **where), deadline):
                things[event.object["metadata"]["uid"]] = event.object
                if event.type == "DELETED":
                    del things[event.object["metadata"]["uid"]]
                yield list(things.values())
        except Expired:
            continue
        except Unavailable as error:
            if not reached:
                raise
            if time.monotonic() < deadline:
                if not warned:
                    warn(f"{error.message}; still trying")
                warned = True
                time.sleep(_PAUSE_SECONDS)


def changes(
    client: BlockingClient, watch: protocol.Request, deadline: float = math.inf
) -> Iterator[protocol.WatchEvent[Json]]:
    while (left := deadline - time.monotonic()) > 0:
        started, query = time.monotonic(), dict(watch.query)
        patience = left if math.isfinite(left) else None
        query["timeoutSeconds"] = patience and math.ceil(patience)
        decoder = protocol.WatchDecoder[Json]()
        for piece in client.stream(replace(watch, query=query), patience):
            for event in map(decoder.event, decoder.feed(piece)):
                if event.object.get("metadata", {}).get("resourceVersion"):
                    query["resourceVersion"] = version_of(event.object)
                if event.type != "BOOKMARK":
                    yield event
        watch = replace(watch, query=query)
        time.sleep(max(0, started + _PAUSE_SECONDS - time.monotonic()))
