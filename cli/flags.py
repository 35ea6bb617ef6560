"""Flags that several verbs take, under kubectl's names."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

import typer

from wherry.api.times import parse_duration
from wherry.failure import Failure

T = TypeVar("T")

Files = Annotated[
    list[str] | None,
    typer.Option("--filename", "-f", metavar="PATH", help="A manifest, folder or URL; - is stdin."),
]
Recursive = Annotated[bool, typer.Option("--recursive", "-R", help="Read folders within folders.")]
Labels = Annotated[
    str, typer.Option("--selector", "-l", metavar="SELECTOR", help="Such as app=web,tier!=cache.")
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")]
Output = Annotated[
    str,
    typer.Option("--output", "-o", metavar="FORMAT", help="yaml, json, name or jsonpath=TEMPLATE."),
]
NoHeaders = Annotated[bool, typer.Option("--no-headers", help="Leave out the columns' names.")]
Watch = Annotated[bool, typer.Option("--watch", "-w", help="Go on to print each change.")]
IgnoreNotFound = Annotated[
    bool, typer.Option("--ignore-not-found", help="An object that is not there is no error.")
]
Timeout = Annotated[
    str, typer.Option("--timeout", metavar="DURATION", help="How long to wait, such as 90s or 5m.")
]
DryRun = Annotated[
    str,
    typer.Option("--dry-run", metavar="MODE", help="client sends no change; server stores none."),
]
Validate = Annotated[
    str,
    typer.Option("--validate", metavar="MODE", help="For unknown fields: strict, warn or ignore."),
]


def choice(flag: str, value: str, meanings: Mapping[str, T]) -> T:
    if value not in meanings:
        allowed = ", ".join(filter(None, meanings))
        raise Failure(f"invalid value {value!r} for {flag}: it must be one of {allowed}")
    return meanings[value]


def seconds(flag: str, duration: str) -> float:
    try:
        return parse_duration(duration)
    except ValueError as error:
        raise Failure(f"{flag}: {error}") from error
