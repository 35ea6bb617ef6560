"""A write from the cache's history, as a step of a trace."""

from collections.abc import Container
from functools import partial

from wherry.api.history import Change, Step, Writer
from wherry.api.objects import Json, name_of, namespace_of

from .differences import differences
from .family import Record

MOST_CHANGES, MOST_NOTE_CHARACTERS = 60, 1024
# A new object is all change, so only what tells it from its siblings is given.
HEADLINES = ("spec.replicas", "spec.nodeName", ".image")
HEARTBEATS = (".lastHeartbeatTime", "spec.renewTime")


def step_for(record: Record, family: Container[str]) -> Step | None:
    """None for a write that says only that its writer is alive."""
    event, stamp = record.event, record.event.stamp
    entry = event.new or event.old
    assert entry is not None
    thing = entry.decoded()
    subject: Json = {"metadata": thing["involvedObject"]} if record.is_note else thing
    step = partial(
        Step,
        revision=event.revision,
        time=stamp.time,
        writer=Writer(user=stamp.user, manager=stamp.manager, loop=stamp.loop),
        kind=subject["metadata"].get("kind", "") if record.is_note else thing["kind"],
        name=subject["metadata"].get("name", "") if record.is_note else name_of(thing),
        namespace=namespace_of(subject),
        uid=record.uid,
        owner=next((owner for owner in record.owners if owner in family), ""),
    )
    if record.is_note:
        said = ": ".join(filter(None, [thing.get("reason"), thing.get("message")]))
        is_warning = thing.get("type") == "Warning"
        return step(verb="noted", note=said[:MOST_NOTE_CHARACTERS], warning=is_warning)
    if event.old is event.new:
        return step(verb="found")
    if not event.new:
        return step(verb="deleted")
    if not event.old:
        return step(verb="created", changes=_headlines(differences({}, thing)))
    changes = differences(event.old.decoded(), thing)
    if changes and all(each.path.endswith(HEARTBEATS) for each in changes):
        return None
    more = max(0, len(changes) - MOST_CHANGES)
    return step(verb="updated", changes=changes[:MOST_CHANGES], more_changes=more)


def _headlines(fields: list[Change]) -> list[Change]:
    return [each for each in fields if each.path.endswith(HEADLINES)][:MOST_CHANGES]
