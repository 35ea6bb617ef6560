"""Both paths of node failure, on a real API server and with each component's own rights.

The loops run in this process, so that the grace period can be short and the engine a pretended
one. The test plays the kubelets.
"""

import asyncio
from contextlib import asynccontextmanager
from ipaddress import IPv4Network

import pytest
from support.placement import a_node, a_pod, taint, unstored

from wherry.api import times
from wherry.api.errors import Conflict
from wherry.api.extensions import NODE_LEASE_NAMESPACE
from wherry.api.kinds import EVENTS, LEASES, NODES, PODS
from wherry.api.objects import Key, annotations_of, condition, dig, is_deleting, key_of
from wherry.client.asynchronous import Client
from wherry.client.config import load_config
from wherry.client.events import Recorder
from wherry.client.informer import Informers
from wherry.cloud.engine import Container, Happening
from wherry.cloud.fencer import Fencer
from wherry.cloud.fencing import ENGINE_ANNOTATION, STOPPED_ANNOTATION
from wherry.cloud.machines import Machines
from wherry.controllers.context import Context, Settings
from wherry.controllers.nodes import LOOPS
from wherry.rules.nodes import readiness
from wherry.rules.pods import is_ready, phase
from wherry.rules.taints import NOT_READY, OUT_OF_SERVICE, UNREACHABLE, has_taint, taints_of
from wherry.testing import waiting
from wherry.testing.clusters import local_cluster
from wherry.testing.namespaces import scratch_namespace

SHORT_GRACE, LONG_GRACE = 1.5, 600
READY = {"type": "Ready", "status": "True"}


@pytest.fixture(scope="module")
def api(etcd, tmp_path_factory):
    """Of our own, as the loops act on every Node that they find."""
    with local_cluster(tmp_path_factory.mktemp("nodes"), only=["etcd", "apiserver"]) as running:
        yield running


@pytest.fixture
def world(api):
    with scratch_namespace(api.client) as namespace:
        yield World(api, namespace)
        for kind in PODS, NODES:
            for thing in api.client.list(kind).items:
                api.client.delete(kind, key_of(thing), grace_seconds=0)


async def eventually(check):
    return await asyncio.to_thread(waiting.eventually, check)


async def stays(check, seconds):
    await asyncio.to_thread(waiting.stays, check, seconds)


class PretendedEngine:
    def __init__(self):
        self.containers, self.events, self.after_inspect = {}, asyncio.Queue(), None

    def does(self, name, status, *actions):
        self.containers[name] = Container(name, status, 137, "run")
        for action in actions:
            self.events.put_nowait(Happening(name, action, signal=15))

    async def identity(self):
        return "engine"

    async def inspect(self, name):
        seen = self.containers.get(name)
        if self.after_inspect:
            self.after_inspect(seen)
        return seen

    @asynccontextmanager
    async def happenings(self):
        async def stream():
            while True:
                yield await self.events.get()

        yield stream()


