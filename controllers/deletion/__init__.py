"""The two loops that delete objects of any kind, and the catalog of kinds that they share."""

import asyncio

from ..context import Context, Loop
from .catalog import Catalog
from .collector import Collector
from .namespaces import NamespaceSweeper


def setup(context: Context) -> Loop:
    catalog = Catalog(context.client, context.informers)
    return _Together(catalog, Collector(context, catalog), NamespaceSweeper(context, catalog))


class _Together:
    def __init__(self, *parts: Loop) -> None:
        self._parts = parts

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for part in self._parts:
                tasks.create_task(part.run(), name=type(part).__name__)
