"""The Trace resource: the recent writes to some objects and their descendants.

To list a resource is to be able to read its earlier states, so that is the right that each part of
an answer needs. Anyone may ask; what they may not list is left out, with all that hangs below it.
"""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import msgspec

from wherry.api.errors import BadRequest, not_found
from wherry.api.history import MOST_WAIT_SECONDS, TRACES, Question, Subject
from wherry.api.kinds import EVENTS
from wherry.api.objects import Json, Object
from wherry.api.selectors import field_term, parse_fields
from wherry.api.sizing import USAGE_HISTORIES

from ..call import Call
from ..resource import Resource
from ..store.entries import Query
from ..store.watcher import Watcher
from ..target import Target
from .form import TraceForm
from .search import Source, answer_from

MOST_SUBJECTS = 200
GATHER_SECONDS = 0.05  # Writes come in bursts.


async def _answer(call: Call, trace: Json) -> Object:
    question, store = _question(trace), call.server.store
    await store.sync()
    named = [await _named(call, subject) for subject in question.subjects]
    others, hidden = _readable(call, {subject.namespace for subject in question.subjects})
    if question.wait_seconds:
        await _next_write([*named, *others], question)
    answer = await answer_from(question, [*named, *others], store.cache.revision)
    if not answer.family and question.family is None and not question.wait_seconds:
        subject = question.subjects[0]
        raise not_found(_resource(call, subject).kind, subject.name)
    return {**trace, "status": msgspec.to_builtins(msgspec.structs.replace(answer, hidden=hidden))}


def _question(trace: Json) -> Question:
    try:
        question = msgspec.convert(trace.get("spec"), Question)
    except msgspec.ValidationError as error:
        raise BadRequest(f"a Trace's spec is malformed: {error}") from error
    if not 1 <= len(question.subjects) <= MOST_SUBJECTS:
        raise BadRequest(f"a Trace has 1 to {MOST_SUBJECTS} subjects")
    if not 0 <= question.wait_seconds <= MOST_WAIT_SECONDS:
        raise BadRequest(f"a Trace waits for 0 to {MOST_WAIT_SECONDS} seconds")
    return question


def _resource(call: Call, subject: Subject) -> Resource[Any]:
    if not (resource := call.server.catalog.stored(subject.resource)) or resource.answer:
        raise BadRequest(f"the server stores no resource {subject.resource[:100]!r}")
    if resource.kind == EVENTS:
        raise BadRequest("an Event has no trace of its own: trace the object that it is about")
    if not subject.name or resource.kind.namespaced != bool(subject.namespace):
        needs = "a name and a namespace" if resource.kind.namespaced else "a name and no namespace"
        raise BadRequest(f"a subject among {subject.resource} needs {needs}")
    return resource


async def _named(call: Call, subject: Subject) -> Source:
    plural, _, group = subject.resource.partition(".")
    only = parse_fields(field_term("metadata.name", subject.name))
    target = Target("list", "", group, "", plural, "", subject.namespace, subject.name, only)
    await call.server.gate.authorize(call.user, target)
    shelf = call.server.store.shelf(_resource(call, subject).kind)
    return Source(subject.resource, shelf, Query(subject.namespace, fields=only))


def _readable(call: Call, namespaces: set[str]) -> tuple[list[Source], list[str]]:
    """Descendants live in their ancestor's namespace, or anywhere if it has none."""
    sources, hidden = [], set()
    stored = (each.stored.kind for each in call.server.catalog.resources if not each.answer)
    # A workload's UsageHistory changes all the time, and never changes the workload.
    for kind in {kind.resource: kind for kind in stored if kind != USAGE_HISTORIES}.values():
        for namespace in [""] if "" in namespaces else namespaces if kind.namespaced else ():
            target = Target("list", "", kind.group, kind.version, kind.plural, "", namespace)
            if call.server.gate.decide_from_cache(call.user, target).allowed:
                shelf = call.server.store.shelf(kind)
                sources.append(Source(kind.resource, shelf, Query(namespace)))
            else:
                hidden.add(kind.resource)
    return sources, sorted(hidden)


async def _next_write(sources: Sequence[Source], question: Question) -> None:
    if any(
        source.query.matches(event.new or event.old)
        for source in sources
        for event in source.shelf.remembered_after(question.after)
    ):
        return
    written = asyncio.Event()
    with ExitStack() as cleanup, suppress(TimeoutError):
        for source in sources:
            watcher = Watcher(source.query, question.after)
            watcher.wake = written
            source.shelf.attach(watcher)
            cleanup.callback(source.shelf.detach, watcher)
        await asyncio.wait_for(written.wait(), question.wait_seconds)
        await asyncio.sleep(GATHER_SECONDS)


RESOURCES = [Resource(TRACES, verbs=["create"], answer=_answer, definition=TraceForm())]