class World:
    def __init__(self, api, namespace):
        self.api, self.client, self.namespace = api, api.client, namespace
        self.engine, self.beating = PretendedEngine(), set()

    @asynccontextmanager
    async def running(self, grace_seconds, pod_range="10.244.0.0/16"):
        async with asyncio.TaskGroup() as tasks:
            settings = Settings(None, IPv4Network(pod_range), grace_seconds)
            jobs = self._controllers(settings), self._cloud(), self._heartbeats()
            started = [tasks.create_task(job) for job in jobs]
            yield
            for task in started:
                task.cancel()

    async def _controllers(self, settings):
        async with self._client_of("controllers") as client:
            events = Recorder(client, "test")
            context = Context(client, Informers(client), lambda _: events, settings)
            parts = [events, context.informers, *(setup(context) for setup in LOOPS)]
            await asyncio.gather(*(part.run() for part in parts))

    async def _cloud(self):
        async with self._client_of("cloud") as client:
            informers, events = Informers(client), Recorder(client, "test")
            machines = Machines(self.engine)
            parts = [informers, events, machines, Fencer(client, informers, events, machines, "t")]
            await asyncio.gather(*(part.run() for part in parts))

    async def _heartbeats(self):
        async with Client(self.api.config, "test") as client:
            while True:
                for name in list(self.beating):
                    renewal = {"spec": {"renewTime": times.format_micro_time(times.now())}}
                    await client.patch(LEASES, Key(NODE_LEASE_NAMESPACE, name), renewal)
                    if readiness(await client.get(NODES, Key("", name))) != "True":
                        status = {"status": {"conditions": [READY]}}
                        await client.patch(NODES, Key("", name), status, subresource="status")
                await asyncio.sleep(0.1)

    def _client_of(self, component):
        return Client(load_config(self.api.credentials(component) / "kubeconfig"), component)

    def add_node(self, suffix, beating=False):
        name = f"{self.namespace}-{suffix}"
        self.engine.does(name, "running", "start")
        self.client.create(NODES, unstored(a_node(name, providerID=f"wherry://t/{name}")))
        self.client.create(LEASES, {"metadata": {"name": name, "namespace": NODE_LEASE_NAMESPACE}})
        if beating:
            self.beating.add(name)
        return name

    def add_pod(self, name, node, finalizers=(), **spec):
        pod = a_pod(name, namespace=self.namespace, nodeName=node, **spec)
        pod["metadata"]["finalizers"] = list(finalizers)
        key = key_of(self.client.create(PODS, unstored(pod)))
        status = {"phase": "Running", "conditions": [READY]}
        self.client.patch(PODS, key, {"status": status}, subresource="status")
        return key

    def boot(self, name, boot):
        status = {"nodeInfo": {"bootID": boot}, "conditions": [READY]}
        self.client.patch(NODES, Key("", name), {"status": status}, subresource="status")

    def node(self, name):
        return self.client.get(NODES, Key("", name))

    def pod(self, key):
        return self.client.find(PODS, key)

    def taints(self, name):
        return {(each["key"], each["effect"]) for each in taints_of(self.node(name))}

    def heard(self, name, reason):
        events = self.client.list(EVENTS).items
        return any((e["involvedObject"]["name"], e["reason"]) == (name, reason) for e in events)


def tolerating(key, seconds):
    return [taint(key, "NoExecute", operator="Exists", tolerationSeconds=seconds)]


async def test_ranges_are_unique_and_a_freed_one_goes_to_a_waiting_node(world):
    async with world.running(LONG_GRACE, "10.9.0.0/23"):
        first, second = world.add_node("a"), world.add_node("b")
        ranges = [
            await eventually(lambda n=n: dig(world.node(n), "spec.podCIDR"))
            for n in (first, second)
        ]
        assert sorted(ranges) == ["10.9.0.0/24", "10.9.1.0/24"]
        await eventually(lambda: not world.taints(first))
        third = world.add_node("c")
        await eventually(lambda: world.heard(third, "CIDRNotAvailable"))
        world.client.delete(NODES, Key("", first))
        await eventually(lambda: dig(world.node(third), "spec.podCIDRs") == ranges[:1])


async def test_a_silent_node_loses_its_pods_gracefully_and_can_come_back(world):
    lost, _ = world.add_node("a"), world.add_node("b", beating=True)
    hasty = world.add_pod("hasty", lost, tolerations=tolerating(UNREACHABLE, 1))
    patient = world.add_pod("patient", lost)
    async with world.running(SHORT_GRACE):
        both = {(UNREACHABLE, "NoSchedule"), (UNREACHABLE, "NoExecute")}
        await eventually(lambda: world.taints(lost) == both)
        assert all("timeAdded" in each for each in taints_of(world.node(lost)))
        assert condition(world.node(lost), "Ready")["reason"] == "NodeStatusUnknown"
        await eventually(lambda: is_deleting(world.pod(hasty)) and not is_ready(world.pod(patient)))
        assert condition(world.pod(hasty), "DisruptionTarget")["reason"] == "DeletionByTaintManager"
        await eventually(lambda: world.heard("hasty", "TaintManagerEviction"))
        world.beating.add(lost)
        await eventually(lambda: not world.taints(lost))
        assert world.pod(hasty), "only its kubelet may finish it off"
        assert not is_deleting(world.pod(patient))


