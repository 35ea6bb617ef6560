"""The options of a request, read from its query and checked. Nonsense is refused by name."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from wherry.api.errors import BadRequest
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Key, Object, encode
from wherry.api.selectors import Requirement, Selector, parse_fields, parse_labels

from .call import Call
from .field_errors import FieldError, invalid, not_allowed, not_supported, refusal, too_long
from .resource import Resource
from .store.entries import Query
from .target import is_true

MOST_MANAGER_BYTES = 128
VALIDATIONS = ("", "Ignore", "Strict", "Warn")
PROPAGATIONS = ("Foreground", "Background", "Orphan")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def integer(query: Mapping[str, str], name: str) -> int | None:
    if not (text := query.get(name)):
        return None
    if not _INTEGER.fullmatch(text) or abs(int(text)) >= 1 << 63:
        raise BadRequest(f"the parameter {name} must be an integer, not {text[:100]!r}")
    return int(text)


def parse_version(text: str | None) -> int | None:
    if text and not (text.isascii() and text.isdigit() and len(text) < 20):
        raise BadRequest(f"invalid resourceVersion {text[:100]!r}: use one that the server gave")
    return int(text) if text else None


@dataclass(frozen=True)
class Continuation:
    """Where the next page of a list begins. At revision 0 it goes on from whatever is current."""

    revision: int
    after: Key

    def token(self) -> str:
        return base64.urlsafe_b64encode(encode([self.revision, self.after])).decode().rstrip("=")

    @staticmethod
    def from_token(token: str) -> "Continuation":
        try:
            data = base64.urlsafe_b64decode(token + "==")
            return Continuation(*msgspec.json.decode(data, type=tuple[int, Key]))
        except (ValueError, msgspec.DecodeError) as error:
            raise BadRequest("invalid continue token: it is not one that a list gave") from error


@dataclass(frozen=True)
class ListOptions:
    query: Query
    version: int | None  # None asks for the latest, and 0 for any.
    exact: bool  # At that version. Else at any that is not older.
    limit: int
    continuation: Continuation | None
    initial_events: bool  # A watch begins with what exists,
    mark_initial_end: bool  # and says when that is over.
    bookmarks: bool
    timeout_seconds: int | None


def list_options(call: Call, resource: Resource[Any]) -> ListOptions:
    query, watching = call.query, call.target.verb == "watch"
    version, match = parse_version(query.get("resourceVersion")), query.get("resourceVersionMatch")
    _refuse("ListOptions", (_watch_faults if watching else _list_faults)(query))
    token, limit = query.get("continue"), max(integer(query, "limit") or 0, 0)
    if token and version:
        raise BadRequest("specifying resource version is not allowed when using continue")
    asked = query.get("sendInitialEvents")
    bookmarks = is_true(query.get("allowWatchBookmarks"))
    return ListOptions(
        Query(call.target.key.namespace, *_selectors(call, resource)),
        version,
        exact=match == "Exact" or bool(version and limit and not match),
        limit=limit,
        continuation=Continuation.from_token(token) if token else None,
        initial_events=not version if asked is None else is_true(asked),
        mark_initial_end=is_true(asked) and bookmarks,
        bookmarks=bookmarks,
        timeout_seconds=integer(query, "timeoutSeconds"),
    )


def _selectors(call: Call, resource: Resource[Any]) -> tuple[Selector, Selector]:
    try:
        labels = parse_labels(call.query.get("labelSelector", ""))
        fields = parse_fields(call.query.get("fieldSelector", ""))
    except ValueError as error:
        raise BadRequest(str(error)[:1000]) from error
    if call.target.name:  # It was authorized for this name alone.
        fields &= Selector.equal_to({"metadata.name": call.target.name})
    known = {name: name for name in ("metadata.name", "metadata.namespace", *resource.fields)}
    known |= resource.conversion.fields if resource.conversion else {}
    for each in fields.requirements:
        if each.key not in known:
            offered = ", ".join(known)
            raise BadRequest(f"field label not supported: {each.key[:100]} (try {offered})")
    stored = (Requirement(known[r.key], r.operator, r.values) for r in fields.requirements)
    return labels, Selector(tuple(stored))


def _list_faults(query: Mapping[str, str]) -> Iterator[FieldError]:
    field, version = "resourceVersionMatch", query.get("resourceVersion")
    if match := query.get(field):
        if not version:
            yield not_allowed(field, f"{field} is forbidden unless resourceVersion is provided")
        if query.get("continue"):
            yield not_allowed(field, f"{field} is forbidden when continue is provided")
        if match not in ("Exact", "NotOlderThan"):
            yield not_supported(field, match, ["Exact", "NotOlderThan", ""])
        if match == "Exact" and version == "0":
            yield not_allowed(field, f'{field} "exact" is forbidden for resourceVersion "0"')
    if "sendInitialEvents" in query:
        yield not_allowed("sendInitialEvents", "sendInitialEvents is forbidden for list")


def _watch_faults(query: Mapping[str, str]) -> Iterator[FieldError]:
    field = "resourceVersionMatch"
    match = query.get(field)
    if "sendInitialEvents" in query and match != "NotOlderThan":
        yield not_allowed(field, f"sendInitialEvents requires setting {field} to NotOlderThan")
    if match:
        if "sendInitialEvents" not in query:
            why = f"{field} is forbidden for watch unless sendInitialEvents is provided"
            yield not_allowed(field, why)
        if match != "NotOlderThan":
            yield not_supported(field, match, ["NotOlderThan"])
        if query.get("continue"):
            yield not_allowed(field, f"{field} is forbidden when continue is provided")


def check_write_options(call: Call, applying: bool = False) -> None:
    """Also notes on the call whether it is a dry run."""
    if call.query or applying:
        dry_run = [value for name, value in call.query_pairs if name == "dryRun"]
        faults = [*_dry_run_faults(dry_run), *_write_faults(call, applying)]
        _refuse(f"{call.target.verb.title()}Options", iter(faults))
        call.dry_run = bool(dry_run)


def _write_faults(call: Call, applying: bool) -> Iterator[FieldError]:
    manager = call.query.get("fieldManager", "")
    if applying and not manager:
        yield FieldError(
            "fieldManager", "FieldValueRequired", "Required value: is required for apply patch"
        )
    if len(manager.encode()) > MOST_MANAGER_BYTES:
        yield too_long("fieldManager", MOST_MANAGER_BYTES)
    if not manager.isprintable():
        yield invalid("fieldManager", manager, "must have only printable characters")
    if "force" in call.query and call.target.verb == "patch" and not applying:
        yield not_allowed("force", "may not be specified for non-apply patch")
    if (validation := call.query.get("fieldValidation", "")) not in VALIDATIONS:
        yield not_supported("fieldValidation", validation, VALIDATIONS)


def manager_of(call: Call) -> str:
    """The name that a write is recorded under: the one given, or else the client program's."""
    if given := call.query.get("fieldManager"):
        return given
    program = call.headers.get("user-agent", "").partition("/")[0][:MOST_MANAGER_BYTES]
    return "".join(filter(str.isprintable, program)) or "unknown"


