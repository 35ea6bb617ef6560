import asyncio

from support.workloads import stored

from wherry.api.errors import Unavailable
from wherry.api.kinds import SECRETS
from wherry.client.writes import WriteLog
from wherry.controllers.deletion.catalog import Catalog
from wherry.controllers.informers import SharedInformers


def resources(*kinds):
    verbs = ["list", "watch", "delete"]
    served = {"verbs": verbs, "namespaced": True}
    return {"resources": [{"name": f"{k.lower()}s", "kind": k, **served} for k in kinds]}


class Api:
    """Discovery, and one object of each kind."""

    def __init__(self):
        self.writes, self.watching, self.widgets = WriteLog(), set(), None

    async def send(self, request):
        if request.path == "/api/v1":
            return resources("Event", "Secret")
        if request.path == "/apis":
            groups = [{"versions": [{"groupVersion": "example.com/v1"}]}]
            return {"groups": groups if self.widgets else []}
        if "limit" in request.query:
            items = [stored("Any", "one") | {"data": "bulky"}]
            return {"items": items, "metadata": {"resourceVersion": "1"}}
        if isinstance(self.widgets, Exception):
            raise self.widgets
        return self.widgets

    async def watch(self, kind, since):
        self.watching.add(kind.name)
        try:
            yield await asyncio.Future()
        finally:
            self.watching.remove(kind.name)


async def until(check):
    async with asyncio.timeout(10):
        while not check():  # noqa: ASYNC110 - nothing here signals, and nothing does I/O.
            await asyncio.sleep(0)


async def test_kinds_are_followed_while_they_are_served_and_only_their_metadata_is_kept():
    api, heard = Api(), {}
    catalog = Catalog(api, SharedInformers(api))
    catalog.listen(lambda kind, _, new: heard.update({kind.name: set(new)}))
    running = asyncio.create_task(catalog.run())

    async def serve(widgets, outcome):
        api.widgets = widgets
        catalog.doubt()
        await until(outcome)

    await serve(None, lambda: api.watching == {"Secret"})
    await serve(resources("Widget"), lambda: api.watching == {"Secret", "Widget"})
    await serve(Unavailable("down"), lambda: catalog.discovery.failures)
    assert ("example.com", "Widget") in catalog.informers
    await serve(None, lambda: api.watching == {"Secret"})
    running.cancel()
    assert heard == {"Secret": {"metadata"}, "Widget": {"metadata"}}


async def test_a_kind_that_another_loop_follows_is_not_followed_twice():
    api = Api()
    shared = SharedInformers(api)
    secrets = shared.of(SECRETS)
    catalog = Catalog(api, shared)
    running = asyncio.create_task(catalog.run())
    await catalog.ready.wait()
    running.cancel()
    assert catalog.informers == {("", "Secret"): secrets}
