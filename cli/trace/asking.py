"""Asks the API server for a trace, and for what follows it."""

import time
from collections.abc import Iterator, Sequence

import msgspec

from wherry.api.errors import NotFound, Unavailable
from wherry.api.history import TRACES, Answer, Question, Subject
from wherry.api.objects import Json
from wherry.client.blocking import BlockingClient
from wherry.failure import Failure

from ..terminal import warn

WAIT_SECONDS = 1  # Also how often a follower gets to look at the clock.
PAUSE_SECONDS = 0.5  # Before asking again a server that is away.
LINGER_SECONDS = 60  # Events about an object can come after its removal.


def trace_of(question: Question) -> Json:
    head = {"apiVersion": TRACES.api_version, "kind": TRACES.name, "metadata": {}}
    return {**head, "spec": msgspec.to_builtins(question)}


def ask(client: BlockingClient, question: Question) -> Answer:
    try:
        return msgspec.convert(client.create(TRACES, trace_of(question))["status"], Answer)
    except NotFound as error:
        if error.details.get("name"):
            raise
        raise Failure("this server keeps no history of writes: only Wherry's does") from error


def answers(client: BlockingClient, subjects: Sequence[Subject], after: int) -> Iterator[Answer]:
    """What has happened, and then without end what happens. It outlasts a restart of the server."""
    question = Question(subjects=list(subjects), after=after, wait_seconds=WAIT_SECONDS)
    answer = ask(client, question)
    removed_at: dict[str, float] = {}
    while True:
        yield answer
        now = time.monotonic()
        removed_at |= {each.uid: now for each in answer.steps if each.verb == "deleted"}
        gone = {uid for uid, moment in removed_at.items() if moment < now - LINGER_SECONDS}
        removed_at = {uid: moment for uid, moment in removed_at.items() if uid not in gone}
        family = [uid for uid in answer.family if uid not in gone]
        question = msgspec.structs.replace(question, after=answer.revision, family=family)
        answer = _patiently(client, question)


def _patiently(client: BlockingClient, question: Question) -> Answer:
    try:
        return ask(client, question)
    except Unavailable as error:
        warn(f"{error.message}; still trying")
    while True:
        time.sleep(PAUSE_SECONDS)
        try:
            # Afresh, since a server that has restarted has no history, but knows each last write.
            return ask(client, msgspec.structs.replace(question, family=None))
        except Unavailable:
            continue
