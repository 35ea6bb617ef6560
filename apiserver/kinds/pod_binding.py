"""`pods/binding`: how a scheduler gives a pod its node. That happens once, and is never undone."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import islice

from wherry.api.errors import conflict
from wherry.api.kinds import PODS, Kind
from wherry.api.objects import Json, Object, conditions_of, is_deleting, name_of, with_condition
from wherry.api.times import now

from ..call import Call
from ..field_errors import MOST_ERRORS, FieldError, not_supported, refusal, required
from ..resource import Command, Resource
from .checks import is_dns_subdomain
from .metadata import check_annotations

BINDINGS = Kind[Object]("v1", "Binding", "pods/binding")
_SCHEDULED = {"type": "PodScheduled", "status": "True"}


async def run(call: Call, binding: Json) -> Object:
    from ..writes import amend  # The write path imports this package.

    if faults := list(islice(validate(binding), MOST_ERRORS)):
        raise refusal(BINDINGS, call.target.name, faults)
    await amend(call, lambda pod: bind(pod, binding, now()))
    return {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "code": 201}


def validate(binding: Object) -> Iterator[FieldError]:
    target = binding["target"]
    if target.get("kind", "Node") != "Node":
        yield not_supported("target.kind", target["kind"], ["Node", "<empty>"])
    if "name" in target:
        yield from is_dns_subdomain(target["name"], "target.name")
    else:
        yield required("target.name")
    yield from check_annotations(binding["metadata"].get("annotations", {}), "metadata.annotations")


def bind(pod: Json, binding: Object, now: datetime) -> None:
    name, asked = name_of(pod), binding["metadata"]
    for field, called in (("uid", "UID"), ("resourceVersion", "ResourceVersion")):
        if field in asked and asked[field] != (actual := pod["metadata"].get(field)):
            why = f"{called} in precondition: {asked[field]}, {called} in object meta: {actual}"
            raise conflict(PODS, name, f"Precondition failed: {why}")
    if obstacle := _obstacle(pod):
        raise conflict(BINDINGS, name, f"pod {name} {obstacle}")
    pod["spec"]["nodeName"] = binding["target"]["name"]
    if "annotations" in asked:
        pod["metadata"].setdefault("annotations", {}).update(asked["annotations"])
    pod["status"]["conditions"] = with_condition(conditions_of(pod), _SCHEDULED, now)


def _obstacle(pod: Object) -> str:
    if is_deleting(pod):
        return "is being deleted, cannot be assigned to a host"
    if node := pod["spec"].get("nodeName"):
        return f'is already assigned to node "{node}"'
    return "has non-empty .spec.schedulingGates" if "schedulingGates" in pod["spec"] else ""


async def run_for_named_pod(call: Call, binding: Json) -> Object:
    if not (name := binding["metadata"].get("name")):
        raise refusal(BINDINGS, "", [required("metadata.name")])
    call.target = replace(call.target, plural=PODS.plural, name=name, subresource=BINDING.name)
    return await run(call, binding)


BINDING = Command("binding", BINDINGS, run)
# The older way to the same end, which schedulers written with the Python client take.
BINDING_RESOURCE = Resource(
    Kind[Object]("v1", "Binding", "bindings"), verbs=["create"], answer=run_for_named_pod
)