@dataclass(frozen=True)
class DeleteOptions:
    grace_seconds: int | None = None
    propagation: str | None = None
    uid: str | None = None
    version: str | None = None
    dry_run: bool = False
    given: Object = field(default_factory=dict, compare=False)  # For webhooks and policies.


def delete_options_in_query(call: Call) -> Json:
    """As a DeleteOptions object, which is what other clients send as the body."""
    query = call.query
    orphan = query.get("orphanDependents")
    given = {
        "gracePeriodSeconds": integer(query, "gracePeriodSeconds"),
        "propagationPolicy": query.get("propagationPolicy"),
        "orphanDependents": None if orphan is None else is_true(orphan),
        "preconditions": {key: query[key] for key in ("uid", "resourceVersion") if query.get(key)},
        "dryRun": [value for name, value in call.query_pairs if name == "dryRun"],
    }
    return {key: value for key, value in given.items() if value not in (None, [], {})}


def delete_options(given: Object) -> DeleteOptions:
    _refuse("DeleteOptions", _delete_faults(given))
    by_old_flag = {True: "Orphan", False: "Background"}.get(given.get("orphanDependents", ""))
    preconditions = given.get("preconditions", {})
    return DeleteOptions(
        given.get("gracePeriodSeconds"),
        given.get("propagationPolicy") or by_old_flag,
        preconditions.get("uid"),
        preconditions.get("resourceVersion"),
        bool(given.get("dryRun")),
        given,
    )


def _delete_faults(given: Object) -> Iterator[FieldError]:
    yield from _dry_run_faults(given.get("dryRun", ()))
    if (policy := given.get("propagationPolicy")) is not None:
        if "orphanDependents" in given:
            why = "orphanDependents and deletionPropagation cannot be both set"
            yield invalid("propagationPolicy", policy, why)
        if policy not in PROPAGATIONS:
            yield not_supported("propagationPolicy", policy, [*PROPAGATIONS, "nil"])


def _dry_run_faults(values: Sequence[str]) -> Iterator[FieldError]:
    if set(values) - {"All"}:
        yield not_supported("dryRun", values, ["All"])


def _refuse(options_kind: str, faults: Iterator[FieldError]) -> None:
    if found := list(faults):
        raise refusal(Kind("meta.k8s.io/v1", options_kind, ""), "", found)
