"""`wherry wait`. It watches, so it returns as soon as the condition holds."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from wherry.api.objects import Object, conditions_of, dig, uid_of
from wherry.api.selectors import field_term
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .flags import Output, Timeout, seconds
from .following import deadline_after, snapshots, states
from .json_text import plain_text
from .jsonpath import OutOfBounds, Path
from .problems import Problems
from .targets import Query, Selection, Target, fetch, queries
from .writing import Writing

app = typer.Typer()

Test = Callable[[Object], bool]


@verb(app, "wait")
def wait(
    connection: Connection,
    selection: Selection,
    wanted: Annotated[
        str,
        typer.Option(
            "--for",
            metavar="CONDITION",
            help="condition=TYPE[=STATUS], jsonpath={PATH}[=VALUE], create or delete.",
        ),
    ],
    timeout: Timeout = "30s",
    output: Output = "",
) -> None:
    """Wait until objects meet a condition. A timeout of 0 looks once; a negative one never ends.

    Examples:
      wherry wait --for=condition=Ready pods -l app=web
      wherry wait --for=jsonpath='{.status.readyReplicas}'=3 deployment/web --timeout=2m
      wherry wait --for=delete pod/web
    """
    writing, patience = Writing(output=output), seconds("--timeout", timeout)
    deleting, creating = wanted.lower() == "delete", wanted.lower() == "create"
    test: Test = (lambda _: creating) if deleting or creating else parse_test(wanted)
    deadline = deadline_after(patience if patience >= 0 else math.inf)
    with Problems() as problems:
        targets = []
        for query in queries(connection, selection, problems):
            with problems.noted():
                if creating:
                    _await_any(connection, query, deadline)
                targets += fetch(connection, query, missing_ok=deleting)
        if not targets and not problems and not deleting:
            raise Failure("no matching resources found")
        for target in targets:
            with problems.noted():
                result = _await(connection, target, test, deleting, deadline)
                writing.report(target, result, "condition met")


def parse_test(text: str) -> Test:
    style, _, rest = text.partition("=")
    if style.lower() == "condition" and rest:
        name, _, status = rest.partition("=")
        return lambda thing: _has_condition(thing, name, status or "true")
    # The first `=` outside braces and brackets ends the path.
    parts = re.fullmatch(r"(\{.*\}|(?:\[.*?\]|[^=\[])+)(?:=(.+))?", rest)
    if style.lower() == "jsonpath" and parts:
        path, value = Path.relaxed(parts[1]), parts[2] and parts[2].strip("'\"")
        return lambda thing: _has_value(thing, path, value)
    raise Failure(
        f'unrecognized condition: "{text}". '
        "Use condition=Ready, jsonpath='{.status.phase}'=Running, create or delete."
    )


def _has_condition(thing: Object, name: str, status: str) -> bool:
    """A condition from before the last change of the spec does not count."""
    for each in conditions_of(thing):
        if each.get("type", "").lower() == name.lower():
            seen = each.get("observedGeneration", dig(thing, "status.observedGeneration"))
            stale = seen is not None and seen < dig(thing, "metadata.generation", 0)
            return not stale and str(each.get("status")).lower() == status.lower()
    return False


def _has_value(thing: Object, path: Path, value: str | None) -> bool:
    found = []
    with suppress(OutOfBounds):
        found = path.find(thing)
    if value is None or not found:
        return bool(found)
    if len(found) > 1:
        raise Failure("given jsonpath expression matches more than one value")
    if isinstance(found[0], dict | list):
        raise Failure("jsonpath leads to a nested object or list which is not supported")
    return plain_text(found[0]).strip() == value.strip()


def _await(
    connection: Connection, target: Target, test: Test, deleting: bool, deadline: float
) -> Object:
    if test(target.thing):
        return target.thing
    for thing in states(connection.client, target.kind, target.key, deadline):
        if deleting and (thing is None or uid_of(thing) != uid_of(target.thing)):
            return target.thing
        if thing is not None and test(thing):
            return thing
    raise Failure(f"timed out waiting for the condition on {target.kind.plural}/{target.key.name}")


def _await_any(connection: Connection, query: Query, deadline: float) -> None:
    where = query.where
    if query.name:
        where["fields"] = field_term("metadata.name", query.name)
    if not any(snapshots(connection.client, query.kind, where, deadline)):
        raise Failure("timed out waiting for the condition")
