"""The one route for all resources: find the declaration, and do what the verb says."""

from contextlib import suppress
from functools import partial
from typing import Any

from starlette.types import ASGIApp

from wherry.api.errors import BadRequest, MethodNotAllowed, NotFound, Unavailable
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Object, decode, encode

from . import deletion, edits, options, reads, scale, writes
from .admission import chain as admission
from .admission.connect import admit_connect
from .admission.step import Change
from .call import Call
from .catalog import Redefined
from .edits import Edit
from .metadata import place
from .presentation import Presenter
from .replies import success
from .resource import Command, Part, Resource, Scale, Stream
from .schema.bodies import APPLY, decode_body
from .schema.conform import conform
from .schema.model import builtin_schema
from .watches import watch

NO_SUCH_RESOURCE = "the server could not find the requested resource"
NO_SUCH_METHOD = "the server does not allow this method on the requested resource"


async def serve(call: Call) -> ASGIApp:
    target, catalog = call.target, call.server.catalog
    if not catalog.served(target.group, target.version, target.plural):
        with suppress(Unavailable):
            await call.server.store.sync()  # Another server may have just accepted its definition.
    while True:
        resource = call.resource = _resource_for(call)
        if resource.deprecation:
            call.warnings.append(resource.deprecation)
        try:
            return await _serve(call, resource)
        except Redefined:
            call.warnings.clear()


async def _serve(call: Call, resource: Resource[Any]) -> ASGIApp:
    target = call.target
    subresource = resource.subresource.get(target.subresource)
    if isinstance(subresource, Stream):
        if subresource.options_kind:  # A log is only read.
            await admit_connect(call, resource, subresource)
        return await subresource.open(call)
    if target.verb == "watch":
        return await watch(call, resource)
    presenter = Presenter(call, resource)
    match target.verb, subresource:
        case "list", _ if resource.observe:
            return presenter.many(await reads.observed(call, resource), {})
        case "get", _ if resource.observe:
            return presenter.one((await reads.observed(call, resource))[0])
        case "list", _:
            wanted = options.list_options(call, resource)
            entries, metadata = await reads.list_(call.server.store, resource, wanted)
            return presenter.many(await reads.shown(resource, entries), metadata)
        case "delete" | "deletecollection", _:
            return await _delete(call, resource, presenter)
        case _, Command() as command:
            reply = await command.run(call, await _admitted(call, resource, command.takes))
            return presenter.plain(encode(reply), 201)
        case "create", _ if resource.answer:
            reply = await resource.answer(call, await _admitted(call, resource, resource.kind))
            return presenter.plain(encode(reply), 201)
        case "create", _:
            options.check_write_options(call)
            edit = edits.replacement(call, resource.kind, may_create=True)
            return presenter.one((await writes.create(call, resource, edit)).data, 201)
        case _, Scale() as declared:
            return Presenter(call, scale.SCALE_VIEW).one(
                encode(await _scale(call, resource, declared))
            )
        case "get", _:
            return presenter.one((await reads.get(call, resource)).data)
        case _:
            part = subresource if isinstance(subresource, Part) else None
            outcome = await writes.update(call, resource, _edit(call, resource, part), part)
            return presenter.one(outcome.data, 201 if outcome.created else 200)


def _resource_for(call: Call) -> Resource[Any]:
    """Refuses a URL that names nothing, and a verb that makes no sense there."""
    target = call.target
    resource = call.server.catalog.served(target.group, target.version, target.plural)
    if resource is None:
        raise NotFound(NO_SUCH_RESOURCE)
    subresource = resource.subresource.get(target.subresource)
    across = target.verb in ("list", "watch")  # Only these can span namespaces.
    scoped = bool(target.key.namespace)
    if (
        (target.subresource and not subresource)
        or (target.rest and not isinstance(subresource, Stream))
        or (scoped and not resource.kind.namespaced)
        or (resource.kind.namespaced and not scoped and target.name and not across)
    ):
        raise NotFound(NO_SUCH_RESOURCE)
    of_one = target.verb in ("get", "update", "patch", "delete")
    if (
        target.verb not in (subresource or resource).verbs
        or (not subresource and not across and of_one != bool(target.name))
        or (resource.kind.namespaced and not scoped and not across)
    ):
        raise MethodNotAllowed(NO_SUCH_METHOD)
    return resource


def _edit(call: Call, resource: Resource[Any], part: Part[Any] | None) -> Edit:
    options.check_write_options(call, _is_apply(call))
    if _is_apply(call):
        config = partial(edits.applied_config, call, resource.kind)
        return edits.application(call, resource, part, config)
    return _plain_edit(call, resource.kind, resource.create_on_update and not part)


def _plain_edit(call: Call, kind: Kind[Object], may_create: bool) -> Edit:
    if call.target.verb == "patch":
        return edits.patch(call, kind)
    return edits.replacement(call, kind, may_create)


def _is_apply(call: Call) -> bool:
    return call.target.verb == "patch" and edits.content_type(call) == APPLY


async def _scale(call: Call, resource: Resource[Any], declared: Scale[Any]) -> Json:
    if call.target.verb == "get":
        return scale.view(declared, (await reads.get(call, resource)).decoded())
    options.check_write_options(call, _is_apply(call))
    if _is_apply(call):
        edit = scale.application(call, resource, declared)
    else:
        edit = scale.through(call, declared, _plain_edit(call, scale.SCALE, may_create=False))
    return scale.view(declared, decode((await writes.update(call, resource, edit)).data))


async def _admitted(call: Call, resource: Resource[Any], kind: Kind[Object]) -> Json:
    """The body of a request that is acted on, not stored."""
    options.check_write_options(call)
    target, sent = call.target, edits.sent_object(call, kind)
    if target.name:
        sent["metadata"].setdefault("name", target.name)
        place(resource.kind, sent, target.key)
    change = Change(call, "CREATE", resource.kind, target.key, target.subresource, sent, {})
    if await admission.mutate(change) and target.name:
        place(resource.kind, sent, target.key)
    await admission.validate(change)
    return sent


async def _delete(call: Call, resource: Resource[Any], presenter: Presenter) -> ASGIApp:
    given = options.delete_options_in_query(call)
    if call.body:  # A dry run that is asked for in either place must stay one.
        sent = decode_body(call.body, edits.content_type(call), None)
        given |= conform(builtin_schema("v1", "DeleteOptions"), sent, [])
        if given.get("kind", "DeleteOptions") != "DeleteOptions":
            raise BadRequest(f"the body of a DELETE is DeleteOptions, not {given['kind']:.100}")
    wanted = options.delete_options(given)
    call.dry_run = wanted.dry_run
    if call.target.verb == "deletecollection":
        which = options.list_options(call, resource)
        entries, metadata = await reads.list_(call.server.store, resource, which)
        await deletion.delete_each(call, resource, entries, wanted)
        return presenter.many(await reads.shown(resource, entries), metadata)
    outcome = await deletion.delete(call, resource, call.target.key, wanted)
    if not outcome.removed and given.get("orphanDependents") is False:
        return presenter.one(outcome.data, 202)  # Only clients this old expect to be told so.
    if not outcome.removed or resource.returns_deleted:
        return presenter.one(outcome.data)
    kind, uid = resource.kind, decode(outcome.data)["metadata"]["uid"]
    gone = success(name=call.target.name, group=kind.group, kind=kind.plural, uid=uid)
    return presenter.plain(encode(gone))
