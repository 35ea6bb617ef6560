"""`wherry label` and `wherry annotate`, which differ only in the map that they change."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated

import typer

from wherry.api.objects import Json
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .problems import Problems
from .targets import Selection, Target, existing
from .terminal import say
from .writing import Writing

app = typer.Typer()

Changes = Mapping[str, str | None]  # None removes the key.
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Let a key get a new value.")]
Listing = Annotated[bool, typer.Option("--list", help="Print them, in place of the report.")]


@verb(app, "label")
def label(
    connection: Connection,
    selection: Selection,
    writing: Writing,
    overwrite: Overwrite = False,
    listing: Listing = False,
) -> None:
    """Add, change or remove labels. After the objects, KEY=VALUE sets one and KEY- removes one.

    Examples:
      wherry label node node-1 disk=ssd
      wherry label pods -l app=web tier=front --overwrite
      wherry label pod/web tier-
    """
    _edit(connection, selection, writing, "labels", overwrite, listing)


@verb(app, "annotate")
def annotate(
    connection: Connection,
    selection: Selection,
    writing: Writing,
    overwrite: Overwrite = False,
    listing: Listing = False,
) -> None:
    """Add, change or remove annotations. KEY=VALUE sets one and KEY- removes one.

    Examples:
      wherry annotate deployment web kubernetes.io/change-cause='new greeting' --overwrite
      wherry annotate pod/web owner-
    """
    _edit(connection, selection, writing, "annotations", overwrite, listing)


def split_changes(words: Sequence[str]) -> tuple[list[str], Changes]:
    """The words that name objects, and the changes that follow them."""
    objects: list[str] = []
    changes: dict[str, str | None] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if equals or word.endswith("-"):
            key, new = (key, value) if equals else (word[:-1], None)
            if not key:
                raise Failure(f"invalid change {word!r}: write KEY=VALUE or KEY-")
            if key in changes and (changes[key] is None) != (new is None):
                raise Failure(f"can not both modify and remove {key!r} in the same command")
            changes[key] = new
        elif changes:
            raise Failure(f"all resources must be specified before the changes: {word}")
        else:
            objects.append(word)
    return objects, changes


def _edit(
    connection: Connection,
    selection: Selection,
    writing: Writing,
    field: str,
    overwrite: bool,
    listing: bool,
) -> None:
    words, changes = split_changes(selection.words or [])
    if not changes and not listing:
        raise Failure(f"at least one {field[:-1]} update is required")
    options = writing.options("kubectl-label" if field == "labels" else "kubectl-annotate")
    with Problems() as problems:
        for target in existing(connection, replace(selection, words=words), problems):
            with problems.noted():
                metadata = target.thing["metadata"]
                before = metadata.get(field) or {}
                if not overwrite:
                    _refuse_overwriting(before, changes)
                after = {k: v for k, v in {**before, **changes}.items() if v is not None}
                result: Json = {**target.thing, "metadata": {**metadata, field: after}}
                if writing.sends and after != before:
                    change = {"metadata": {field: changes}}
                    result = dict(
                        connection.client.patch(target.kind, target.key, change, **options)
                    )
                if listing:
                    say("".join(f"{key}={value}\n" for key, value in sorted(after.items())), end="")
                else:
                    writing.report(target, result, _outcome(target, field, changes, after))


def _refuse_overwriting(before: Mapping[str, str], changes: Changes) -> None:
    for key, value in changes.items():
        if value is not None and before.get(key, value) != value:
            raise Failure(f"'{key}' already has a value ({before[key]}), and --overwrite is false")


def _outcome(target: Target, field: str, changes: Changes, after: Mapping[str, str]) -> str:
    if field == "annotations":
        return "annotated"
    before = target.thing["metadata"].get(field) or {}
    for key, value in changes.items():
        if value is None and key not in before:
            say(f'label "{key}" not found.')
    if after == before:
        return "not labeled"
    return "unlabeled" if len(after) < len(before) else "labeled"
