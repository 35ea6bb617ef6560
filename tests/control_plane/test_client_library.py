"""Informers, the controller runner, Events and leader election, against a real API server."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from support.wire import config_map

from wherry.api.errors import Conflict, TooManyRequests, Unreachable
from wherry.api.kinds import CONFIG_MAPS, EVENTS, LEASES
from wherry.api.objects import Key, name_of
from wherry.client.asynchronous import Client
from wherry.client.controller import Controller, itself
from wherry.client.election import Election
from wherry.client.events import BURST, Recorder
from wherry.client.informer import Informer
from wherry.testing.clusters import local_cluster
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually


@pytest.fixture
def namespace(api_server):
    with scratch_namespace(api_server.client) as name:
        yield name


@pytest.fixture
async def client(api_server):
    async with Client(api_server.config, "test") as connected:
        yield connected


@asynccontextmanager
async def running(*coroutines):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in coroutines]
        yield tasks
        for task in tasks:
            task.cancel()


def until(check):
    return asyncio.to_thread(eventually, check)


async def test_an_informer_shows_its_clients_own_writes_once_caught_up(client, namespace):
    maps = Informer(client, CONFIG_MAPS)
    async with running(maps.run()):
        await maps.synced.wait()
        for count in range(1, 20):
            await client.create(CONFIG_MAPS, config_map(f"m{count}", namespace=namespace))
            await maps.caught_up()
            assert len(maps.in_namespace(namespace)) == count
        await client.delete(CONFIG_MAPS, Key(namespace, "m1"))
        await maps.caught_up()
        assert maps.get(Key(namespace, "m1")) is None


async def test_after_a_write_with_no_answer_catching_up_lists_again(api_server, client, namespace):
    maps = Informer(client, CONFIG_MAPS)
    async with running(maps.run()):
        await maps.synced.wait()
        with pytest.raises(Unreachable), client.writes.attempt(CONFIG_MAPS):  # noqa: PT012
            api_server.client.create(CONFIG_MAPS, config_map("landed", namespace=namespace))
            raise Unreachable("the reply was lost")
        await maps.caught_up()
        assert maps.get(Key(namespace, "landed"))


async def test_an_informer_follows_an_object_of_a_mebibyte(client, namespace):
    maps = Informer(client, CONFIG_MAPS)
    async with running(maps.run()):
        await maps.synced.wait()
        await client.create(CONFIG_MAPS, config_map("big", "x" * 1_040_000, namespace=namespace))
        await maps.caught_up()
        assert len(maps.get(Key(namespace, "big"))["data"]["key"]) == 1_040_000
    await client.delete(CONFIG_MAPS, Key(namespace, "big"))


async def test_an_informer_reports_what_it_missed_while_the_server_was_away(etcd, tmp_path):
    heard = []

    def note(old, new):
        heard.append((name_of(old or new), bool(old), bool(new)))

    with local_cluster(tmp_path, only=["etcd", "apiserver"]) as cluster:
        admin = cluster.client
        for name in "deleted", "reborn", "same":
            admin.create(CONFIG_MAPS, config_map(name, namespace="default"))
        async with Client(cluster.config, "test") as client:
            maps = Informer(client, CONFIG_MAPS)
            async with running(maps.run()):
                await maps.synced.wait()
            maps.listen(note)
            heard.clear()
            for name in "deleted", "reborn":
                admin.delete(CONFIG_MAPS, Key("default", name))
            admin.create(CONFIG_MAPS, config_map("reborn", namespace="default"))
            cluster.kill("apiserver")
            async with running(maps.run()):
                await asyncio.to_thread(cluster.start, "apiserver")
                await until(lambda: len(heard) >= 3)
    assert heard == [("deleted", True, False), ("reborn", True, False), ("reborn", False, True)]


async def test_a_controller_retries_a_failing_key_and_serves_the_others(client, namespace):
    maps, calls = Informer(client, CONFIG_MAPS, namespace=namespace), []

    async def reconcile(key):
        calls.append(key.name)
        if key.name == "bad" and calls.count("bad") < 3:
            raise RuntimeError("not yet")

    for name in "bad", "good":
        await client.create(CONFIG_MAPS, config_map(name, namespace=namespace))
    controller = Controller("test", reconcile, workers=1)
    controller.watch(maps, itself)
    async with running(maps.run(), controller.run()):
        await until(lambda: len(calls) == 4)
    assert calls == ["bad", "good", "bad", "bad"]


async def test_repeats_count_up_one_event_until_they_are_too_many(api_server, client, namespace):
    about = await client.create(CONFIG_MAPS, config_map("a", namespace=namespace))
    recorder = Recorder(client, "tester")

    def counts():
        events = api_server.client.list(EVENTS, namespace=namespace).items
        return {event["reason"]: event["count"] for event in events}

    for _ in range(100):
        recorder.warning(about, "Noise", "again")
    recorder.normal(about, "Signal", "once")
    async with running(recorder.run()):
        await until(lambda: counts() == {"Noise": BURST, "Signal": 1})


async def test_an_event_that_a_busy_server_turns_away_is_sent_again(
    api_server, client, namespace, monkeypatch
):
    about = await client.create(CONFIG_MAPS, config_map("a", namespace=namespace))
    recorder, refusals, create = (
        Recorder(client, "tester"),
        [TooManyRequests("busy")],
        client.create,
    )

    async def create_unless_busy(*what):
        if refusals:
            raise refusals.pop()
        return await create(*what)

    monkeypatch.setattr(client, "create", create_unless_busy)
    recorder.normal(about, "Signal", "once")
    async with running(recorder.run()):
        await until(lambda: api_server.client.list(EVENTS, namespace=namespace).items)
    assert not refusals


async def test_a_clean_stop_hands_over_and_a_deposed_leader_cannot_write(api_server, namespace):
    lease, leading, config = Key(namespace, "lead"), [], api_server.config

    def campaign(client, name):
        async def work():
            leading.append(name)
            try:
                await asyncio.Future()
            finally:
                leading.remove(name)

        return Election(client, lease, name, lease_seconds=600, renew_seconds=0.1).lead(work)

    async with (
        Client(config, "a") as a,
        Client(config, "b") as b,
        Client(config, "zombie") as old,
        running(campaign(a, "a")) as (first,),
    ):
        await until(lambda: leading == ["a"])
        old.term = a.term
        await old.create(CONFIG_MAPS, config_map("in-time", namespace=namespace))
        async with running(campaign(b, "b")):
            first.cancel()
            await until(lambda: leading == ["b"])
            with pytest.raises(Conflict):
                await old.create(CONFIG_MAPS, config_map("late", namespace=namespace))
            await a.patch(LEASES, lease, {"spec": {"holderIdentity": "usurper"}})
            await until(lambda: leading == [])


async def test_a_lease_whose_holder_fell_silent_is_taken(client, namespace):
    lease, won = Key(namespace, "lead"), asyncio.Event()
    spec = {"holderIdentity": "dead", "leaseDurationSeconds": 1}
    await client.create(LEASES, {"metadata": lease._asdict(), "spec": spec})

    async def work():
        won.set()

    async with running(Election(client, lease, "heir").lead(work)):
        await won.wait()
        assert (await client.get(LEASES, lease))["spec"]["holderIdentity"] == "heir"
