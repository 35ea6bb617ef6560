"""`wherry api-resources`."""

from collections.abc import Callable
from typing import Annotated

import typer

from .command import verb
from .connection import Connection
from .discovery import Resource
from .flags import NoHeaders, choice
from .terminal import Columns, say

app = typer.Typer()

_HEADER = ["NAME", "SHORTNAMES", "APIVERSION", "NAMESPACED", "KIND", "VERBS", "CATEGORIES"]
_ORDERS: dict[str, Callable[[Resource], str]] = {
    "": lambda each: each.kind.group,
    "name": lambda each: each.kind.plural,
    "kind": lambda each: each.kind.name,
}


@verb(app, "api-resources")
def api_resources(
    connection: Connection,
    api_group: Annotated[str | None, typer.Option(metavar="GROUP", help="Only this group.")] = None,
    namespaced: Annotated[
        bool | None, typer.Option(help="Only those that are, or are not, in namespaces.")
    ] = None,
    verbs: Annotated[str, typer.Option(metavar="LIST", help="Only those with these verbs.")] = "",
    categories: Annotated[str, typer.Option(metavar="LIST", help="Only those in these.")] = "",
    sort_by: Annotated[str, typer.Option(metavar="FIELD", help="name or kind.")] = "",
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FORMAT", help="wide or name.")
    ] = "",
    no_headers: NoHeaders = False,
) -> None:
    """List the kinds that the server has.

    Examples:
      wherry api-resources -o wide
      wherry api-resources --namespaced=false --verbs=list -o name
    """
    order = choice("--sort-by", sort_by, _ORDERS)
    width = choice("--output", output, {"": 5, "wide": 7, "name": 1})
    resources = [
        each
        for each in connection.discovery.preferred()
        if each.verbs
        and api_group in (None, each.kind.group)
        and namespaced in (None, each.kind.namespaced)
        and set(verbs.split(",")) <= {"", *each.verbs}
        and set(categories.split(",")) <= {"", *each.categories}
    ]
    resources.sort(key=lambda each: (order(each), each.kind.plural))
    if output == "name":
        rows = [[each.kind.resource] for each in resources]
    else:
        rows = [row[:width] for row in (_HEADER, *map(_row, resources))][no_headers:]
    say(Columns().layout(rows), end="")


def _row(resource: Resource) -> list[str]:
    kind = resource.kind
    return [
        kind.plural,
        ",".join(resource.short_names),
        kind.api_version,
        str(kind.namespaced).lower(),
        kind.name,
        ",".join(resource.verbs),
        ",".join(resource.categories),
    ]
