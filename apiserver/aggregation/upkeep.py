"""The two loops that keep APIServices true, and what wakes them."""

import asyncio

from wherry.api.kinds import API_SERVICES, ENDPOINT_SLICES, ENDPOINTS, LEASES, SERVICES

from ..call import Server
from .availability import watch_over_extensions
from .leader import leader_of
from .local import keep_local_services


async def keep_api_services(server: Server) -> None:
    for_remote, for_local = asyncio.Event(), asyncio.Event()

    def wake_both() -> None:
        for_remote.set()
        for_local.set()

    leader = leader_of(server.store)

    def wake_for_a_new_leader() -> None:
        nonlocal leader
        if leader != (leader := leader_of(server.store)):
            for_remote.set()

    server.catalog.listeners.append(for_local.set)
    server.store.cache.on_change |= {
        API_SERVICES.resource: wake_both,
        SERVICES.resource: for_remote.set,
        ENDPOINT_SLICES.resource: for_remote.set,
        ENDPOINTS.resource: wake_for_a_new_leader,
        LEASES.resource: wake_for_a_new_leader,
    }
    await server.ready.wait()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(watch_over_extensions(server, for_remote), name="extension servers")
        tasks.create_task(keep_local_services(server, for_local), name="local APIServices")
