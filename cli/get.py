"""`wherry get`. It lays out the columns that the server chose, or prints whole objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import typer

from wherry.api.errors import NotFound
from wherry.api.objects import Json, Object, version_of
from wherry.api.selectors import field_term
from wherry.client import protocol
from wherry.failure import Failure

from . import tables
from .command import verb
from .connection import Connection
from .flags import IgnoreNotFound, Watch
from .output import listed, printer
from .problems import Problems
from .tables import Layout
from .targets import Query, Selection, qualified, queries
from .terminal import Columns, complain, say

app = typer.Typer()


@dataclass(frozen=True)
class Format:
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="FORMAT",
            help="wide, yaml, json, name, jsonpath=TEMPLATE or custom-columns=HEAD:PATH,...",
        ),
    ] = ""
    sort_by: Annotated[
        str, typer.Option("--sort-by", metavar="PATH", help="Such as .metadata.creationTimestamp.")
    ] = ""
    managed_fields: Annotated[
        bool, typer.Option("--show-managed-fields", help="Keep managedFields in yaml and json.")
    ] = False


@verb(app, "get")
def get(
    connection: Connection,
    selection: Selection,
    form: Format,
    layout: Layout,
    watch: Watch = False,
    watch_only: Annotated[
        bool, typer.Option("--watch-only", help="Print changes, but not what is there now.")
    ] = False,
    ignore_not_found: IgnoreNotFound = False,
) -> None:
    """List or watch objects.

    Examples:
      wherry get pods -o wide --watch
      wherry get deploy,rs -A -l app=web
      wherry get pod/web -o yaml
      wherry get nodes -o jsonpath='{.items[*].metadata.name}'
    """
    if selection.everything:
        raise Failure("get has no --all: a kind alone means all its objects, and -A all namespaces")
    view = _Tables(form, layout, selection) if form.output in ("", "wide") else _Whole(form, layout)
    with Problems() as problems:
        wanted = queries(connection, selection, problems, bare_kind=True)
        if (watch or watch_only) and not problems:
            return _watch(connection, wanted, view, initial=not watch_only)
        replies = []
        for query in wanted:
            with problems.noted():
                try:
                    replies.append((query, connection.client.send(view.asking(_request(query)))))
                except NotFound:
                    if not ignore_not_found:
                        raise
        single = len(wanted) == 1 and bool(wanted[0].name)
        if not replies and (single or ignore_not_found):
            return None
        if not view.show(replies, single) and not problems and not ignore_not_found:
            namespace = all(each.namespace for each in wanted) and wanted and wanted[0].namespace
            complain("No resources found" + (f" in {namespace} namespace." if namespace else ""))
    return None


def _request(query: Query) -> protocol.Request:
    if query.name:
        return protocol.get(query.kind, query.key)
    return protocol.list_(query.kind, **query.where)


def _watch(
    connection: Connection, wanted: Sequence[Query], view: "_Tables | _Whole", initial: bool
) -> None:
    from .following import changes

    if len(wanted) != 1:
        raise Failure("you may only specify a single resource type")
    client, query = connection.client, wanted[0]
    if query.name:
        client.get(query.kind, query.key)  # Fails if there is none.
        # The object's own version may be too old to watch from, where a list's is not.
        query = replace(query, name="", fields=field_term("metadata.name", query.name))
    reply = client.send(view.asking(_request(query)))
    view.show_change(query, reply, visible=initial)
    watch = view.asking(protocol.watch(query.kind, version_of(reply), **query.where))
    for event in changes(client, watch):
        view.show_change(query, event.object)


class _Tables:
    def __init__(self, form: Format, layout: Layout, selection: Selection) -> None:
        self._form, self._layout, self._selection = form, layout, selection
        self._columns = Columns()
        self._definitions: list[Json] = []
        self._headed = layout.no_headers

    def asking(self, request: protocol.Request) -> protocol.Request:
        query = {**request.query, "includeObject": "Object" if self._form.sort_by else None}
        return replace(request, query=query, headers={"accept": tables.ACCEPT})

    def show(self, replies: Sequence[tuple[Query, Json]], single: bool) -> bool:
        """A table for each run of one kind. Says whether there was any row."""
        runs: list[tuple[Query, Json]] = []
        for query, reply in replies:
            table = tables.as_table(reply)
            if runs and runs[-1][0].kind == query.kind:
                runs[-1][1]["rows"] += table["rows"]
            else:
                runs.append((query, table))
        blocks = [
            Columns().layout(self._rows(query, table, len(runs) > 1)[self._layout.no_headers :])
            for query, table in runs
            if table["rows"]
        ]
        say(("" if self._layout.no_headers else "\n").join(blocks), end="")
        return bool(blocks)

    def show_change(self, query: Query, reply: Json, visible: bool = True) -> None:
        table = tables.as_table(reply)
        self._definitions = table.get("columnDefinitions") or self._definitions
        if visible and table["rows"]:
            rows = self._rows(query, {**table, "columnDefinitions": self._definitions}, False)
            say(self._columns.layout(rows[self._headed :]), end="")
            self._headed = True

    def _rows(self, query: Query, table: Json, several_kinds: bool) -> list[list[str]]:
        if self._form.sort_by:
            rows = tables.sorted_by(self._form.sort_by, table["rows"], lambda row: row["object"])
            table = {**table, "rows": rows}
        return tables.text_rows(
            table,
            self._layout,
            wide=self._form.output == "wide",
            prefix=f"{qualified(query.kind)}/" if several_kinds or self._layout.show_kind else "",
            namespaces=self._selection.all_namespaces and query.kind.namespaced,
        )


class _Whole:
    def __init__(self, form: Format, layout: Layout) -> None:
        self._form = form
        style, _, specification = form.output.partition("=")
        if style == "custom-columns":
            header, self._row = tables.custom_columns(specification)
            self._header = [] if layout.no_headers else [header]
            self._columns = Columns()
            self._print = self._print_columns
        else:
            self._print = printer(form.output, managed_fields=form.managed_fields)

    def asking(self, request: protocol.Request) -> protocol.Request:
        return request

    def show(self, replies: Sequence[tuple[Query, Json]], single: bool) -> bool:
        things = [thing for query, reply in replies for thing in _things(query, reply)]
        if self._form.sort_by:
            things = tables.sorted_by(self._form.sort_by, things)
        self._print(things[0] if single else listed(things, {"resourceVersion": ""}))
        return True

    def show_change(self, query: Query, reply: Json, visible: bool = True) -> None:
        for thing in _things(query, reply) if visible else ():
            self._print(thing)

    def _print_columns(self, thing: Object, /) -> None:
        rows = map(self._row, thing["items"] if thing["kind"] == "List" else [thing])
        say(self._columns.layout([*self._header, *rows]), end="")
        self._header = []


def _things(query: Query, reply: Json) -> Iterator[Object]:
    if reply["kind"] == query.kind.name:
        yield reply
    else:
        names = {"apiVersion": query.kind.api_version, "kind": query.kind.name}
        yield from (each | names for each in reply.get("items") or ())
