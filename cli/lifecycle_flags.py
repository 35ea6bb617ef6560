"""What the commands that touch Docker share: their flags, and finding the cluster that is meant."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from wherry.cluster.home import Home


def cluster_names() -> list[str]:
    from wherry.cluster.home import all_homes

    return sorted(all_homes())


Name = Annotated[
    str | None,
    typer.Option(
        "--name",
        help="Which cluster. By default the one named wherry, or else the only one.",
        autocompletion=cluster_names,
    ),
]
Node = Annotated[str, typer.Argument(help="The node's name, such as node-2.")]


def flag(names: str, meaning: str) -> object:
    return typer.Option(names, help=meaning, show_default=False)


Labels = Annotated[list[str] | None, flag("--label", "KEY=VALUE for a new node.")]
Taints = Annotated[list[str] | None, flag("--taint", "KEY[=VALUE]:EFFECT for a new node.")]
Capacity = Annotated[list[str] | None, flag("--capacity", "RESOURCE=QUANTITY for a new node.")]


def home_of(name: str | None) -> "Home":
    from wherry.cluster.home import find_home

    return find_home(name)


def report(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
