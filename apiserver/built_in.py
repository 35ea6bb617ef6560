"""The objects that every cluster has, such as the default namespace and the default roles.

They are written through the ordinary path at each start, and again whenever one is deleted.
"""

import asyncio
import logging
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from wherry.api.errors import ApiError
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Key, Object, annotations_of, clone, key_of

from . import writes
from .call import Call, Server
from .edits import Edit
from .resource import Resource
from .schema.conform import conform
from .target import Target

log = logging.getLogger(__name__)

HANDS_OFF = ("rbac.authorization.kubernetes.io/autoupdate", "false")
RETRY_SECONDS = 0.5

Wanted = tuple[Resource[Any], Json]


async def keep_built_in_objects(server: Server) -> None:
    store = server.store
    wanted = [(r, thing) for r in server.catalog.built_in for thing in r.built_in(server.settings)]
    changed = asyncio.Event()
    store.cache.on_loss |= {resource.kind.resource: changed.set for resource, _ in wanted}
    due = wanted
    while True:
        changed.clear()
        try:
            await _install_all(server, due)
        except ApiError as error:
            log.warning("cannot put the built-in objects in place yet: %s", error)
            await asyncio.sleep(RETRY_SECONDS)
            continue
        server.ready.set()
        await changed.wait()
        due = [(r, thing) for r, thing in wanted if not store.entry(r.kind, key_of(thing))]


def refreshed(old: Json | None, wanted: Json) -> Json:
    """What a release says replaces what is stored; the rest is the user's and stays."""
    if old is None or HANDS_OFF in annotations_of(old).items():
        return clone(old or wanted)
    metadata = dict(old["metadata"])
    for key in "labels", "annotations":
        metadata[key] = {**metadata.get(key, {}), **wanted["metadata"].get(key, {})}
    return clone({**old, **wanted, "metadata": metadata})


async def _install_all(server: Server, objects: Sequence[Wanted]) -> None:
    """Those of one kind together, but the namespaces before what is in them."""
    if objects:
        await server.store.sync()
    in_order = sorted(objects, key=lambda each: each[0].kind.namespaced)
    for _, together in groupby(in_order, key=lambda each: each[0].kind.namespaced):
        try:
            async with asyncio.TaskGroup() as tasks:
                for resource, thing in together:
                    tasks.create_task(install(server, resource, thing))
        except* ApiError as errors:
            raise errors.exceptions[0] from None
        await server.store.sync()


async def install(server: Server, resource: Resource[Any], wanted: Json) -> None:
    kind = resource.kind
    typed = {**wanted, "apiVersion": kind.api_version, "kind": kind.name}
    edit = Edit(lambda old: conform(resource.schema, refreshed(old, typed), []), may_create=True)
    await writes.update(own_call(server, kind, key_of(wanted)), resource, edit)


def own_call(
    server: Server, kind: Kind[Object], key: Key, verb: str = "update", subresource: str = ""
) -> Call:
    """For a write that the server makes by itself."""
    target = Target(verb, "", kind.group, kind.version, kind.plural, subresource, *key)
    return Call(server, target, headers={"user-agent": "wherry-apiserver"})
