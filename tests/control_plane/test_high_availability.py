"""A replicated control plane loses one member at a time, and its clients lose nothing."""

import asyncio
import socket
import ssl
import time

import pytest
from support.busy_clients import BusyClients
from support.wire import Wire, config_map, refusal

from wherry.api.errors import Unavailable
from wherry.api.extensions import TERM_HEADER
from wherry.api.kinds import CONFIG_MAPS, LEASES, NODES, PODS, REPLICA_SETS
from wherry.api.objects import Key, condition, dig, is_deleting, uid_of, version_of
from wherry.apiserver.catalog import Catalog
from wherry.apiserver.etcd.client import Etcd
from wherry.apiserver.kinds import RESOURCES
from wherry.apiserver.settings import Settings
from wherry.apiserver.store.envelope import FORMAT, Stamp
from wherry.apiserver.store.store import Outdated, Store
from wherry.apiserver.store.transactions import Write
from wherry.cluster.members import client_urls, peer_urls
from wherry.cluster.readiness import LEADER_LEASES, wait_until_usable
from wherry.rules.pods import is_ready
from wherry.testing.clusters import local_cluster
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually, stays

MAPS = "/api/v1/namespaces/{ns}/configmaps"
NODE_TIMEOUT_SECONDS = 6


@pytest.fixture(scope="module")
def ha(etcd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ha")
    with local_cluster(folder, ha=True, node_timeout_seconds=NODE_TIMEOUT_SECONDS) as running:
        yield running


@pytest.fixture
def namespace(ha):
    with scratch_namespace(ha.client) as name:
        yield name
        ha.runner.start(everything := ha.runner.settings.control_plane)  # Even if the test failed.
        wait_until_usable(ha.runner, everything, print)


def run_pods(ha, namespace):
    """It takes a controller manager and a scheduler that are at work."""
    template = {
        "metadata": {"labels": {"app": "web"}},
        "spec": {"containers": [{"name": "web", "image": "web"}]},
    }
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    metadata = {"name": "web", "namespace": namespace}
    ha.client.create(REPLICA_SETS, {"metadata": metadata, "spec": spec})
    return eventually(lambda: len(found := ready_pods(ha, namespace)) == 3 and found, 60)


def ready_pods(ha, namespace):
    pods = ha.client.list(PODS, namespace=namespace).items
    return {uid_of(pod) for pod in pods if is_ready(pod) and not is_deleting(pod)}


@pytest.mark.parametrize(
    ("fault", "victim"),
    [
        ("kill", "etcd's leader"),
        ("pause", "etcd's leader"),
        ("kill", "apiserver"),
        ("pause", "apiserver-2"),
    ],
)
def test_clients_go_on_without_any_one_member(ha, namespace, fault, victim):
    if victim == "etcd's leader":
        victim = eventually(lambda: ha.leader("etcd"))
    with BusyClients(ha.config, namespace) as clients:
        getattr(ha, fault)(victim)
        clients.go_on()
        ha.start(victim)
        clients.go_on()


@pytest.mark.parametrize("arrives", [True, False], ids=["its answer is lost", "it is held up"])
async def test_a_write_with_no_answer_is_settled_and_never_repeated(
    ha, namespace, arrives, monkeypatch
):
    key, sent, send = Key(namespace, "in-doubt"), [], Etcd.commit

    async def lose_the_first(etcd, transaction):
        sent.append(transaction)
        if len(sent) > 1:
            return await send(etcd, transaction)
        if arrives:
            await send(etcd, transaction)
        raise Unavailable("no answer")

    monkeypatch.setattr(Etcd, "commit", lose_the_first)
    settings = Settings(ha.credentials("apiserver"), tuple(client_urls(ha.runner.settings)))
    store = Store(settings, catalog := Catalog(RESOURCES))
    thing = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": key._asdict()}
    stamp = Stamp(FORMAT, "tester", time=time.time())
    write = Write(catalog.stored(CONFIG_MAPS.resource), key, None, thing, stamp, {})
    async with asyncio.TaskGroup() as tasks, Etcd(settings.etcd, settings.credentials) as etcd:
        running = tasks.create_task(store.run())
        while not store.cache.revision:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        if arrives:
            revision, _ = await store.commit(write)
            assert version_of(ha.client.get(CONFIG_MAPS, key)) == revision
        else:
            with pytest.raises(Outdated):
                await store.commit(write)
            await send(etcd, sent[0])  # At last.
            assert not ha.client.find(CONFIG_MAPS, key)
        assert sent.count(sent[0]) == 1
        running.cancel()


def test_a_gateway_that_is_started_again_has_lost_nothing(ha, namespace):
    with BusyClients(ha.config, namespace) as clients:
        ha.kill("gateway")
        ha.start("gateway")
        clients.go_on()


def test_paused_leaders_are_replaced_and_their_writes_refused(ha, namespace):
    key = Key("kube-system", LEADER_LEASES["controllers"])
    deposed = {role: eventually(lambda role=role: ha.leader(role)) for role in LEADER_LEASES}
    for each in deposed.values():
        ha.pause(each)
    log = ha.runner.log(deposed["controllers"], None)
    term = log.rpartition(f"leading {key}, term ")[2].split()[0]
    as_leader = {TERM_HEADER: f"{key}@{term}"}
    with Wire(ha.config, namespace) as wire:
        wire.ok("POST", MAPS, config_map("in-its-term"), headers=as_leader)
        run_pods(ha, namespace)
        late = wire.post(MAPS, json=config_map("too-late"), headers=as_leader)
        assert refusal(late) == (409, "Conflict")
    for role, each in deposed.items():
        ha.resume(each)
        eventually(lambda each=each: "no longer leading" in ha.log(each))
        assert ha.leader(role) not in (None, each)


def test_a_leader_that_is_stopped_gives_its_lease_up(ha, namespace):
    key = Key("kube-system", LEADER_LEASES["scheduler"])
    leader = eventually(lambda: ha.leader("scheduler"))
    since = ha.client.list(LEASES).version
    ha.stop(leader)
    holders = []
    for event in ha.client.watch(LEASES, since, 30, fields=f"metadata.name={key.name}"):
        holders.append(dig(event.object, "spec.holderIdentity", ""))
        if holders[-1] not in ("", holders[0]):
            break
    assert "" in holders  # So the other did not wait for it to run out.
    assert ha.leader("scheduler") not in (None, leader)


def test_without_a_quorum_writes_are_refused_and_afterwards_nothing_is_evicted(ha, namespace):
    pods = run_pods(ha, namespace)
    ha.kill("etcd")
    ha.kill("etcd-2")
    with Wire(ha.config, namespace) as wire:

        def is_refused():
            reply = wire.post(MAPS, json=config_map("refused"))
            return refusal(reply) == (503, "ServiceUnavailable") and "no quorum" in reply.text

        stays(is_refused, NODE_TIMEOUT_SECONDS)
    ha.start("etcd")
    eventually(lambda: ha.client.list(NODES))

    def all_is_well():
        states = {condition(node, "Ready")["status"] for node in ha.client.list(NODES).items}
        return states == {"True"} and ready_pods(ha, namespace) == pods

    stays(all_is_well, NODE_TIMEOUT_SECONDS / 2)


def test_members_speak_only_to_those_with_a_certificate(ha):
    context = ssl.create_default_context(cafile=ha.credentials("etcd") / "ca.crt")
    for url in peer_urls(ha.runner.settings).values():
        plain = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), 30)
        peer = context.wrap_socket(plain, server_hostname="127.0.0.1")
        with peer, pytest.raises(ssl.SSLError, match="CERTIFICATE"):
            peer.recv(1)
