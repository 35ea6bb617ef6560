"""The metrics APIs, in place of metrics-server and prometheus-adapter.

Only the leader collects and answers. The API server has authorized each caller before it passes a
request on, so nobody but an administrator, which it is, may ask here directly.
"""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from wherry.api.errors import Conflict, Forbidden, NotFound
from wherry.api.kinds import API_SERVICES
from wherry.api.metrics import CUSTOM_GROUP, CUSTOM_VERSIONS, POD_METRICS, built_in_service
from wherry.api.objects import Key, Object, name_of
from wherry.client.controller import Controller
from wherry.client.monitoring import MetricsPort

from ..context import Context
from .collector import Collector
from .custom_api import CustomApi
from .resource_api import NO_SUCH_RESOURCE, ResourceApi

if TYPE_CHECKING:
    from aiohttp import web


class Metrics:
    def __init__(self, context: Context, port: MetricsPort) -> None:
        self._port, self._collector = port, Collector(context)
        self._resources = ResourceApi(context)
        self._custom = CustomApi(context, self._collector)
        self._registration = _registration(context)

    async def run(self) -> None:
        self._port.api = self._answer
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._collector.run(), name="metrics/collector")
                tasks.create_task(self._registration.run(), name="metrics/registration")
        finally:
            self._port.api = None

    async def _answer(self, request: "web.BaseRequest", user: Object) -> Object:
        if "system:masters" not in user.get("groups", ()):
            raise Forbidden("ask the API server for the metrics APIs, not the controller manager")
        match request.path.strip("/").split("/"):
            case ["apis", POD_METRICS.group, POD_METRICS.version, *steps]:
                if steps:
                    await self._collector.first_figures()
                accept = request.headers.get("accept", "")
                return self._resources.answer(steps, request.query, accept)
            case ["apis", group, version, *steps] if (
                group == CUSTOM_GROUP and version in CUSTOM_VERSIONS
            ):
                return await self._custom.answer(version, steps, request.query)
        raise NotFound(NO_SUCH_RESOURCE)


def _registration(context: Context) -> Controller[Key]:
    """Makes our APIService whenever there is none, and leaves alone one that is someone else's."""
    wanted = built_in_service(POD_METRICS.group, POD_METRICS.version)
    key = Key("", name_of(wanted))
    services = context.informers.only(API_SERVICES, "metadata.name", key.name)

    async def reconcile(key: Key) -> None:
        await services.synced.wait()
        if not services.get(key):
            with suppress(Conflict):
                await context.client.patch(API_SERVICES, key, wanted, "apply", manager="wherry")

    controller = Controller("metrics-registration", reconcile, workers=1)
    controller.queue.add(key)
    services.listen(lambda _old, _new: controller.queue.add(key))
    return controller
