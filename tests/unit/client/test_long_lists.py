"""An informer with a long list: it reads pages, lets others run, and is not started over."""

import asyncio
from contextlib import asynccontextmanager

from wherry.api.errors import Expired
from wherry.api.kinds import PODS
from wherry.client.informer import PAGE_ITEMS, Informer
from wherry.client.turns import ITEMS_A_TURN
from wherry.client.writes import WriteLog

PAGES = 4


class Api:
    def __init__(self, expires_at=None):
        self.writes, self.asked, self.expires_at = WriteLog(), [], expires_at

    async def send(self, request):
        self.asked.append(page := int(request.query["continue"] or 0))
        await asyncio.sleep(0)
        if len(self.asked) == self.expires_at:
            raise Expired("too old")
        names = (f"{page}-{n}" for n in range(request.query["limit"]))
        items = [{"metadata": {"name": x, "uid": x, "resourceVersion": "1"}} for x in names]
        more = {"continue": str(page + 1)} if page + 1 < PAGES else {}
        return {"items": items, "metadata": {"resourceVersion": "1", **more}}

    async def watch(self, kind, since):
        yield await asyncio.Future()


@asynccontextmanager
async def running(api):
    informer = Informer(api, PODS)
    async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
        task = tasks.create_task(informer.run())
        yield informer
        task.cancel()


async def test_others_run_while_listeners_hear_of_the_first_list():
    async with running(Api()) as informer:
        heard = []
        informer.listen(lambda old, new: heard.append(new))
        while not informer.synced.is_set():
            before = len(heard)
            await asyncio.sleep(0)
            assert len(heard) - before <= ITEMS_A_TURN
        assert len(heard) == len(informer.all()) == PAGES * PAGE_ITEMS


async def test_a_list_that_expires_half_way_begins_again():
    async with running(api := Api(expires_at=2)) as informer:
        await informer.synced.wait()
        assert api.asked == [0, 1, *range(PAGES)]
        assert len(informer.all()) == PAGES * PAGE_ITEMS


async def test_those_who_ask_for_a_fresh_list_during_one_share_the_next():
    async with running(api := Api()) as informer, asyncio.TaskGroup() as askers:
        while len(api.asked) < PAGES:
            await asyncio.sleep(0)
            if len(api.asked) in (2, 3):
                askers.create_task(informer.refresh())
    assert api.asked == 2 * [*range(PAGES)]
