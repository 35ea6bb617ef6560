"""What is really in etcd, and what happens when etcd or the API server goes away."""

import asyncio
import base64
import time

import pytest
from support.wire import Wire, another_api_server, config_map, etcd_url, names, refusal, version

from wherry.api.kinds import CONFIG_MAPS, EVENTS, SECRETS
from wherry.api.objects import Key
from wherry.apiserver.catalog import Catalog
from wherry.apiserver.etcd.client import Compacted, Etcd
from wherry.apiserver.kinds import RESOURCES
from wherry.apiserver.settings import Settings
from wherry.apiserver.store.store import Store
from wherry.testing.clusters import local_cluster
from wherry.testing.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"


@pytest.fixture(scope="module")
def fragile(etcd, tmp_path_factory):
    """A cluster of this file's own, since its tests break it."""
    with local_cluster(tmp_path_factory.mktemp("store"), only=["etcd", "apiserver"]) as running:
        yield running


def in_etcd(cluster, revision=0):
    async def read():
        etcd = Etcd([etcd_url(cluster)], cluster.credentials("apiserver"))
        await etcd.connect()
        try:
            return {pair.key.decode(): pair.value async for pair in etcd.read_all(revision)}
        finally:
            await etcd.close()

    return asyncio.run(read())


def test_etcd_holds_no_secret_in_plain_text(fragile):
    password = "correct horse battery staple"
    metadata = {"name": "db", "namespace": "default", "annotations": {"hint": password}}
    fragile.client.create(SECRETS, {"metadata": metadata, "stringData": {"password": password}})
    fragile.client.create(CONFIG_MAPS, config_map("open", "readable", namespace="default"))
    stored = in_etcd(fragile)
    assert b"readable" in stored["/wherry/objects/configmaps/default/open"]
    assert b'"key":' in stored["/wherry/objects/secrets/default/db"]
    for form in password.encode(), base64.b64encode(password.encode()):
        assert not any(form in value for value in stored.values())
    secret = fragile.client.get(SECRETS, Key("default", "db"))
    assert base64.b64decode(secret["data"]["password"]).decode() == password


def test_without_etcd_the_answer_is_503_and_a_watch_then_goes_on_where_it_was(fragile):
    with Wire(fragile.config) as wire:
        start = version(wire.ok("POST", MAPS, config_map("before")))
        with wire.watch(MAPS, resourceVersion=start) as events:
            fragile.kill("etcd")
            for reply in wire.get(MAPS), wire.post(MAPS, json=config_map("during")):
                assert refusal(reply) == (503, "ServiceUnavailable")
                assert "etcd" in reply.json()["message"]
            assert (wire.get("/readyz").status_code, wire.get("/livez").status_code) == (503, 200)
            assert "before" in names(wire.ok("GET", f"{MAPS}?resourceVersion=0"))
            fragile.start("etcd")
            eventually(lambda: wire.get(MAPS).is_success)
            wire.ok("POST", MAPS, config_map("after"))
            assert next(events)["object"]["metadata"]["name"] == "after"


def test_a_restarted_server_serves_the_same_objects_and_writes_nothing(fragile):
    with Wire(fragile.config) as wire:
        groups = wire.ok("GET", "/apis")["groups"]
        served = {f"{each['version']}.{x['name']}" for x in groups for each in x["versions"]}
        # A new server writes its APIServices just after it becomes ready.
        eventually(lambda: served <= set(names(wire.ok("GET", API_SERVICES))))
        wire.ok("POST", MAPS, config_map("kept"))
        before = wire.ok("GET", MAPS)
    fragile.kill("apiserver")
    fragile.start("apiserver")
    with Wire(fragile.config) as wire:
        assert wire.ok("GET", MAPS) == before


def test_a_deleted_built_in_object_comes_back(fragile):
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:discovery"
    with Wire(fragile.config) as wire:
        rules = wire.ok("GET", role)["rules"]
        wire.ok("DELETE", role)
        eventually(lambda: wire.get(role).json().get("rules") == rules)


async def test_events_expire_and_other_objects_do_not(fragile):
    about = {"kind": "Pod", "namespace": "default", "name": "web"}
    key = Key("default", "old")
    fragile.client.create(EVENTS, {"metadata": key._asdict(), "involvedObject": about})
    fragile.client.create(CONFIG_MAPS, {"metadata": key._asdict()})
    store = Store(
        Settings(fragile.credentials("apiserver"), (etcd_url(fragile),)), Catalog(RESOURCES)
    )
    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(store.run())
        while not store.cache.revision:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        await store.expire(time.time() + 3500)
        assert await store.get(EVENTS, key)
        await store.expire(time.time() + 3601)
        assert (await store.get(EVENTS, key), bool(store.peek(CONFIG_MAPS, key))) == (None, True)
        assert store.shelf(EVENTS).history[-1].stamp.manager == "expiry"
        running.cancel()


def test_old_revisions_are_compacted_away(fragile):
    def is_compacted():
        try:
            in_etcd(fragile, early)
        except Compacted:
            return True

    with Wire(fragile.config) as wire:
        early = version(wire.ok("POST", MAPS, config_map("early")))
        wire.ok("POST", MAPS, config_map("late"))
        assert not is_compacted()
        with another_api_server(fragile, "--history-seconds=0.3"):
            eventually(is_compacted)
        assert {"early", "late"} <= set(names(wire.ok("GET", MAPS)))
