"""Keeps each ResourceQuota's status true. `quota_plan` decides; this file looks and acts.

Admission writes the same status, so each write here is conditional on the quota's version. A kind
is followed only once some quota limits it.
"""

import asyncio
from datetime import datetime, timedelta

from wherry.api.kinds import RESOURCE_QUOTAS
from wherry.api.objects import Key, Object, key_of
from wherry.client.controller import Controller, itself
from wherry.client.informer import Informer
from wherry.rules.reservations import PATIENCE, Reservation, reservations_of

from ..context import Context, Loop
from .census import Census, own_informer
from .quota_plan import recounted, resources_limited_by
from .served import ServedKinds

LOOK_AGAIN = timedelta(seconds=10)  # For a kind that is not served yet.
LIST_SECONDS = 2  # A kind that cannot be listed holds up a quota's other figures no longer.


def setup(context: Context) -> Loop:
    return _Quotas(context)


class _Quotas:
    def __init__(self, context: Context) -> None:
        self._context, self._served = context, ServedKinds(context.client)
        self._quotas = context.informers.of(RESOURCE_QUOTAS)
        self._limiting = self._quotas.index(resources_limited_by)
        self._censuses: dict[str, Census] = {}
        self._following: dict[str, asyncio.Task[None]] = {}  # The informers that only we use.
        self._tasks = asyncio.TaskGroup()
        self._controller = Controller("quotas", self._reconcile, now=context.now)
        self._controller.watch(self._quotas, itself)

    async def run(self) -> None:
        async with self._tasks:
            await self._controller.run()

    async def _reconcile(self, key: Key) -> datetime | None:
        for resource in [each for each in self._following if not self._limiting[each]]:
            self._following.pop(resource).cancel()
            del self._censuses[resource]
        if (quota := self._quotas.get(key)) is None:
            return None
        wanted, now = resources_limited_by(quota), self._context.now()
        overdue = {each.resource for each in reservations_of(quota) if each.is_overdue(now)}
        censuses = {
            resource: census
            for resource in wanted
            if (census := await self._census(resource, afresh=resource in overdue))
        }

        def is_over(reservation: Reservation) -> bool:
            if (census := censuses.get(reservation.resource)) is None:
                return reservation.is_overdue(now)
            seen = census.last_change(Key(key.namespace, reservation.name))
            return seen > reservation.since or reservation.is_overdue(now)

        usages = {resource: each.usages(key.namespace, now) for resource, each in censuses.items()}
        if (new := recounted(quota, usages, is_over)) != dict(quota):
            await self._context.client.replace(RESOURCE_QUOTAS, new, subresource="status")
        moments = [each.made + PATIENCE for each in reservations_of(new)]
        moments += [at for census in censuses.values() for at in census.lapses(key.namespace)]
        moments += [now + LOOK_AGAIN] if len(censuses) < len(wanted) else []
        return min((at for at in moments if at > now), default=None)

    async def _census(self, resource: str, afresh: bool) -> Census | None:
        """Only a fresh list can show that a write has failed, and not that our cache is late."""
        if resource not in self._censuses:
            await self._follow(resource)
        if census := self._censuses.get(resource):
            try:
                async with asyncio.timeout(LIST_SECONDS):
                    await (census.informer.refresh() if afresh else census.informer.synced.wait())
            except TimeoutError:
                return None
        return census

    async def _follow(self, resource: str) -> None:
        kind = await self._served.find(lambda each: each.resource == resource and each.namespaced)
        if kind is None or resource in self._censuses:
            return
        informer: Informer[Object] | None = self._context.informers.existing(kind)
        if informer is None:
            informer = own_informer(self._context.client, kind)
            name = f"quotas/{resource}"
            self._following[resource] = self._tasks.create_task(informer.run(), name=name)

        def changed(namespace: str) -> None:
            for quota in self._quotas.in_namespace(namespace):
                if resource in resources_limited_by(quota):
                    self._controller.queue.add(key_of(quota))

        self._censuses[resource] = Census(informer, changed)
