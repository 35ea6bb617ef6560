"""`wherry trace`: what happened to an object and its descendants, as a timeline."""

import math
import time
from collections.abc import Sequence
from typing import Annotated

import typer

from wherry.api.history import Question, Subject
from wherry.api.kinds import Kind
from wherry.api.objects import Key, Object
from wherry.failure import Failure

from ..command import verb
from ..connection import Connection
from ..flags import Timeout, choice, seconds
from ..problems import Problems
from ..targets import Selection, Target, queries
from ..terminal import complain, say
from .asking import answers, ask
from .report import Report, Style
from .settling import is_settled

app = typer.Typer()

_STYLES: dict[str, Style] = {"": "plain", "wide": "wide", "json": "json"}
_STALL_SECONDS = 15


@verb(app, "trace")
def trace(
    connection: Connection,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="KIND NAME... | KIND/NAME...")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on as it happens.")] = False,
    events: Annotated[
        bool, typer.Option("--events", help="Show all Events, not only the warnings.")
    ] = False,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FORMAT", help="wide has every field; or json.")
    ] = "",
    timeout: Timeout = "",
) -> None:
    """Tell what happened to an object and its descendants: who wrote what, and when.

    It also points out a controller that loops, and two that fight over a field.

    Examples:
      wherry trace deployment/hello
      wherry trace -f deployment/hello service/hello
      wherry apply --trace -f examples/hello.yaml
    """
    report = Report(choice("--output", output, _STYLES), events)
    if timeout and not follow:
        raise Failure("--timeout ends a trace that is followed, so it needs --follow")
    ends_at = time.monotonic() + (seconds("--timeout", timeout) if timeout else math.inf)
    if not words or (len(words) == 1 and "/" not in words[0]):
        raise Failure("name the object to trace, such as deployment/hello")
    named = queries(connection, Selection(words), Problems())
    subjects = [_subject(each.kind, each.key) for each in named]
    if not follow:
        report.add(ask(connection.client, Question(subjects=subjects)))
        return
    for count, answer in enumerate(answers(connection.client, subjects, after=0)):
        if not (count or answer.family):
            complain("There is no such object yet. Waiting for it.")
        report.add(answer)
        if time.monotonic() >= ends_at:
            break


def follow_until_settled(connection: Connection, targets: Sequence[Target], after: int) -> None:
    """For `apply --trace`. It ends once all is at rest, and nothing is written for a moment."""
    client, report = connection.client, Report()
    last_write_at, told = time.monotonic(), False
    say("")
    for answer in answers(client, [_subject(each.kind, each.key) for each in targets], after):
        report.add(answer)
        if any(each.verb != "noted" for each in answer.steps):
            last_write_at = time.monotonic()
        if (quiet_seconds := time.monotonic() - last_write_at) < 1:
            continue
        current = ((each, client.find(each.kind, each.key)) for each in targets)
        if not (unsettled := [each for each, thing in current if thing and not is_settled(thing)]):
            return
        if quiet_seconds > _STALL_SECONDS and not told:
            complain(f"Nothing has moved for a while. Ask 'wherry why {unsettled[0]}'.")
            told = True


def _subject(kind: Kind[Object], key: Key) -> Subject:
    return Subject(resource=kind.resource, namespace=key.namespace, name=key.name)
