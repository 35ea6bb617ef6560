"""The loop that gives each LoadBalancer Service a forwarder on the host's 127.0.0.1.

The finalizer is on before the container is made, and comes off after it is gone. When we are
stopped gracefully the containers go too, or Compose could not remove the cluster's network.
"""

import asyncio
from contextlib import suppress
from datetime import datetime, timedelta

from wherry.api import times
from wherry.api.kinds import ENDPOINT_SLICES, SERVICES
from wherry.api.objects import Key, key_of
from wherry.api.types import EndpointSlice, Service
from wherry.client.asynchronous import Client
from wherry.client.backoff import Backoff
from wherry.client.controller import Controller
from wherry.client.events import Recorder
from wherry.client.informer import Informers
from wherry.rules.endpoints import service_of

from . import balancing
from .balancer_containers import BalancerContainers, container_name
from .balancing import FINALIZER, finalizer_patch, is_ours, wants_balancer
from .engine import EngineError, Refused
from .live_nodes import LiveNodes
from .machines import Machines

RETRY = Backoff(first_seconds=1, most_seconds=15)


class LoadBalancers:
    def __init__(
        self,
        client: Client,
        informers: Informers,
        events: Recorder,
        nodes: LiveNodes,
        machines: Machines,
        containers: BalancerContainers,
    ) -> None:
        self._client, self._events, self._nodes = client, events, nodes
        self._containers = containers
        self._services, slices = informers.of(SERVICES), informers.of(ENDPOINT_SLICES)
        self._slices_of = slices.index(lambda part: [service_of(part)])
        self._served: dict[str, Key] = {}  # By their containers' names.
        self._failures: dict[Key, int] = {}
        self._relist = asyncio.Event()
        self._controller = Controller("load-balancers", self._reconcile)
        self._controller.watch(self._services, _if_concerned)
        self._controller.watch(slices, self._if_local)
        self._controller.reads(nodes.informer)
        nodes.listen(self._wake_all)
        machines.listen(self._container_changed)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._controller.run(), name="load-balancers")
                while await self._relist.wait():
                    self._relist.clear()
                    with suppress(EngineError):  # Some may have outlived their Services.
                        self._served |= await self._containers.services()
                    self._wake_all()
        finally:
            removals = map(self._containers.remove, self._served.values())
            await asyncio.gather(*removals, return_exceptions=True)

    async def _reconcile(self, key: Key) -> datetime | None:
        service = self._services.get(key)
        if not service or not wants_balancer(service):
            await self._remove(key)
            if service and is_ours(service) and _has_finalizer(service):
                await self._release(service)
            return None
        if patch := finalizer_patch(service, wanted=True):
            service = await self._client.patch(SERVICES, key, patch)
        try:
            await self._publish(service)
        except EngineError as error:
            self._failures[key] = self._failures.get(key, 0) + 1
            await self._report_failure(service, error)
            return times.now() + timedelta(seconds=RETRY.delay(self._failures[key]))
        self._failures.pop(key, None)
        return None

    async def _publish(self, service: Service) -> None:
        key, hosts = key_of(service), (await self._containers.model()).gateways
        table = balancing.table_for(service, self._slices_of[key], self._nodes.addresses, hosts)
        notes = list(balancing.shortcomings(service))
        if table.routes:
            self._served[container_name(self._containers.cluster, key)] = key
            address = await self._containers.ensure(key, table)
            news = f"Answers on the host at {balancing.host_ports(table)}"
        else:
            await self._remove(key)
            address, news = "", "No port can be published"
        if await self._write_status(service, address, "; ".join([news, *notes])):
            if address:
                self._events.normal(service, "EnsuredLoadBalancer", f"{news}, and at {address}")
            for note in notes:
                self._events.warning(service, "UnsupportedLoadBalancerField", note)

    async def _report_failure(self, service: Service, error: EngineError) -> None:
        self._events.warning(
            service, "SyncLoadBalancerFailed", f"Error syncing load balancer: {error}"
        )
        # An engine that is merely silent says nothing about a forwarder that was running.
        if isinstance(error, Refused):
            await self._write_status(service, "", f"Will try again: {error}")

    async def _remove(self, key: Key) -> None:
        self._failures.pop(key, None)
        if await self._containers.remove(key):
            for waiting in self._failures:  # Its ports may be those that another wants.
                self._controller.queue.add(waiting)
        self._served.pop(container_name(self._containers.cluster, key), None)

    async def _release(self, service: Service) -> None:
        service = await self._write_status(service, "", "") or service
        if patch := finalizer_patch(service, wanted=False):
            await self._client.patch(SERVICES, key_of(service), patch)
        self._events.normal(service, "DeletedLoadBalancer", "Deleted load balancer")

    async def _write_status(self, service: Service, address: str, message: str) -> Service | None:
        """The new Service, if that changed it."""
        if not (patch := balancing.status_patch(service, address, message, times.now())):
            return None
        return await self._client.patch(SERVICES, key_of(service), patch, subresource="status")

    def _if_local(self, part: EndpointSlice) -> list[Key]:
        service = self._services.get(key := service_of(part))
        return [key] if service and wants_balancer(service) and balancing.is_local(service) else []

    def _container_changed(self, name: str | None) -> None:
        """Our own failed attempts make news too, and must not cut their back-off short."""
        if name is None:
            self._relist.set()
        elif (key := self._served.get(name)) and key not in self._failures:
            self._controller.queue.add(key)

    def _wake_all(self) -> None:
        for key in self._served.values():
            self._controller.queue.add(key)


def _if_concerned(service: Service) -> list[Key]:
    return [key_of(service)] if wants_balancer(service) or _has_finalizer(service) else []


def _has_finalizer(service: Service) -> bool:
    return FINALIZER in service["metadata"].get("finalizers", ())
