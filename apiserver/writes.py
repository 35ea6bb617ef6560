"""The one path of every create and update: default, admit, validate, compare-and-swap."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, islice
from typing import Any

from wherry.api import times
from wherry.api.errors import AlreadyExists, BadRequest, already_exists, conflict, not_found
from wherry.api.objects import Json, Key, annotations_of, decode, editable, identical

from . import metadata
from .admission import chain as admission
from .admission.step import Change, Operation
from .call import Call
from .deletion import is_released
from .edits import Edit, writer_of
from .field_errors import MOST_ERRORS, FieldError, invalid, refusal
from .kinds.metadata import validate_metadata
from .parts import confined
from .resource import Part, Resource
from .schema.ownership import keep_times_if_unchanged, record_update
from .store.entries import Entry
from .swaps import Decision, Outcome, served, swap
from .target import Target, is_true

NAMING_ATTEMPTS = 8


class _Renamed(Exception):
    """A webhook has given a new object another name, and so another key to write to."""

    def __init__(self, thing: Json) -> None:
        self.edit = Edit(lambda _: editable(thing), True, is_apply=True, is_mutated=True)


async def create(call: Call, resource: Resource[Any], edit: Edit) -> Outcome:
    for attempts_left in reversed(range(NAMING_ATTEMPTS)):
        sent = edit.propose(None)
        metadata.place(resource.kind, sent, call.target.key)
        given, prefix = sent["metadata"].get("name"), sent["metadata"].get("generateName")
        if sent["metadata"].get("resourceVersion") and not call.dry_run:
            raise BadRequest("resourceVersion should not be set on objects to be created")
        name = given or (metadata.generated_name(prefix) if prefix else "")
        key = Key(call.target.key.namespace, name)
        try:
            return await swap(
                call, resource, key, partial(_create, call, resource, key, edit, [sent])
            )
        except _Renamed as renamed:
            return await create(call, resource, renamed.edit)
        except AlreadyExists:
            if given or not attempts_left:
                raise
    raise AssertionError("the last attempt returns or raises")


async def update(
    call: Call, resource: Resource[Any], edit: Edit, part: Part[Any] | None = None
) -> Outcome:
    kind, key = resource.kind, call.target.key

    async def decide(entry: Entry | None) -> Decision:
        if not entry and not edit.may_create:
            raise not_found(kind, key.name)
        old = served(resource, entry) if entry else None
        new = edit.propose(old)
        metadata.place(kind, new, key)
        uid, version = (new["metadata"].get(each) for each in ("uid", "resourceVersion"))
        version = None if version == "0" else version
        if not (entry and old):
            if uid:  # It was meant for an object that has since been deleted.
                why = f"the provided object specified uid {uid}, and no existing object was found"
                raise conflict(kind, key.name, f"uid mismatch: {why}")
            await call.server.gate.authorize(call.user, _as_create(call.target))
            return await _decide(
                call, resource, key, confined(resource, None, new, None), None, edit
            )
        if call.target.verb == "update" and resource.update_needs_version and not version:
            missing = invalid("metadata.resourceVersion", 0, "must be specified for an update")
            raise refusal(kind, key.name, [missing])
        # In a patch of the whole object, another uid is an attempt to change an immutable field.
        is_precondition = call.target.verb == "update" or part is not None
        metadata.check_preconditions(kind, old, uid if is_precondition else None, version)
        new = confined(resource, part, new, served(resource, entry) if part else old)
        return await _decide(call, resource, key, new, old, edit, part)

    return await swap(call, resource, key, decide)


async def amend(call: Call, change: Callable[[Json], None]) -> Json:
    """For a subresource that has made its own checks: edit the call's object, and nothing more."""
    target = call.target
    resource = call.server.catalog.served(target.group, target.version, target.plural)
    assert resource is not None

    async def decide(entry: Entry | None) -> Decision:
        if not entry:
            raise not_found(resource.kind, target.name)
        old, new = served(resource, entry), served(resource, entry)
        change(new)
        return Decision(old, old if new == old else new)

    stored: Json = decode((await swap(call, resource, target.key, decide)).data)
    return stored


