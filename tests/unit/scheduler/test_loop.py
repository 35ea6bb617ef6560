import asyncio
from unittest.mock import AsyncMock

from support.placement import a_node, a_pod

from wherry.api.errors import Forbidden
from wherry.api.kinds import EVENTS, NODES, PODS
from wherry.client.protocol import path
from wherry.client.writes import WriteLog
from wherry.scheduler import core
from wherry.scheduler.loop import Scheduler


async def first_binds(count, refusals=()):
    """Runs a scheduler on one node and one pod, where no watch ever brings anything."""
    binds, refusals = asyncio.Queue(), list(refusals)

    async def watch(*_, **__):
        yield await asyncio.Future()

    def create(kind, thing, **_):
        if kind is not EVENTS:
            binds.put_nowait(thing["target"]["name"])
            if refusals:
                raise refusals.pop()

    client = AsyncMock(writes=WriteLog(), watch=watch)
    listed = {path(PODS): [a_pod()], path(NODES): [a_node()]}
    client.send.side_effect = lambda request: {
        "items": listed.get(request.path),
        "metadata": {"resourceVersion": "7"},
    }
    client.create.side_effect, client.find.return_value = create, a_pod()
    async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
        running = tasks.create_task(Scheduler(client, "test", retry_seconds=0.05).run())
        nodes = [await binds.get() for _ in range(count)]
        running.cancel()
    return nodes, client


async def test_a_refused_bind_is_reported_and_tried_again():
    nodes, client = await first_binds(2, [Forbidden("not now")])
    (reported,) = client.patch.call_args.args[2]["status"]["conditions"]
    assert nodes == ["a", "a"]
    assert (reported["reason"], reported["message"]) == (
        "SchedulerError",
        "Binding rejected: not now",
    )


async def test_a_pod_that_nothing_wakes_is_retried_on_the_timer(monkeypatch):
    choose = core.choose

    def fail_once(*_):
        monkeypatch.setattr(core, "choose", choose)
        raise RuntimeError("a bug")

    monkeypatch.setattr(core, "choose", fail_once)
    nodes, _ = await first_binds(1)
    assert nodes == ["a"]
