"""An object or a namespace that was deleted, and is still there."""

import re
from collections.abc import Iterator
from typing import cast

from wherry.api import kinds
from wherry.api.objects import (
    Object,
    condition,
    dig,
    encode,
    holds,
    is_deleting,
    name_of,
    namespace_of,
)
from wherry.api.types import Namespace, PersistentVolumeClaim
from wherry.rules import volumes

from . import extensions, leaders
from .findings import Evidence, Finding, Fix, Level, Ref, finding, ref
from .fixes import on, patch, workload_of
from .inquiry import Inquiry


def examine(ask: Inquiry, thing: Object) -> Iterator[Finding]:
    for index, name in enumerate(thing["metadata"].get("finalizers") or ()):
        found = list(_awaited(ask, thing, name))
        yield from found or [_finalizer(ask, thing, index, name)]


def examine_namespace(ask: Inquiry, namespace: Namespace) -> Iterator[Finding]:
    """Its controller lists in conditions what it could not remove."""
    found = list(_remains(ask, namespace))
    yield from found
    if not found and not namespace["metadata"].get("finalizers"):
        yield leaders.absent(ask, "controller manager") or finding(
            "deleting", "What is in the namespace is being removed.", level=Level.WAITING
        )


def _remains(ask: Inquiry, namespace: Namespace) -> Iterator[Finding]:
    def message(type_: str) -> str:
        return str(condition(namespace, type_).get("message", "")) * holds(namespace, type_)

    if text := message("NamespaceDeletionDiscoveryFailure"):
        says = Evidence("namespace", "it cannot go until every API has said that it is empty there")
        groups = re.findall(r"([a-z0-9.-]+)/(v\w+): ", text)
        services = (ask.get(kinds.API_SERVICES, "", f"{v}.{group}") for group, v in groups)
        yield from [each.adding(says) for each in ask.into(*filter(None, services))] or [
            finding(
                "discovery-failed",
                "An API of the cluster does not answer.",
                says._replace(text=text),
            )
        ]
    if text := message("NamespaceDeletionContentFailure"):
        says = Evidence("controller", text, foreign=True)
        fix = Fix("Remove what refuses the deletion, such as a webhook.")
        yield finding("deletion-refused", "Some of its objects cannot be deleted.", says, fix)
    for resource in re.findall(r"(\S+?)\.? has \d+ resource", message("NamespaceContentRemaining")):
        for kind in (each for each in ask.kinds() if each.resource == resource):
            yield from ask.into(*ask.all(kind, name_of(namespace)))
    for name in set(dig(namespace, "spec.finalizers", ())) - {"kubernetes"}:
        fix = Fix("Its controller must remove it, through the namespace's finalize subresource.")
        yield finding("finalizer", f'The finalizer "{name}" holds the namespace.', fix)


def _awaited(ask: Inquiry, thing: Object, finalizer: str) -> Iterator[Finding]:
    """What one of the cluster's own finalizers waits for."""
    me = ref(thing)
    if finalizer == volumes.CLAIM_PROTECTION:
        for pod in ask.all(kinds.PODS, namespace_of(thing)):
            if not volumes.keeps(pod, cast(PersistentVolumeClaim, thing)):
                continue
            if is_deleting(pod):
                yield from ask.into(pod)
            else:
                fix = Fix("Remove what uses it:", on(workload_of(ask, pod), "delete"))
                summary = f'The claim "{me.name}" is kept for as long as a pod uses it.'
                yield finding("claim-in-use", summary, fix, at=ref(pod), scope=me)
    elif finalizer == volumes.VOLUME_PROTECTION and dig(thing, "status.phase") == "Bound":
        holder = dig(thing, "spec.claimRef", {})
        claim = Ref("PersistentVolumeClaim", holder.get("namespace", ""), holder.get("name", ""))
        summary = f'The volume "{me.name}" is kept for as long as a claim is bound to it.'
        yield finding("volume-in-use", summary, Fix("Delete it:", on(claim, "delete")), at=claim)
    elif finalizer == "foregroundDeletion":
        yield from ask.into(*extensions.dependents(ask, thing))
    elif finalizer == "customresourcecleanup.apiextensions.k8s.io":
        for kind in (each for each in ask.kinds() if each.resource == me.name):
            yield from ask.into(*ask.all(kind))


def _finalizer(ask: Inquiry, thing: Object, index: int, name: str) -> Finding:
    metadata, at = thing["metadata"], f"/metadata/finalizers/{index}"
    late, mark = (
        ask.seconds_since(metadata["deletionTimestamp"]),
        encode(f"v:{encode(name).decode()}"),
    )
    managers = (
        each.get("manager", "")
        for each in metadata.get("managedFields") or ()
        if mark in encode(each.get("fieldsV1"))
    )
    removal = [{"op": "test", "path": at, "value": name}, {"op": "remove", "path": at}]
    return finding(
        "finalizer",
        f'The {thing["kind"]} was deleted, but stays until the finalizer "{name}" is removed.',
        Evidence("deleted", ask.ago(metadata["deletionTimestamp"]) if late >= 0 else ""),
        Evidence("finalizer set by", next(managers, "")),
        Fix("The controller that set it removes it after cleaning up. See that it runs."),
        Fix("If it is gone for good, skip its clean-up:", patch(ref(thing), removal, "json")),
        level=Level.BROKEN if late > leaders.PATIENCE_SECONDS else Level.WAITING,
        scope=workload_of(ask, thing),
    )
