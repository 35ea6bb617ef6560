"""Event, in its two APIs. Both show the same objects, which are stored in the core one's shape."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import cast

from wherry.api.kinds import EVENTS, Kind
from wherry.api.names import path_segment
from wherry.api.objects import Json, Object, dig, name_of, namespace_of
from wherry.api.times import age
from wherry.api.types import Event, EventsV1Event

from ..field_errors import FieldError, invalid, required
from ..resource import Column, Conversion, Resource
from .checks import immutable, is_qualified_name
from .reading import text_column, text_fields

_TO_CORE = {
    "regarding": "involvedObject",
    "note": "message",
    "reportingController": "reportingComponent",
    "deprecatedSource": "source",
    "deprecatedFirstTimestamp": "firstTimestamp",
    "deprecatedLastTimestamp": "lastTimestamp",
    "deprecatedCount": "count",
}
_FROM_CORE = {core: name for name, core in _TO_CORE.items()}
_ALWAYS_IN_CORE = ("reportingComponent", "reportingInstance")
_LONGEST = {"reportingInstance": 128, "action": 128, "reason": 128, "message": 1024}
_OF_SUBJECT = ("kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath")
_FIXED = (
    *("involvedObject", "reason", "message", "source", "firstTimestamp", "lastTimestamp", "count"),
    *("type", "eventTime", "action", "related", "reportingComponent", "reportingInstance"),
)


def validate(
    event: Object, old: Object | None, reporter_at: str = "reportingComponent"
) -> Iterator[FieldError]:
    """An event with an `eventTime` is of the newer style, of which more is asked."""
    subject, own = event["involvedObject"].get("namespace", ""), namespace_of(event)
    if event.get("eventTime"):
        misplaced = not subject and own not in ("default", "kube-system")
    else:
        misplaced = own != (subject or "default")
    if misplaced:
        yield invalid("involvedObject.namespace", subject, "does not match event.namespace")
    if not event.get("eventTime"):
        return
    if not event.get("reportingComponent"):
        yield required(reporter_at)
    yield from is_qualified_name(event.get("reportingComponent", ""), reporter_at)
    for field, most in _LONGEST.items():
        if not event.get(field) and field != "message":
            yield required(field)
        elif len(event.get(field, "").encode()) > most:
            yield invalid(field, "", f"can have at most {most} characters")


def validate_v1(sent: Object, stored: Object | None) -> Iterator[FieldError]:
    """Through `events.k8s.io`, an event is complete from the start, and only its series grows."""
    event, old = to_core(sent), stored and to_core(stored)
    yield from validate(event, old, "reportingController")
    if (series := event.get("series")) is not None and series != dig(old, "series"):
        if series.get("count", 0) < 2:
            yield invalid("series.count", "", "should be at least 2")
        if not series.get("lastObservedTime"):
            yield required("series.lastObservedTime")
    if old:
        for field in _FIXED:
            shown = "reportingController" if field == "reportingComponent" else field
            yield from immutable(event.get(field), old.get(field), shown)
        return
    if not event.get("eventTime"):
        yield required("eventTime")
    if (type_ := event.get("type", "")) not in ("Normal", "Warning"):
        yield invalid("type", "", f"has invalid value: {type_}")
    for field in ("firstTimestamp", "lastTimestamp", "count", "source"):
        if event.get(field):
            yield invalid(field, "", "needs to be unset")


def to_core(event: Object) -> Json:
    return dict.fromkeys(_ALWAYS_IN_CORE, "") | _renamed(event, _TO_CORE, "v1")


def from_core(event: Object) -> Json:
    renamed = _renamed(event, _FROM_CORE, "events.k8s.io/v1")
    return {field: value for field, value in renamed.items() if value != ""}


def _renamed(event: Object, names: Mapping[str, str], api_version: str) -> Json:
    return {names.get(k, k): value for k, value in event.items()} | {"apiVersion": api_version}


def _first_seen(event: Event, now: datetime) -> str:
    return age(event.get("firstTimestamp") or event.get("eventTime"), now)


def _last_seen(event: Event, now: datetime) -> str:
    if "series" in event:
        return age(event["series"].get("lastObservedTime"), now)
    last = event.get("lastTimestamp")
    return age(last, now) if last else _first_seen(event, now)


def _subject(event: Event, now: datetime) -> str:
    kind, name = event["involvedObject"].get("kind", ""), event["involvedObject"].get("name")
    return f"{kind.lower()}/{name}" if name else kind.lower()


def _component(event: Event) -> str:
    return event.get("source", {}).get("component") or event.get("reportingComponent", "")


def _source(event: Event, now: datetime) -> str:
    instance = event.get("source", {}).get("host") or event.get("reportingInstance")
    return f"{_component(event)}, {instance}" if instance else _component(event)


def _count(event: Event, now: datetime) -> int:
    return event["series"].get("count", 0) if "series" in event else event.get("count", 1)


def _of_core(column: Column[Event]) -> Column[EventsV1Event]:
    def cell(event: Object, now: datetime) -> str | float | None:
        return column.cell(cast(Event, to_core(event)), now)

    return Column(column.name, cell, column.type, column.wide)


EVENT = Resource[Event](
    EVENTS,
    short_names=["ev"],
    name_rule=path_segment,  # An event is named after its subject, such as the role `system:node`.
    validate=validate,
    create_on_update=True,
    columns=[
        Column("Last Seen", _last_seen),
        text_column("Type", "type"),
        text_column("Reason", "reason"),
        Column("Object", _subject),
        text_column("Subobject", "involvedObject.fieldPath", wide=True),
        Column("Source", _source, wide=True),
        Column("Message", lambda event, _: event.get("message", "").strip()),
        Column("First Seen", _first_seen, wide=True),
        Column("Count", _count, wide=True),
        Column("Name", lambda event, _: name_of(event), wide=True),
    ],
    fields={
        **text_fields(*(f"involvedObject.{field}" for field in _OF_SUBJECT)),
        **text_fields("reason", "reportingComponent", "type"),
        "source": _component,
    },
    lifetime_seconds=3600,
)

EVENT_V1 = Resource[EventsV1Event](
    Kind("events.k8s.io/v1", "Event", "events"),
    short_names=["ev"],
    validate=validate_v1,
    create_on_update=True,
    columns=[_of_core(column) for column in EVENT.columns],
    conversion=Conversion(
        EVENT,
        to_core,
        from_core,
        fields={f"regarding.{field}": f"involvedObject.{field}" for field in _OF_SUBJECT}
        | {"reason": "reason", "reportingController": "reportingComponent", "type": "type"},
    ),
)
