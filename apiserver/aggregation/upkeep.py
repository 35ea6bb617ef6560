"""The two loops that keep APIServices true, and what wakes them."""

import asyncio

from wherry.api.kinds import API_SERVICES, ENDPOINT_SLICES, SERVICES

from ..call import Server
from .availability import watch_over_extensions
from .local import keep_local_services


async def keep_api_services(server: Server) -> None:
    for_remote, for_local = asyncio.Event(), asyncio.Event()

    def wake_both() -> None:
        for_remote.set()
        for_local.set()

    server.catalog.listeners.append(for_local.set)
    server.store.cache.on_change |= {
        API_SERVICES.resource: wake_both,
        SERVICES.resource: for_remote.set,
        ENDPOINT_SLICES.resource: for_remote.set,
    }
    await server.ready.wait()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(watch_over_extensions(server, for_remote), name="extension servers")
        tasks.create_task(keep_local_services(server, for_local), name="local APIServices")
