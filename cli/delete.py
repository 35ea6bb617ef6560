"""`wherry delete`. It asks for every deletion first, and then waits for them all."""

import math
from typing import Annotated, Literal

import typer

from wherry.api.errors import Forbidden, NotFound
from wherry.api.objects import uid_of
from wherry.client.protocol import DeleteOptions
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .flags import IgnoreNotFound, Timeout, choice, seconds
from .following import deadline_after, states
from .problems import Problems
from .targets import Query, Selection, fetch, qualified, queries
from .terminal import say, warn
from .writing import Writing

app = typer.Typer()

_CASCADES: dict[str, Literal["Background", "Foreground", "Orphan"]] = {
    "background": "Background",
    "foreground": "Foreground",
    "orphan": "Orphan",
    "true": "Background",
    "false": "Orphan",
}


@verb(app, "delete")
def delete(
    connection: Connection,
    selection: Selection,
    cascade: Annotated[
        str, typer.Option(metavar="MODE", help="For dependents: background, foreground or orphan.")
    ] = "background",
    grace_period: Annotated[
        int, typer.Option(metavar="SECONDS", help="Time to shut down; -1 is the object's own.")
    ] = -1,
    now: Annotated[bool, typer.Option("--now", help="The same as --grace-period=1.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Remove it at once, though it may still be running.")
    ] = False,
    ignore_not_found: IgnoreNotFound = False,
    wait: Annotated[bool, typer.Option(help="Return only when the objects are gone.")] = True,
    timeout: Timeout = "0s",
    dry_run: Annotated[str, typer.Option(metavar="MODE", help="client or server.")] = "none",
    output: Annotated[str, typer.Option("--output", "-o", metavar="FORMAT", help="name.")] = "",
) -> None:
    """Delete objects, and wait until they are gone.

    Examples:
      wherry delete -f examples/hello.yaml
      wherry delete pods -l app=web --wait=false
      wherry delete deployment web --cascade=orphan
    """
    names_only, writing = choice("--output", output, {"": False, "name": True}), Writing(dry_run)
    if selection.everything and (selection.labels or selection.fields):
        raise Failure("cannot set --all and a selector at the same time")
    options = DeleteOptions(
        propagation=choice("--cascade", cascade, _CASCADES), dry_run=dry_run == "server"
    )
    if (grace := _grace_seconds(grace_period, now, force)) >= 0:
        options["grace_seconds"] = grace
    patience = seconds("--timeout", timeout) or math.inf
    going: list[tuple[Query, str]] = []
    with Problems() as problems:
        chosen = _chosen(connection, selection, problems)
        if grace == 0:
            warn(
                "Immediate deletion does not wait for confirmation that the running resource has "
                "been terminated. The resource may continue to run on the cluster indefinitely."
            )
        for query, listed in chosen:
            with problems.noted(f'deleting "{query.source}"' if query.source else ""):
                try:
                    going += _delete(connection, query, options, writing.sends)
                except NotFound:
                    if ignore_not_found or listed:
                        continue
                    raise
                report = _report(query, grace == 0) + writing.suffix
                say(f"{qualified(query.kind)}/{query.name}" if names_only else report)
        if not chosen and not problems:
            say("No resources found")
        deadline = deadline_after(patience)
        for query, uid in going if wait and dry_run == "none" else ():
            with problems.noted():
                _await_gone(connection, query, uid, deadline)


def _grace_seconds(given: int, now: bool, force: bool) -> int:
    """Zero skips the kubelet's confirmation, so nothing but `--force` may lead to it."""
    if now and given != -1:
        raise Failure("--now and --grace-period cannot be specified together")
    if force and given > 0:
        raise Failure("--force and --grace-period greater than 0 cannot be specified together")
    if now or (given == 0 and not force):
        return 1
    return 0 if force else given


def _chosen(
    connection: Connection, selection: Selection, problems: Problems
) -> list[tuple[Query, bool]]:
    """Each object by name, and whether it came from a list, when it may be gone by its turn."""
    chosen = []
    for query in queries(connection, selection, problems):
        if query.name:
            chosen.append((query, False))
            continue
        with problems.noted():
            chosen += [(Query(query.kind, *each.key), True) for each in fetch(connection, query)]
    return chosen


def _delete(
    connection: Connection, query: Query, options: DeleteOptions, sends: bool
) -> list[tuple[Query, str]]:
    """What is left to wait for, with its uid. A Status in reply means that it has gone."""
    if not sends:
        connection.client.get(query.kind, query.key)
        return []
    reply = connection.client.delete(query.kind, query.key, **options)
    return [] if reply.get("kind") == "Status" else [(query, uid_of(reply))]


def _report(query: Query, forced: bool) -> str:
    where = f" from {query.namespace} namespace" if query.namespace else ""
    return f'{qualified(query.kind)} "{query.name}" {"force " * forced}deleted{where}'


def _await_gone(connection: Connection, query: Query, uid: str, deadline: float) -> None:
    try:
        for thing in states(connection.client, query.kind, query.key, deadline):
            if thing is None or uid_of(thing) != uid:  # A controller may reuse the name.
                return
    except Forbidden:  # The right to delete does not bring the right to watch.
        return
    raise Failure(f"timed out waiting for the condition on {query.kind.plural}/{query.name}")
