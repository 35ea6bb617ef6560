"""Making and deleting pods for their owner, with Events, at a pace that the API server can bear."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple

from wherry.api.errors import ApiError, NotFound
from wherry.api.kinds import PODS
from wherry.api.objects import (
    Json,
    Object,
    condition,
    conditions_of,
    controlled_by,
    dig,
    key_of,
    name_of,
    namespace_of,
    uid_of,
    with_condition,
)
from wherry.api.types import Pod, PodTemplateSpec
from wherry.client.asynchronous import Client
from wherry.client.events import Recorder

from .edits import unless_namespace_is_ending

LARGEST_BATCH = 32  # Each request in flight takes a connection.
BURST = 250  # The most pods to make or delete before looking again.


class Trouble(NamedTuple):
    """Why there are not as many pods as there should be."""

    reason: str
    message: str


def backing_off(pod: Pod) -> Trouble:
    cause = dig(pod, "status.message") or dig(pod, "status.reason", "no reason given")
    message = f"Back-off replacing pods that keep failing, such as {name_of(pod)}: {cause}"
    return Trouble("BackOff", message)


def with_trouble(owner: Object, trouble: Trouble | None, now: datetime) -> Sequence[Object]:
    """The owner's conditions, with a ReplicaFailure only if there is trouble."""
    if trouble is None:
        return [each for each in conditions_of(owner) if each["type"] != "ReplicaFailure"]
    if condition(owner, "ReplicaFailure").get("reason") == trouble.reason:
        return conditions_of(owner)  # Each refusal names another pod, and writing it would wake us.
    failure = {"type": "ReplicaFailure", "status": "True", **trouble._asdict()}
    return with_condition(conditions_of(owner), failure, now)


def pod_from(template: PodTemplateSpec, owner: Object) -> Json:
    given: Object = template.get("metadata", {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            **{key: given[key] for key in ("labels", "annotations", "finalizers") if key in given},
            "generateName": f"{name_of(owner)}-",
            "namespace": namespace_of(owner),
            "ownerReferences": [controlled_by(owner)],
        },
        "spec": template["spec"],
    }


class Wording(NamedTuple):
    """Of the Events. Each may name the `pod`, its `owner` and the `error`."""

    created: str = "Created pod: {pod}"
    not_created: str = "Error creating: {error}"
    deleted: str = "Deleted pod: {pod}"
    not_deleted: str = "Error deleting: {error}"


USUAL_WORDING = Wording()


@dataclass(frozen=True)
class PodControl:
    client: Client
    events: Recorder
    wording: Wording = USUAL_WORDING

    async def create(self, owner: Object, pods: Sequence[Object]) -> None:
        """Slowly at first: a quota that refuses 500 pods then costs one request and one Event."""
        with unless_namespace_is_ending():
            await in_batches(partial(self._create, owner), pods, first=1)

    async def delete(self, owner: Object, pods: Sequence[Pod]) -> None:
        await in_batches(partial(self._delete, owner), pods, first=LARGEST_BATCH)

    async def _create(self, owner: Object, pod: Object) -> None:
        try:
            made = await self.client.create(PODS, pod)
        except ApiError as error:
            if not error.caused_by("NamespaceTerminating"):
                self.events.warning(
                    owner, "FailedCreate", _told(self.wording.not_created, owner, pod, error)
                )
            raise
        self.events.normal(owner, "SuccessfulCreate", _told(self.wording.created, owner, made))

    async def _delete(self, owner: Object, pod: Object) -> None:
        try:
            with suppress(NotFound):
                await self.client.delete(PODS, key_of(pod), uid=uid_of(pod))
                self.events.normal(
                    owner, "SuccessfulDelete", _told(self.wording.deleted, owner, pod)
                )
        except ApiError as error:
            self.events.warning(
                owner, "FailedDelete", _told(self.wording.not_deleted, owner, pod, error)
            )
            raise


def _told(wording: str, owner: Object, pod: Object, error: ApiError | None = None) -> str:
    return wording.format(pod=pod["metadata"].get("name"), owner=name_of(owner), error=error)


async def in_batches(
    write: Callable[[Object], Awaitable[None]], things: Sequence[Object], first: int
) -> None:
    """Each batch is twice the last. One that fails is seen to its end, and no other begins."""
    size = first
    while things:
        batch, things = things[:size], things[size:]
        for outcome in await asyncio.gather(*map(write, batch), return_exceptions=True):
            if outcome is not None:
                raise outcome
        size = min(2 * size, LARGEST_BATCH)
