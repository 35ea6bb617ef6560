"""Writes each Service's EndpointSlices and Endpoints. The other files decide; this one acts.

The two have a queue each: traffic follows the slices, which must not wait for the larger object.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wherry.api.errors import AlreadyExists, ApiError, Conflict, NotFound
from wherry.api.kinds import ENDPOINT_SLICES, ENDPOINTS, NODES, PODS, SERVICES
from wherry.api.objects import (
    Key,
    controller_of,
    is_deleting,
    key_of,
    labels_of,
    uid_of,
    version_of,
)
from wherry.api.types import Endpoints, EndpointSlice, Service
from wherry.client.controller import Controller, itself
from wherry.rules.endpoints import MANAGED_BY_LABEL, selector_of, service_of

from ..context import Context
from ..edits import unless_namespace_is_ending
from . import legacy, slices
from .members import Members
from .sources import MIRRORING, SELECTING, wanted_slices

GATHER_SECONDS = 0.5  # Before large Endpoints are written, so that one write holds many changes.


class Publisher:
    def __init__(self, context: Context) -> None:
        self._client, self._events = context.client, context.events("endpoint-controller")
        of = context.informers.of
        self._services, self._endpoints = of(SERVICES), of(ENDPOINTS)
        self._slices_of = of(ENDPOINT_SLICES).index(_managed_for)
        self._deleted_at: dict[Key, int] = {}  # Services whose Endpoints are still to be removed.

        self._slicing = Controller("endpointslice", self._write_slices, workers=8)
        self._listing = Controller("endpoints", self._write_endpoints)
        self._members = Members(self._services, of(PODS), of(NODES), self._members_changed)
        self._services.listen(self._note_deletion)
        self._slicing.watch(self._services, itself)
        self._slicing.watch(of(ENDPOINT_SLICES), _managed_for)
        self._slicing.watch(self._endpoints, self._unless_selecting)
        self._listing.watch(self._services, itself)
        self._listing.watch(self._endpoints, itself)
        # Not `reads`: waiting for other loops' writes of pods would only delay an endpoint.
        self._inputs = of(PODS), of(NODES)

    async def run(self) -> None:
        for informer in self._inputs:
            await informer.synced.wait()
        async with asyncio.TaskGroup() as tasks:
            for controller in self._slicing, self._listing:
                tasks.create_task(controller.run(), name=controller.name)

    async def _write_slices(self, key: Key) -> None:
        service, existing = self._services.get(key), self._slices_of[key]
        if service is None:  # Those that were orphaned on purpose stay.
            existing = [each for each in existing if controller_of(each)]
        wanted = wanted_slices(service, self._members.of(key), self._endpoints.get(key))
        todo = slices.plan(wanted, existing)
        with self._reported(service, "FailedToUpdateEndpointSlices"):
            for new in todo.create if service and not is_deleting(service) else ():
                with unless_namespace_is_ending():
                    await self._client.create(ENDPOINT_SLICES, new)
            for new in todo.update:
                await self._client.replace(ENDPOINT_SLICES, new)
            for old in todo.delete:
                with suppress(NotFound):
                    await self._client.delete(ENDPOINT_SLICES, key_of(old), version=version_of(old))

    async def _write_endpoints(self, key: Key) -> None:
        if len(self._members.of(key)) > slices.MOST_PER_SLICE:
            await asyncio.sleep(GATHER_SECONDS)
        service, old = self._services.get(key), self._endpoints.get(key)
        deleted_at = self._deleted_at.get(key, 0)
        if service and selector_of(service):
            if new := legacy.plan(service, self._members.of(key), old):
                write = self._client.replace if old else self._client.create
                with (
                    self._reported(service, "FailedToUpdateEndpoint"),
                    unless_namespace_is_ending(),
                ):
                    await write(ENDPOINTS, new)
        elif old and is_left_over(old, service, deleted_at):
            with suppress(NotFound):
                await self._client.delete(ENDPOINTS, key, uid=uid_of(old), version=version_of(old))
        if self._deleted_at.get(key) == deleted_at:
            del self._deleted_at[key]

    @contextmanager
    def _reported(self, service: Service | None, reason: str) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if service and not isinstance(error, AlreadyExists | Conflict | NotFound):
                self._events.warning(service, reason, error.message)
            raise

    def _members_changed(self, key: Key) -> None:
        self._slicing.queue.add(key)
        self._listing.queue.add(key)

    def _note_deletion(self, old: Service | None, new: Service | None) -> None:
        if old and not new:
            self._deleted_at[key_of(old)] = version_of(old)

    def _unless_selecting(self, endpoints: Endpoints) -> list[Key]:
        service = self._services.get(key_of(endpoints))
        return [] if service and selector_of(service) else [key_of(endpoints)]


def is_left_over(endpoints: Endpoints, service: Service | None, deleted_at: int) -> bool:
    """Hand-made Endpoints go with their Service too, but they may be made before it."""
    if service:
        return service["spec"].get("type") == "ExternalName" and legacy.is_ours(endpoints)
    return legacy.is_ours(endpoints) or version_of(endpoints) < deleted_at


def _managed_for(endpoint_slice: EndpointSlice) -> list[Key]:
    is_ours = labels_of(endpoint_slice).get(MANAGED_BY_LABEL) in (SELECTING, MIRRORING)
    return [service_of(endpoint_slice)] if is_ours else []


def setup(context: Context) -> Publisher:
    return Publisher(context)
