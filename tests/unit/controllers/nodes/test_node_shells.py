"""What the loops do when their caches and the API disagree."""

import asyncio
from contextlib import asynccontextmanager
from ipaddress import IPv4Network
from unittest.mock import AsyncMock, Mock

import pytest
from support.placement import a_node, a_pod

from wherry.api.errors import Unreachable
from wherry.api.kinds import NODES, PODS
from wherry.api.objects import Key
from wherry.client.informer import Informers
from wherry.client.writes import WriteLog
from wherry.controllers.context import Context, Settings
from wherry.controllers.nodes.life_cycle import LifeCycle
from wherry.controllers.nodes.pod_garbage import PodGarbage


def context_with(*things):
    client = AsyncMock(writes=WriteLog())
    informers = Informers(client)
    for kind in NODES, PODS:
        informers.of(kind).replace(each for each in things if each["kind"] == kind.name)
        informers.of(kind).synced.set()
    settings = Settings(None, IPv4Network("10.244.0.0/16"), node_grace_seconds=0.01)
    return Context(client, informers, lambda _: Mock(), settings)


@asynccontextmanager
async def running(loop):
    async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
        task = tasks.create_task(loop.run())
        yield
        task.cancel()


def answer(call, reply):
    """Returns an event that is set once `call` has been made."""
    done = asyncio.Event()

    def called(*_, **__):
        done.set()
        if isinstance(reply, Exception):
            raise reply
        return reply

    call.side_effect = called
    return done


RENEWED = {"metadata": {"namespace": "kube-node-lease", "name": "a"}, "spec": {"renewTime": "now"}}


@pytest.mark.parametrize("live", [RENEWED, Unreachable("away")], ids=["watch lags", "API is away"])
async def test_a_node_is_not_blamed_for_our_own_deafness(live):
    context, clock = context_with(a_node()), Mock(return_value=0)
    loop, asked = LifeCycle(context, clock), answer(context.client.find, live)
    clock.return_value = 100
    async with running(loop):
        await asked.wait()
    context.client.patch.assert_not_called()
    assert loop._beats.silent_at("a") > 100


async def test_pods_are_spared_when_only_the_cache_lacks_their_node():
    context = context_with(a_pod(nodeName="a"))
    asked = answer(context.client.find, a_node())
    async with running(PodGarbage(context)):
        await asked.wait()
    context.client.patch.assert_not_called()
    context.client.delete.assert_not_called()


async def test_finished_pods_beyond_the_limit_are_deleted():
    finished = ({**a_pod(name), "status": {"phase": "Succeeded"}} for name in ("old", "new"))
    context = context_with(a_pod("running"), *finished)
    deleted = answer(context.client.delete, {})
    async with running(PodGarbage(context, most_finished=1)):
        await deleted.wait()
    assert {call.args[1] for call in context.client.delete.mock_calls} == {Key("default", "old")}
