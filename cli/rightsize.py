"""`wherry rightsize`. It reads workloads and their UsageHistories with the caller's own rights."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated

import typer

from wherry.api.errors import Forbidden, NotFound
from wherry.api.kinds import PODS, Kind
from wherry.api.objects import Object, dig
from wherry.api.sizing import USAGE_HISTORIES
from wherry.api.times import human_duration
from wherry.failure import Failure
from wherry.rules.lineage import WORKLOAD_KINDS
from wherry.rules.sizing import RESOURCES

from .command import verb
from .connection import Connection
from .flags import AllNamespaces, NoHeaders, choice
from .json_text import json_text
from .rightsize_report import report
from .terminal import Columns, complain, say, warn

app = typer.Typer()

_AMOUNTS = {
    "REQUEST": "requests",
    "LIMIT": "limits",
    "MEDIAN": "usage.median",
    "PEAK": "usage.peak",
    "NEW REQUEST": "suggested.requests",
    "NEW LIMIT": "suggested.limits",
}
_HEADER = ["NAMESPACE", "WORKLOAD", "CONTAINER", "RESOURCE", *_AMOUNTS, "TROUBLE", "DATA"]
LITTLE_DATA = timedelta(hours=1)


@verb(app, "rightsize")
def rightsize(
    connection: Connection,
    all_namespaces: AllNamespaces = False,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FORMAT", help="json.")] = "",
    no_headers: NoHeaders = False,
) -> None:
    """Show each workload's requests and limits beside what it uses, and suggest new ones.

    Examples:
      wherry rightsize
      wherry rightsize -A -o json
    """
    as_json = choice("--output", output, {"": False, "json": True})
    namespace = "" if all_namespaces else connection.namespace
    try:
        histories = connection.client.list(USAGE_HISTORIES, namespace=namespace).items
    except NotFound:
        raise Failure(
            "this cluster keeps no history of usage: that takes a Wherry server"
        ) from None
    listed: dict[Kind[Object], list[Object]] = {}
    for kind in (*WORKLOAD_KINDS, PODS):
        try:
            listed[kind] = connection.client.list(kind, namespace=namespace).items
        except Forbidden:
            warn(f"you may not list {kind.resource}, so workloads may be left out")
    pods = listed.pop(PODS, [])
    items = report(listed, pods, histories)
    if as_json:
        say(json_text({"items": items}, indent=4))
    elif not items:
        complain(f"No workloads found{f' in {namespace} namespace' if namespace else ''}.")
    else:
        rows = [_HEADER] * (not no_headers) + [row for item in items for row in _rows(item)]
        say(Columns().layout([row[not all_namespaces :] for row in rows]), end="")
        if any(0 < each["data"]["seconds"] < LITTLE_DATA.total_seconds() for each in items):
            complain("Some suggestions rest on less than an hour, which may have missed the peaks.")


def _rows(item: Object) -> Iterator[list[str]]:
    names = [item["namespace"], f"{item['kind'].lower()}/{item['name']}", item["container"]]
    throttled, kills = round(100 * item.get("throttledShare", 0)), item.get("oomKills", 0)
    trouble = {
        "cpu": f"{throttled}% throttled" if throttled else "-",
        "memory": f"{kills} OOM kill{'s' * (kills > 1)}" if kills else "-",
    }
    samples, watched = item["data"]["samples"], timedelta(seconds=item["data"]["seconds"])
    data = f"{human_duration(watched)}, {samples} samples" if samples else "no samples"
    for resource in RESOURCES:
        amounts = [dig(item, f"{path}.{resource}", "-") for path in _AMOUNTS.values()]
        yield [*names, resource, *amounts, trouble[resource], data]