async def test_when_all_nodes_are_silent_no_pod_is_touched(world):
    nodes = [world.add_node("a"), world.add_node("b")]
    key = world.add_pod("p", nodes[0], tolerations=tolerating(UNREACHABLE, 0))
    async with world.running(SHORT_GRACE):
        await eventually(
            lambda: all(world.taints(n) == {(UNREACHABLE, "NoSchedule")} for n in nodes)
        )
        await stays(lambda: is_ready(world.pod(key)) and not is_deleting(world.pod(key)), 0.5)


async def test_the_pods_of_a_deleted_node_fail_and_go(world):
    node = world.add_node("a")
    plain, held = world.add_pod("plain", node), world.add_pod("held", node, ["example.com/job"])
    unbound = world.add_pod("unbound", "", ["example.com/job"])
    async with world.running(SHORT_GRACE):
        world.client.delete(NODES, Key("", node))
        world.client.delete(PODS, unbound)
        await eventually(lambda: not world.pod(plain) and is_deleting(world.pod(held)))
        await eventually(lambda: phase(world.pod(held)) == phase(world.pod(unbound)) == "Failed")
        assert condition(world.pod(held), "DisruptionTarget")["reason"] == "DeletionByPodGC"


async def test_a_dead_node_is_fenced_until_it_has_booted_again(world):
    node = world.add_node("a")
    plain, held = world.add_pod("plain", node), world.add_pod("held", node, ["example.com/job"])
    staying = world.add_pod("staying", node, tolerations=[{"operator": "Exists"}])
    async with world.running(LONG_GRACE):
        await eventually(lambda: ENGINE_ANNOTATION in annotations_of(world.node(node)))
        world.engine.does(node, "exited", "die")
        await eventually(lambda: not world.pod(plain) and phase(world.pod(held)) == "Failed")
        await eventually(lambda: (NOT_READY, "NoExecute") in world.taints(node))
        await eventually(lambda: not is_ready(world.pod(staying)) and world.heard(node, "Fenced"))
        world.engine.does(node, "running", "start")
        await stays(lambda: has_taint(world.node(node), OUT_OF_SERVICE), 0.3)
        world.boot(node, "two")
        await eventually(lambda: not world.taints(node))
        assert not is_deleting(world.pod(staying))


async def test_a_stopped_node_is_not_fenced(world):
    node = world.add_node("a")
    async with world.running(LONG_GRACE):
        await eventually(lambda: ENGINE_ANNOTATION in annotations_of(world.node(node)))
        world.engine.does(node, "exited", "kill", "die", "stop")
        await eventually(lambda: STOPPED_ANNOTATION in annotations_of(world.node(node)))
        assert not has_taint(world.node(node), OUT_OF_SERVICE)


async def test_a_node_that_returns_right_after_the_inspection_is_not_fenced(world):
    node = world.add_node("a")
    key = world.add_pod("p", node)

    def come_back(seen):
        if seen.status == "exited":
            world.engine.containers[node] = Container(node, "running", 0, "second run")
            world.boot(node, "two")

    async with world.running(LONG_GRACE):
        await eventually(lambda: ENGINE_ANNOTATION in annotations_of(world.node(node)))
        world.engine.after_inspect = come_back
        world.engine.does(node, "exited", "die")
        await eventually(lambda: dig(world.node(node), "status.nodeInfo.bootID") == "two")
        await stays(lambda: world.pod(key) and not world.heard(node, "Fenced"), 0.5)


def test_a_forced_delete_fails_once_the_node_has_changed(world):
    name = world.add_node("a")
    key, seen = world.add_pod("p", name), world.node(name)
    world.boot(name, "two")
    with pytest.raises(Conflict):
        world.client.delete(PODS, key, grace_seconds=0, unchanged=(NODES, seen))
    assert not is_deleting(world.pod(key))
