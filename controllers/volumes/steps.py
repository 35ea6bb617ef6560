"""What the plans for claims and volumes return: one write, and perhaps something to say.

Binding takes several writes to two objects. A plan gives only the next, and the watch brings the
object back for the one after. So a crash between any two leaves a state that a plan knows.
"""

from dataclasses import dataclass
from typing import NamedTuple

from wherry.api.kinds import Kind
from wherry.api.objects import Json, Object, key_of, uid_of, version_of
from wherry.client.asynchronous import Client
from wherry.client.events import Recorder

from ..edits import unless_namespace_is_ending


class Patch(NamedTuple):
    """A merge patch, which holds only while the object is as given."""

    kind: Kind[Object]
    thing: Object
    change: Json


class Create(NamedTuple):
    kind: Kind[Object]
    thing: Json


class Delete(NamedTuple):
    kind: Kind[Object]
    thing: Object


class Note(NamedTuple):
    """An Event about the object that was planned for."""

    reason: str
    message: str
    is_warning: bool = True


@dataclass(frozen=True)
class Step:
    write: Patch | Create | Delete | None = None
    note: Note | None = None


REST = Step()


def set_status(
    kind: Kind[Object], thing: Object, note: Note | None = None, **status: object
) -> Step:
    """None removes a field. If all is so already, there is nothing to write or to say."""
    if all(thing["status"].get(field) == value for field, value in status.items()):
        return REST
    return Step(Patch(kind, thing, {"status": status}), note)


def set_finalizer(kind: Kind[Object], thing: Object, finalizer: str, wanted: bool) -> Step:
    present = thing["metadata"].get("finalizers", ())
    if (finalizer in present) == wanted:
        return REST
    finalizers = [*present, finalizer] if wanted else [f for f in present if f != finalizer]
    return Step(Patch(kind, thing, {"metadata": {"finalizers": finalizers or None}}))


def annotate(kind: Kind[Object], thing: Object, annotations: Object) -> Patch:
    return Patch(kind, thing, {"metadata": {"annotations": annotations}})


async def take(step: Step, client: Client, events: Recorder, subject: Object | None) -> None:
    match step.write:
        case Patch(kind, thing, change):
            version = {"resourceVersion": thing["metadata"]["resourceVersion"]}
            patch = {**change, "metadata": {**change.get("metadata", {}), **version}}
            part = "status" if "status" in change else ""
            await client.patch(kind, key_of(thing), patch, subresource=part)
        case Create(kind, thing):
            with unless_namespace_is_ending():
                await client.create(kind, thing)
        case Delete(kind, thing):
            await client.delete(kind, key_of(thing), uid=uid_of(thing), version=version_of(thing))
    if subject and (note := step.note):
        (events.warning if note.is_warning else events.normal)(subject, note.reason, note.message)
