"""Taking a mutating webhook's patch. The result is checked and defaulted like a request's body.

A patch is taken whole or not at all, so one that fails can be ignored.
"""

from typing import Any

from wherry.api.errors import ApiError
from wherry.api.objects import Json, Object, clone, dig, identical

from ..admission.connect import conformed_options
from ..admission.matching import converted, resource_of
from ..admission.step import Change
from ..parts import put
from ..resource import Resource, Scale
from ..schema.bodies import decode_json
from ..schema.conform import conform
from ..schema.model import builtin_schema
from ..schema.patches import JSON_PATCH, patched
from .caller import CallFailed


async def take_patch(
    change: Change, version: Resource[Any], shown: Json | None, patch: bytes
) -> None:
    """`shown` is the object as the webhook got it, in `version`. Raises `CallFailed`."""
    try:
        if decode_json(patch, None) in ([], None):
            return
    except ApiError as error:
        raise CallFailed(f"received undecodable patch in webhook response: {error}") from error
    if shown is None:
        raise CallFailed(
            "attempted to modify the object, which is not supported for this operation"
        )
    try:
        result = patched(version.schema, shown, patch, JSON_PATCH, None)
        if identical(result, shown):
            return
        new = await _as_change(change, version, shown, result)
    except ApiError as error:
        raise CallFailed(f"its patch cannot be applied: {error}") from error
    change.new.clear()
    change.new.update(new)


async def _as_change(change: Change, version: Resource[Any], shown: Object, result: Any) -> Json:
    """The patched object, in the form that `change.new` has."""
    typed = {key: shown[key] for key in ("kind", "apiVersion")}
    if not isinstance(result, dict) or any(result.get(key) != typed[key] for key in typed):
        raise CallFailed(f"its patch leaves something that is no {shown['kind']}")
    if change.operation == "CONNECT":
        return conformed_options(result, shown)
    own = resource_of(change)
    if shown["kind"] != version.kind.name:
        new = conform(builtin_schema(shown["apiVersion"], shown["kind"]), result, []) | typed
        if isinstance(scale := own.subresource.get(change.subresource), Scale):
            replicas, new = dig(new, "spec.replicas", 0), clone(change.new)
            put(new, scale.wanted, replicas)
        return {"metadata": {}, **new}
    new = {"metadata": {}, **conform(version.schema, result, []), **typed}
    _restore_metadata(new["metadata"], change, shown["metadata"])
    if version is not own:
        version.default(new)
        new = await converted(new, version, own)
    own.default(new)
    return new


def _restore_metadata(metadata: Json, change: Change, shown: Object) -> None:
    """What the webhook was not shown, and the record of who manages which field."""
    for key, value in change.new["metadata"].items():
        if key not in shown and (
            key != "name" or metadata.get("generateName") == shown.get("generateName")
        ):
            metadata.setdefault(key, value)
    if metadata.get("managedFields") not in (None, shown.get("managedFields")):
        put(metadata, "managedFields", change.new["metadata"].get("managedFields"))
        change.call.warnings.append("a webhook's change to .metadata.managedFields was undone")
