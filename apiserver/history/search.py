"""Answers a Trace from the shelves that its caller may read. It does no I/O.

It looks at every object nearby, so it takes them all at one moment and then works in turns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wherry.api.history import Answer, Question
from wherry.api.kinds import EVENTS
from wherry.api.objects import Key
from wherry.client.turns import in_turns

from ..store.entries import Entry, Event, Query
from ..store.shelf import Shelf
from .family import Record, descendants, note, record
from .steps import step_for

MOST_STEPS = 2000


@dataclass(frozen=True)
class Source:
    """What the caller may read of one resource."""

    resource: str
    shelf: Shelf
    query: Query


async def answer_from(question: Question, sources: Sequence[Source], revision: int) -> Answer:
    records: dict[int, Record] = {}  # By revision: one changes one object. Sources may overlap.
    roots, forgotten = set(question.family or ()), dict[str, int]()
    subjects = {(each.resource, Key(each.namespace, each.name)) for each in question.subjects}
    taken = [(each, each.shelf.forgotten_up_to, _material(question, each)) for each in sources]
    for source, forgotten_up_to, material in taken:
        async for some in in_turns(material):
            for each in filter(None, (_record(source, item) for item in some)):
                records[each.event.revision] = each
                if not each.is_note:
                    forgotten[each.uid] = forgotten_up_to
                    if (source.resource, each.event.key) in subjects:
                        roots.add(each.uid)
    family = descendants(roots, records.values())
    ours = [records[at] for at in sorted(at for at, each in records.items() if each.uid in family)]
    ours = [each for each in ours if each.event.revision > question.after]
    whole_after = _whole_after(question, ours, forgotten)
    if len(ours) > MOST_STEPS:
        whole_after = max(whole_after, ours[-MOST_STEPS - 1].event.revision)
    steps = [step for each in ours[-MOST_STEPS:] if (step := step_for(each, family))]
    return Answer(revision=revision, steps=steps, family=sorted(family), whole_after=whole_after)


def _material(question: Question, source: Source) -> Sequence[Event | Entry]:
    """Whoever goes on from an earlier answer knows the family, and needs only what is new."""
    goes_on, query = question.family is not None, source.query
    events = source.shelf.remembered_after(question.after if goes_on else 0)
    events = [each for each in events if query.matches(each.new or each.old)]
    if goes_on:
        return events
    written = {each.key for each in events}
    return [*events, *(each for each in source.shelf.select(query) if each.key not in written)]


def _record(source: Source, item: Event | Entry) -> Record | None:
    event = _at_rest(item) if isinstance(item, Entry) else item
    if source.resource != EVENTS.resource:
        return record(event)
    return note(event, event.new) if event.new else None


def _at_rest(entry: Entry) -> Event:
    """An object keeps the stamp of its last write for good, also when that write is forgotten."""
    return Event(entry.key, entry.revision, entry.stamp, entry, entry)


def _whole_after(question: Question, ours: Sequence[Record], forgotten: Mapping[str, int]) -> int:
    """Nothing is missing if the story begins after all that its resources have forgotten."""
    writes = [each for each in ours if not each.is_note]
    horizon = max((forgotten[each.uid] for each in writes), default=0)
    begins = question.after
    if question.family is None and writes and not writes[0].event.old:
        begins = writes[0].event.revision - 1
    return horizon if horizon > begins else 0
