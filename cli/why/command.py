"""`wherry why`."""

import gc
import os
import shutil
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from wherry.api import times
from wherry.api.errors import NotFound
from wherry.api.kinds import EVENTS, NAMESPACES, PODS
from wherry.api.objects import Key, Object, dig, name_of
from wherry.api.selectors import EVERYTHING
from wherry.failure import Failure

from ..command import verb
from ..connection import Connection
from ..events import last_seen
from ..flags import AllNamespaces, Labels, choice
from ..json_text import json_text
from ..problems import Problems
from ..targets import Query, Selection, fetch, queries
from ..terminal import complain, say
from .explain import explain_each, explain_namespace, explain_reach
from .findings import Level, Report
from .live import LiveView
from .text import Page
from .view import Hidden
from .words import nearest

app = typer.Typer()

# 1 and 2 are what every verb gives when it could not ask, or was asked wrongly.
EXIT_CODES = {Level.HEALTHY: 0, Level.BROKEN: 3, Level.WAITING: 4, Level.UNKNOWN: 5}
WIDEST = 110
_ENDS = ("Preempted", "TaintManagerEviction", "Evicted")


@verb(app, "why")
def why(
    connection: Connection,
    words: Annotated[list[str] | None, typer.Argument(metavar="[KIND/NAME]...")] = None,
    source: Annotated[
        str,
        typer.Option("--from", metavar="[NAMESPACE/]POD", help="Can this pod reach the object?"),
    ] = "",
    port: Annotated[int, typer.Option(metavar="NUMBER", help="With --from: only this port.")] = 0,
    labels: Labels = "",
    all_namespaces: AllNamespaces = False,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FORMAT", help="json.")] = "",
) -> None:
    """Say what is wrong with an object, how that is known, and what would fix it.

    With no object it covers the namespace. It exits with 0 if all is well, 3 if something is
    broken, 4 if something is still under way, and 5 if the answer is hidden from you.

    Examples:
      wherry why
      wherry why deployment/web
      wherry why service/db --from web-5d8f7-x2k9p
    """
    as_json = choice("--output", output, {"": False, "json": True})
    if not words and (source or labels):
        raise Failure("--from and --selector need an object or a kind, such as service/web or pods")
    if not 0 <= port <= 65535 or (port and not source):
        raise Failure("--port takes a number from 1 to 65535, and goes with --from")
    selection = Selection(words, labels=labels, all_namespaces=all_namespaces)
    gc.disable()  # Nothing here is garbage, and among thousands of pods looking takes a while.
    try:
        reports = list(_reports(connection, selection, source, port))
    finally:
        gc.freeze()
        gc.enable()
    level = min((each.level for each in reports), key=lambda e: e.rank, default=Level.HEALTHY)
    if as_json:
        say(json_text({"level": level, "reports": [each.as_json() for each in reports]}, indent=2))
    elif not reports:
        complain("No resources found.")
    else:
        page = _page()
        texts = [page.render(each) + "\n" * bool(each.findings) for each in reports]
        print("\n".join(texts).rstrip("\n"), flush=True)
    raise SystemExit(EXIT_CODES[level])


def _reports(connection: Connection, chosen: Selection, source: str, port: int) -> Iterator[Report]:
    view, now = LiveView(connection.client, connection.discovery), times.now()
    if not chosen.words:
        if chosen.all_namespaces:
            yield from explain_each(view, connection.client.list(NAMESPACES).items, now)
        else:
            yield explain_namespace(view, connection.namespace, now)
        return
    wanted = queries(connection, chosen, Problems(), bare_kind=True)
    things = [thing for query in wanted for thing in _fetch(connection, view, query)]
    if not source:
        yield from explain_each(view, things, now)
        return
    namespace, _, name = source.removeprefix("pod/").removeprefix("pods/").rpartition("/")
    pod = connection.client.get(PODS, Key(namespace or connection.namespace, name))
    yield from (explain_reach(view, pod, each, now, port) for each in things)


def _fetch(connection: Connection, view: LiveView, query: Query) -> list[Object]:
    try:
        return [each.thing for each in fetch(connection, query)]
    except NotFound as error:
        raise Failure(error.message + _whereabouts(view, query)) from error


def _whereabouts(view: LiveView, query: Query) -> str:
    """What became of an object that is not there, or what may have been meant."""
    about = {"involvedObject.kind": query.kind.name, "involvedObject.name": query.name}
    try:
        events = view.list(EVENTS, query.namespace or "default", EVERYTHING, about)
        if ends := [each for each in events if each.get("reason") in _ENDS]:
            last = max(ends, key=last_seen)
            ago = times.human_duration(times.now() - last_seen(last))
            return f". It was removed {ago} ago ({last['reason']}): {dig(last, 'message', '')}"
        names = map(name_of, view.list(query.kind, query.namespace, EVERYTHING, {}))
        return f'. Did you mean "{near}"?' if (near := nearest(query.name, names)) else ""
    except Hidden:
        return ""


def _page() -> Page:
    if not sys.stdout.isatty():
        return Page()
    is_plain = bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"
    return Page(min(shutil.get_terminal_size().columns, WIDEST), colour=not is_plain)
