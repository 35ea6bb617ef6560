"""Gives each Ingress of the built-in controller its address, and says what is wrong with it.

Every node serves Ingresses, but only this loop writes about them, so nodes need no right to.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta

from wherry.api.kinds import INGRESS_CLASSES, INGRESSES, SERVICES
from wherry.api.objects import Key, dig, key_of
from wherry.api.types import Ingress, Service
from wherry.client.controller import Controller, itself
from wherry.rules.ingresses import Route, Unusable, is_served, routes_of, seniority, service_port

from ..context import Context, Loop
from ..edits import write_status

ADDRESS = [{"hostname": "localhost"}]
# A manifest often has the Ingress before its Service.
PATIENCE = timedelta(seconds=2)

Problem = tuple[str, str]  # An Event's reason and message.


def problems(
    ingress: Ingress,
    find_service: Callable[[Key], Service | None],
    rivals: Callable[[Route], Iterable[Ingress]],
) -> Iterator[Problem]:
    for route in routes_of(ingress):
        try:
            service_port(route.backend, find_service(route.backend.service))
        except Unusable as why:
            yield "BadBackend", f"Requests get 503: {why}"
        first = min(rivals(route), key=seniority, default=ingress)
        if key_of(first) != key_of(ingress):
            yield "RouteTaken", f"{route} is served by the older Ingress {key_of(first)}"


class IngressStatus:
    def __init__(self, context: Context) -> None:
        self._client, self._now = context.client, context.now
        self._events = context.events("ingress-controller")
        of = context.informers.of
        self._ingresses, self._services = of(INGRESSES), of(SERVICES)
        self._classes = of(INGRESS_CLASSES)
        self._claiming = self._ingresses.index(lambda each: [r.claim for r in routes_of(each)])
        self._using = self._ingresses.index(
            lambda each: [r.backend.service for r in routes_of(each)]
        )
        # For each served Ingress: when to tell of each problem, or None once that is done.
        self._due: dict[Key, dict[Problem, datetime | None]] = {}

        self.controller = Controller("ingress", self._reconcile, now=context.now)
        self.controller.watch(self._ingresses, itself)
        self.controller.watch(self._ingresses, self._with_same_routes)
        self.controller.watch(self._services, lambda each: map(key_of, self._using[key_of(each)]))
        self.controller.watch(self._classes, lambda _: map(key_of, self._ingresses.all()))

    async def _reconcile(self, key: Key) -> datetime | None:
        ingress = self._ingresses.get(key)
        if ingress and self._is_served(ingress):
            wake_at = self._tell(ingress)
            status = {"loadBalancer": {"ingress": ADDRESS}}
            await write_status(self._client, INGRESSES, ingress, status)
            return wake_at
        # Only as it leaves our class: another controller may well write the same address.
        if ingress and key in self._due and dig(ingress, "status.loadBalancer.ingress") == ADDRESS:
            await write_status(self._client, INGRESSES, ingress, {})
        self._due.pop(key, None)
        return None

    def _tell(self, ingress: Ingress) -> datetime | None:
        now, before = self._now(), self._due.get(key_of(ingress), {})
        found = problems(ingress, self._services.get, self._rivals)
        due = self._due[key_of(ingress)] = {
            each: before.get(each, now + PATIENCE) for each in found
        }
        for problem, moment in due.items():
            if moment and moment <= now:
                self._events.warning(ingress, *problem)
                due[problem] = None
        return min(filter(None, due.values()), default=None)

    def _is_served(self, ingress: Ingress) -> bool:
        return is_served(ingress, self._classes.all())

    def _rivals(self, route: Route) -> Iterable[Ingress]:
        return filter(self._is_served, self._claiming[route.claim])

    def _with_same_routes(self, ingress: Ingress) -> Iterable[Key]:
        return {
            key_of(each) for route in routes_of(ingress) for each in self._claiming[route.claim]
        }


def setup(context: Context) -> Loop:
    return IngressStatus(context).controller
