"""`wherry cordon` and `wherry uncordon`: whether a node takes new pods."""

from dataclasses import dataclass
from typing import Annotated

import typer

from wherry.api.kinds import NODES
from wherry.api.objects import dig
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .flags import DryRun, Labels
from .problems import Problems
from .targets import Selection, Target, existing
from .writing import Writing

app = typer.Typer()


def _complete(ctx: typer.Context, incomplete: str) -> list[str]:
    from .completion import names

    return names(ctx, "nodes", incomplete)


@dataclass(frozen=True)
class Nodes:
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NODE...", autocompletion=_complete)
    ] = None
    labels: Labels = ""

    def found(self, connection: Connection, problems: Problems) -> list[Target]:
        if bool(self.names) == bool(self.labels):
            raise Failure("name the nodes, or else choose them with --selector")
        words = [each if "/" in each else f"nodes/{each}" for each in self.names or ()]
        targets = existing(connection, Selection(words or ["nodes"], labels=self.labels), problems)
        if other := next((each for each in targets if each.kind != NODES), None):
            raise Failure(f"{other} is not a node")
        return targets


@verb(app, "cordon")
def cordon(connection: Connection, nodes: Nodes, dry_run: DryRun = "none") -> None:
    """Keep new pods off nodes. Those that are there stay.

    Examples:
      wherry cordon node-2
    """
    _mark_all(connection, nodes, Writing(dry_run), cordoned=True)


@verb(app, "uncordon")
def uncordon(connection: Connection, nodes: Nodes, dry_run: DryRun = "none") -> None:
    """Let nodes take new pods again.

    Examples:
      wherry uncordon node-2
    """
    _mark_all(connection, nodes, Writing(dry_run), cordoned=False)


def mark(connection: Connection, node: Target, writing: Writing, *, cordoned: bool) -> None:
    outcome = "cordoned" if cordoned else "uncordoned"
    if dig(node.thing, "spec.unschedulable", False) == cordoned:
        outcome = f"already {outcome}"
    elif writing.sends:
        change = {"spec": {"unschedulable": cordoned or None}}
        connection.client.patch(NODES, node.key, change, **writing.options("kubectl"))
    writing.report(node, node.thing, outcome)


def _mark_all(connection: Connection, nodes: Nodes, writing: Writing, *, cordoned: bool) -> None:
    with Problems() as problems:
        for node in nodes.found(connection, problems):
            with problems.noted():
                mark(connection, node, writing, cordoned=cordoned)