async def _create(
    call: Call,
    resource: Resource[Any],
    key: Key,
    edit: Edit,
    unused: list[Json],
    entry: Entry | None,
) -> Decision:
    new = unused.pop() if unused else edit.propose(None)  # An attempt uses its object up.
    metadata.place(resource.kind, new, call.target.key)
    if is_generated := bool(key.name and not new["metadata"].get("name")):
        new["metadata"]["name"] = key.name
    new = confined(resource, None, new, None)
    decision = await _decide(call, resource, key, new, None, edit, is_name_generated=is_generated)
    if entry:  # Last, so that only who may make this very object learns that it exists.
        raise already_exists(resource.kind, key.name)
    return decision


async def _decide(
    call: Call,
    resource: Resource[Any],
    key: Key,
    new: Json,
    old: Json | None,
    edit: Edit,
    part: Part[Any] | None = None,
    is_name_generated: bool = False,
) -> Decision:
    kind = resource.kind
    resource.default(new)
    if not edit.is_apply:
        record_update(resource.schema, old, new, writer_of(call, kind))
    if old and resource.definition and resource.definition.has_webhook:
        may_take = not edit.is_apply or is_true(call.query.get("force"))
        await resource.definition.settle_managers(old, new, writer_of(call, kind), may_take)
    faults: list[FieldError] = []
    if old is None:
        metadata.begin_life(new, times.now())
    else:
        faults += metadata.carry_over(new, old)

    operation: Operation = "CREATE" if old is None else "UPDATE"
    change = Change(call, operation, kind, key, call.target.subresource, new, old or {})
    change.is_name_generated = is_name_generated
    if not edit.is_mutated and await admission.mutate(change):
        faults += _hold_within_bounds(change, resource, part)
    if part and old:
        part.prepare(new, old)
    else:
        resource.prepare(new, old)
        faults += resource.allocate(new, old, call.server.store.cache, call.server.settings)
    if not part or part.name != "status":  # A Deployment's annotations count, but not from there.
        metadata.count_generation(resource, new, old)
    if faults := list(islice(chain(faults, _faults(resource, part, new, old)), MOST_ERRORS)):
        raise refusal(kind, key.name, faults)
    await admission.validate(change)
    if not part and (old is None or _wishes(new) != _wishes(old)):
        call.warnings += resource.warn(new)

    if old:
        keep_times_if_unchanged(old, new)
    if old and new == old and (not resource.definition or identical(new, old)):
        return Decision(old, old)
    return Decision(old, new, remove=old is not None and is_released(resource, new))


def _hold_within_bounds(
    change: Change, resource: Resource[Any], part: Part[Any] | None
) -> Iterable[FieldError]:
    """After webhooks have patched the object: they may change only what the client could have."""
    new, old = change.new, change.old
    metadata.place(resource.kind, new, change.call.target.key)
    if (kept := confined(resource, part, new, editable(old) if old else None)) is not new:
        new.clear()
        new.update(kept)
    if old:
        return metadata.carry_over(new, old)
    metadata.begin_life(new, times.now())
    if new["metadata"].get("name", "") != change.key.name:
        raise _Renamed(new)
    return ()


def _faults(
    resource: Resource[Any], part: Part[Any] | None, new: Json, old: Json | None
) -> Iterable[FieldError]:
    return chain(
        validate_metadata(new, old, resource.name_rule, resource.kind.namespaced),
        part.validate(new, old) if part and old else resource.validate(new, old),
    )


def _wishes(thing: Json) -> object:
    """Whoever only labels an object is not warned of what its author asked for."""
    return thing.get("spec", thing), annotations_of(thing)


def _as_create(target: Target) -> Target:
    return Target(
        "create",
        target.path,
        target.group,
        target.version,
        target.plural,
        "",
        target.namespace,
        target.name,
    )
