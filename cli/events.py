"""`wherry events`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

import typer

from wherry.api import times
from wherry.api.kinds import EVENTS
from wherry.api.objects import Object, dig, namespace_of
from wherry.api.selectors import field_term
from wherry.client import protocol
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .flags import AllNamespaces, NoHeaders, Output, Watch, choice
from .following import changes
from .output import printer
from .terminal import Columns, complain, say

app = typer.Typer()

_HEADER = ["NAMESPACE", "LAST SEEN", "TYPE", "REASON", "OBJECT", "MESSAGE"]
_TYPES = {"normal": "Normal", "warning": "Warning"}


@verb(app, "events")
def events(
    connection: Connection,
    subject: Annotated[
        str, typer.Option("--for", metavar="KIND/NAME", help="Only those about this object.")
    ] = "",
    types: Annotated[str, typer.Option(metavar="LIST", help="Normal, Warning or both.")] = "",
    all_namespaces: AllNamespaces = False,
    watch: Watch = False,
    output: Output = "",
    no_headers: NoHeaders = False,
) -> None:
    """List events, oldest first.

    Examples:
      wherry events --for deployment/web --watch
      wherry events -A --types=Warning
    """
    wanted = {choice("--types", each.lower(), _TYPES) for each in types.split(",") if each}
    whole, columns = printer(output) if output else None, Columns()
    header = [] if no_headers else [_HEADER]
    namespace = "" if all_namespaces else connection.namespace
    where = protocol.Filter(namespace=namespace, fields=_about(connection, subject))

    def show(batch: Sequence[Object]) -> bool:
        batch = [each for each in batch if not wanted or each.get("type") in wanted]
        if batch and whole:
            as_list = {"apiVersion": "v1", "kind": "EventList", "metadata": {}, "items": batch}
            for each in batch if watch else [as_list]:
                whole(each)
        elif batch:
            rows = [*header, *map(_row, batch)]
            say(columns.layout([row[not all_namespaces :] for row in rows]), end="")
            header.clear()
        return bool(batch)

    listing = connection.client.list(EVENTS, **where)
    if not show(sorted(listing.items, key=last_seen)) and not watch:
        complain(f"No events found in {namespace} namespace." if namespace else "No events found.")
    if watch:
        for change in changes(connection.client, protocol.watch(EVENTS, listing.version, **where)):
            show([] if change.type == "DELETED" else [change.object])


def last_seen(event: Object) -> datetime:
    fields = ("series.lastObservedTime", "lastTimestamp", "eventTime", "metadata.creationTimestamp")
    return times.parse_time(next(filter(None, (dig(event, field) for field in fields))))


def interval(event: Object, now: datetime) -> str:
    """`5m`, or for one that repeats `10s (x7 over 5m)`."""
    first = times.age(event.get("eventTime") or event.get("firstTimestamp"), now)
    if series := event.get("series"):
        last = times.age(series.get("lastObservedTime"), now)
        return f"{last} (x{series.get('count', 0)} over {first})"
    if event.get("count", 0) > 1:
        return f"{times.age(event.get('lastTimestamp'), now)} (x{event['count']} over {first})"
    return first


def _about(connection: Connection, subject: str) -> str:
    if not subject:
        return ""
    word, _, name = subject.partition("/")
    if not name:
        raise Failure("--for must be in resource/name form")
    kind = connection.discovery.kinds_named(word)[0]
    terms = {"kind": kind.name, "name": name}
    return ",".join(field_term(f"involvedObject.{key}", value) for key, value in terms.items())


def _row(event: Object) -> list[str]:
    return [
        namespace_of(event),
        interval(event, times.now()),
        event.get("type", ""),
        event.get("reason", ""),
        f"{dig(event, 'involvedObject.kind', '')}/{dig(event, 'involvedObject.name', '')}",
        event.get("message", "").strip(),
    ]
