"""Finds the objects that a binding hands to its policy as `params`."""

from typing import Any

from wherry.api.errors import ApiError
from wherry.api.objects import Json, Key, Object, decode
from wherry.api.selectors import Selector

from ...call import Server
from ...catalog import Catalog
from ...resource import Resource
from ...store.entries import Entry, Query


class Misconfigured(Exception):
    """The binding cannot be used. The policy's `failurePolicy` decides what follows."""


def resource_for(catalog: Catalog, param_kind: Object) -> Resource[Any] | None:
    group, _, version = param_kind["apiVersion"].rpartition("/")
    for resource in catalog.resources:
        kind = resource.kind
        if (kind.name, kind.group, kind.version) == (param_kind["kind"], group, version):
            return resource
    return None


async def find_params(
    server: Server, resource: Resource[Any], reference: Object, namespace: str
) -> list[Json]:
    """`namespace` is the request's, in which they are sought unless the reference names one."""
    if resource.kind.namespaced:
        if not (namespace := reference.get("namespace") or namespace):
            raise Misconfigured(
                "cannot use namespaced paramRef in policy binding that matches "
                "cluster-scoped resources"
            )
    elif reference.get("namespace"):
        raise Misconfigured(
            "paramRef.namespace must not be provided for a cluster-scoped `paramKind`"
        )
    else:
        namespace = ""
    must_exist = reference["parameterNotFoundAction"] == "Deny"
    entries = _entries(server, resource, reference, namespace)
    if not entries and must_exist:
        await server.store.sync()  # It may have been made a moment ago.
        if not (entries := _entries(server, resource, reference, namespace)):
            raise Misconfigured(
                "no params found for policy binding with `Deny` parameterNotFoundAction"
            )
    if resource.definition:
        try:
            return list(map(decode, await resource.definition.served([e.data for e in entries])))
        except ApiError as error:  # Its conversion webhook failed.
            raise Misconfigured(error.message) from error
    things = [entry.decoded() for entry in entries]
    return list(map(resource.conversion.from_stored, things)) if resource.conversion else things


def _entries(
    server: Server, resource: Resource[Any], reference: Object, namespace: str
) -> list[Entry]:
    shelf = server.store.shelf(resource.stored.kind)
    if "name" in reference:
        entry = shelf.entries.get(Key(namespace, reference["name"]))
        return [entry] if entry else []
    return list(shelf.select(Query(namespace, labels=Selector.of(reference["selector"]))))
