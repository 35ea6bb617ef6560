"""Making and deleting pods for their owner, with Events, at a pace that the API server can bear."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from wherry.api.errors import ApiError, NotFound
from wherry.api.kinds import PODS
from wherry.api.objects import Json, Object, controlled_by, key_of, name_of, namespace_of, uid_of
from wherry.api.types import Pod, PodTemplateSpec
from wherry.client.asynchronous import Client
from wherry.client.events import Recorder

from .edits import unless_namespace_is_ending

LARGEST_BATCH = 32  # Each request in flight takes a connection.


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


@dataclass(frozen=True)
class PodControl:
    client: Client
    events: Recorder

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
                self.events.warning(owner, "FailedCreate", f"Error creating: {error}")
            raise
        self.events.normal(owner, "SuccessfulCreate", f"Created pod: {name_of(made)}")

    async def _delete(self, owner: Object, pod: Object) -> None:
        try:
            with suppress(NotFound):
                await self.client.delete(PODS, key_of(pod), uid=uid_of(pod))
                self.events.normal(owner, "SuccessfulDelete", f"Deleted pod: {name_of(pod)}")
        except ApiError as error:
            self.events.warning(owner, "FailedDelete", f"Error deleting: {error}")
            raise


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
