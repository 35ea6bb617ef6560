"""The `scale` subresource: a write to it is a write of one field of the workload."""

from typing import Any

from wherry.api.kinds import Kind
from wherry.api.objects import Json, Object, dig, editable

from . import edits
from .call import Call
from .edits import Edit
from .field_errors import invalid, refusal
from .metadata import place
from .parts import IDENTITY, put
from .resource import NAME, Column, Resource, Scale

SCALE = Kind[Object]("autoscaling/v1", "Scale", "scale")
SCALE_VIEW = Resource(
    SCALE,
    columns=[
        NAME,
        Column("Desired", lambda scale, _: dig(scale, "spec.replicas", 0), "integer"),
        Column("Available", lambda scale, _: dig(scale, "status.replicas"), "integer"),
    ],
)


def view(scale: Scale[Any], thing: Object) -> Json:
    shown = (*IDENTITY, "creationTimestamp")
    wanted, selector = dig(thing, scale.wanted), scale.selector(thing)
    return {
        "kind": SCALE.name,
        "apiVersion": SCALE.api_version,
        "metadata": {key: value for key, value in thing["metadata"].items() if key in shown},
        "spec": {"replicas": wanted} if wanted else {},
        "status": {"replicas": dig(thing, scale.actual, 0)}
        | ({"selector": selector} if selector else {}),
    }


def through(call: Call, scale: Scale[Any], edit: Edit) -> Edit:
    """Turn an edit of the Scale into one of the workload."""

    def propose(old: Json | None) -> Json:
        assert old is not None  # This edit never creates.
        proposed = edit.propose(view(scale, old))
        place(SCALE, proposed, call.target.key)
        if (replicas := dig(proposed, "spec.replicas", 0)) < 0:
            fault = invalid("spec.replicas", replicas, "must be greater than or equal to 0")
            raise refusal(SCALE, call.target.name, [fault])
        new = editable(old)
        put(new, scale.wanted, replicas)
        for key in "uid", "resourceVersion":
            put(new, f"metadata.{key}", proposed["metadata"].get(key))
        return new

    return Edit(propose)


def application(call: Call, resource: Resource[Any], scale: Scale[Any]) -> Edit:
    def config() -> Json:
        sent = edits.applied_config(call, SCALE)
        wanted: Json = {"apiVersion": resource.kind.api_version, "kind": resource.kind.name}
        for key in IDENTITY:
            put(wanted, f"metadata.{key}", dig(sent, f"metadata.{key}"))
        put(wanted, scale.wanted, dig(sent, "spec.replicas"))
        return wanted

    return edits.application(call, resource, None, config)
