"""Keeps `metadata.managedFields`, the record of who last set each field.

An ordinary write takes the fields that it changes from whoever had them, and never conflicts.
An object with no record stays without one until it is applied to.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from wherry.api.errors import ApiError
from wherry.api.objects import Json, clone

from .conform import conform
from .field_sets import SELF, FieldSet, compare, difference, parse, union
from .model import Schema

MAX_UPDATE_ENTRIES = 10  # Beyond this the oldest are merged into one.
ANCIENT = "ancient-changes"

_UNOWNED_METADATA = {"name", "namespace", "uid", "selfLink", "managedFields"}
_UNOWNED_METADATA |= {"creationTimestamp", "generation", "resourceVersion"}

Identity = tuple[str, str, str, str]


@dataclass(frozen=True)
class Writer:
    manager: str
    api_version: str
    subresource: str
    time: str

    def entry(self, operation: str, fields: FieldSet) -> Json:
        return {
            **({"manager": self.manager} if self.manager else {}),
            "operation": operation,
            "apiVersion": self.api_version,
            "time": self.time,
            "fieldsType": "FieldsV1",
            "fieldsV1": fields,
            **({"subresource": self.subresource} if self.subresource else {}),
        }


def record_update(schema: Schema, old: Json | None, new: Json, writer: Writer) -> None:
    """Set the managed fields of `new`, for a write that is not an apply."""
    entries = _starting_entries(old, new, writer)
    if entries or old is None:
        changed, removed = changes(schema, blank(schema) if old is None else old, new)
        if changed or removed:
            entries = without(entries, union(changed, removed))
        if changed:
            own = writer.entry("Update", changed)
            entries, previous = split(entries, identity(own))
            if previous:
                own["fieldsV1"] = union(previous["fieldsV1"], changed)
            entries.append(own)
    store(new, entries)


def keep_times_if_unchanged(old: Json, new: Json) -> None:
    """Call this on the finished object: if a write moved nothing but times, it moves nothing.

    A write can seem to change a field that defaults or the kind's own rules then change back.
    """
    before, after = entries_of(old), entries_of(new)
    if before == after or len(before) != len(after):
        return
    if {**old, "metadata": {**old["metadata"], "managedFields": after}} != new:
        return
    if _timeless(before) == _timeless(after):
        new["metadata"]["managedFields"] = clone(before)


def entries_of(thing: Json | None) -> list[Json]:
    return (thing.get("metadata", {}).get("managedFields") or []) if thing else []


def identity(entry: Json) -> Identity:
    """An applier is the same one in every version of the API."""
    operation = entry["operation"]
    version = entry["apiVersion"] if operation == "Update" else ""
    return entry.get("manager", ""), operation, version, entry.get("subresource", "")


def split(entries: list[Json], wanted: Identity) -> tuple[list[Json], Json | None]:
    """The entries of all others, and that of one manager."""
    own = next((entry for entry in entries if identity(entry) == wanted), None)
    return [entry for entry in entries if entry is not own], own


def without(entries: Iterable[Json], fields: FieldSet) -> list[Json]:
    return [{**entry, "fieldsV1": difference(entry["fieldsV1"], fields)} for entry in entries]


def changes(schema: Schema, old: Json, new: Json) -> tuple[FieldSet, FieldSet]:
    """Of the fields that can be owned, those added or modified, and those removed."""
    return compare(schema, ownable(old), ownable(new))


def ownable(thing: Json) -> Json:
    """A shallow copy without what names the object, and what only the server sets."""
    metadata = thing.get("metadata") or {}
    result = {
        **thing,
        "metadata": {k: v for k, v in metadata.items() if k not in _UNOWNED_METADATA},
    }
    result.pop("apiVersion", None)
    result.pop("kind", None)
    return result


@lru_cache(maxsize=256)
def blank(schema: Schema) -> Json:
    """What a new object is compared with. It is shared, and must not be changed."""
    return conform(schema, {}, [])


def store(thing: Json, entries: Iterable[Json]) -> None:
    """Give the object its own copy of the entries that own anything, in Kubernetes' order."""
    kept = sorted((entry for entry in entries if entry["fieldsV1"]), key=_place)
    if len(kept) > MAX_UPDATE_ENTRIES:
        kept = sorted(_capped(kept), key=_place)
    if kept:
        thing.setdefault("metadata", {})["managedFields"] = clone(kept)
    else:
        thing.get("metadata", {}).pop("managedFields", None)


def _place(entry: Json) -> tuple[str, str, Identity]:
    return entry["operation"], entry.get("time", ""), identity(entry)


def _timeless(entries: list[Json]) -> dict[Identity, Json]:
    return {identity(entry): {**entry, "time": None} for entry in entries}


def _starting_entries(old: Json | None, new: Json, writer: Writer) -> list[Json]:
    """A client may rewrite the record. One that knows nothing of it must not lose it."""
    held, sent = entries_of(old), entries_of(new)
    if not sent or writer.subresource or sent == held:
        return held
    if sent == [{}]:
        return []
    try:
        entries = [{**entry, "fieldsV1": parse(entry.get("fieldsV1", {}))} for entry in sent]
    except ApiError:
        return held
    if not all(map(_is_valid, entries)):
        return held
    return list({identity(entry): entry for entry in entries}.values())


def _is_valid(entry: Json) -> bool:
    return (
        entry.get("operation") in ("Apply", "Update")
        and "apiVersion" in entry
        and entry.get("fieldsType") == "FieldsV1"
        and SELF not in entry["fieldsV1"]
    )


def _capped(entries: list[Json]) -> list[Json]:
    """Merge the oldest updates, into one entry for each version of the API."""
    result = [entry for entry in entries if entry["operation"] != "Update"]
    updates = sorted(entries[len(result) :], key=lambda entry: entry.get("manager") != ANCIENT)
    excess = len(updates) - MAX_UPDATE_ENTRIES
    oldest: dict[str, list[Json]] = {}
    for entry in updates:
        if excess <= 0:
            result.append(entry)
            continue
        group = oldest.setdefault(entry["apiVersion"], [])
        excess -= bool(group)
        group.append(entry)
    for group in oldest.values():
        merged = {**group[-1], "fieldsV1": owned_by(group)}
        if len(group) > 1:
            merged["manager"] = ANCIENT
            merged.pop("subresource", None)
        result.append(merged)
    return result


def owned_by(entries: list[Json]) -> FieldSet:
    """Joined by halves, so that very many entries do not take quadratic time."""
    if len(entries) < 2:
        return entries[0]["fieldsV1"] if entries else {}
    half = len(entries) // 2
    return union(owned_by(entries[:half]), owned_by(entries[half:]))
