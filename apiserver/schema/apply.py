"""Server-side apply: a manager states all the fields that it cares about, and the server merges.

What it stated before and no longer does is removed, unless someone else owns it too. Changing a
field that someone else owns is a conflict, unless it is forced. Stating the same value shares it.
"""

from itertools import islice

import msgspec

from wherry.api.errors import ApiError, BadRequest, Conflict
from wherry.api.objects import Json, annotations_of, clone, encode

from .bodies import decode_json
from .configuration import stated_fields, typed
from .conform import conform
from .field_sets import FieldSet, difference, intersection, paths, union
from .merge import merged, pruned
from .model import Schema
from .ownership import (
    Writer,
    blank,
    changes,
    entries_of,
    identity,
    keep_times_if_unchanged,
    ownable,
    owned_by,
    split,
    store,
    without,
)

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
MAX_ANNOTATION_BYTES = 256 * 2**10
MAX_CONFLICTS = 1000  # More are not listed.

_METADATA: FieldSet = {"f:metadata": {}}  # Nobody owns it, and it is never pruned.


def apply(
    schema: Schema,
    live: Json | None,
    config: Json,
    writer: Writer,
    force: bool,
    unknown: list[str],
) -> Json:
    """The object with `config` applied and its managed fields set. It has no defaults yet."""
    _check_envelope(config, writer)
    wanted = typed(schema, config, unknown)
    stated = difference(stated_fields(schema, ownable(wanted)), _METADATA)
    own = writer.entry("Apply", stated)
    others, previous = split(entries_of(live) or _untracked(schema, live, writer), identity(own))

    before = after = blank(schema) if live is None else live
    if previous:
        kept = union(owned_by([own, *others]), _METADATA)
        after = pruned(schema, after, previous["fieldsV1"], kept)
    after = merged(schema, after, wanted)

    changed, removed = changes(schema, before, after)
    if not force:
        refuse_conflicts(schema, before, changed, others, writer)
    if previous and "time" in previous and not changed and not removed:
        own["time"] = previous["time"]

    result = conform(schema, clone(after), [])
    store(result, [own, *without(others, union(changed, removed))])
    if writer.manager == "kubectl":
        _refresh_last_applied(result, config)
    if live is not None:
        keep_times_if_unchanged(live, result)
    return result


def _check_envelope(config: Json, writer: Writer) -> None:
    if type(config) is not dict:
        raise BadRequest("error decoding YAML: an apply configuration must be an object")
    version = config.get("apiVersion") or ""
    if not version or not config.get("kind"):
        raise BadRequest("invalid object type: an apply configuration needs apiVersion and kind")
    if version != writer.api_version:
        raise BadRequest(
            "Incorrect version specified in apply patch. "
            f"Specified patch version: {str(version)[:253]}, expected: {writer.api_version}"
        )
    metadata = config.get("metadata")
    if type(metadata) is dict and metadata.get("managedFields") is not None:
        raise BadRequest("metadata.managedFields must be nil")


def _untracked(schema: Schema, live: Json | None, writer: Writer) -> list[Json]:
    """What an object without a record already has must not be overwritten unawares either."""
    if live is None:
        return []
    fields, _ = changes(schema, blank(schema), live)
    is_status = writer.subresource == "status"
    fields = {step: node for step, node in fields.items() if (step == "f:status") == is_status}
    return [{**writer.entry("Update", fields), "manager": "before-first-apply"}]


def refuse_conflicts(
    schema: Schema, live: Json, changed: FieldSet, others: list[Json], writer: Writer
) -> None:
    if changed and others and writer.manager == "kubectl":
        changed = difference(changed, _as_last_applied(schema, live, writer))
    found = (
        (_owner(entry), path)
        for entry in sorted(others, key=identity)
        for path in paths(intersection(entry["fieldsV1"], changed))
    )
    conflicts = list(islice(found, MAX_CONFLICTS))
    if not conflicts:
        return
    causes = [
        {"reason": "FieldManagerConflict", "message": f"conflict with {owner}", "field": path}
        for owner, path in conflicts
    ]
    if len(causes) == 1:
        summary = f"1 conflict: {causes[0]['message']}: {causes[0]['field']}"
    else:
        lines: dict[str, list[str]] = {}
        for owner, path in conflicts:
            lines.setdefault(owner, [f"conflicts with {owner}:"]).append(f"- {path}")
        summary = f"{len(causes)} conflicts: " + "\n".join(map("\n".join, lines.values()))
    raise Conflict(f"Apply failed with {summary}", causes=causes)


def _owner(entry: Json) -> str:
    manager, _, version, subresource = identity(entry)
    text = encode(manager[:128]).decode()
    if subresource:
        text += f' with subresource "{subresource[:256]}"'
    return f"{text} using {version[:256]}" if version else text


def _as_last_applied(schema: Schema, live: Json, writer: Writer) -> FieldSet:
    """The fields that still are as kubectl's client-side apply left them, and so are kubectl's."""
    try:
        config = decode_json(annotations_of(live).get(LAST_APPLIED, "").encode())
        _check_envelope(config, writer)
        last = typed(schema, config, [])
    except ApiError:
        return {}
    return difference(stated_fields(schema, ownable(last)), union(*changes(schema, last, live)))


def _refresh_last_applied(result: Json, config: Json) -> None:
    """Where the annotation exists it is kept true, so that one can go back to client-side apply."""
    annotations = result.get("metadata", {}).get("annotations", {})
    if not annotations.get(LAST_APPLIED):
        return
    config = clone(config)
    if stated := (config.get("metadata") or {}).get("annotations"):
        stated.pop(LAST_APPLIED, None)
    annotations[LAST_APPLIED] = _as_go_writes(config)
    if sum(len((key + text).encode()) for key, text in annotations.items()) > MAX_ANNOTATION_BYTES:
        del annotations[LAST_APPLIED]


def _as_go_writes(config: Json) -> str:
    text = msgspec.json.encode(config, order="sorted").decode()
    for character in "<>&\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text + "\n"
