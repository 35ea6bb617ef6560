"""The kubelet against a real API server: as the simulator, and in this process with faults."""

import asyncio
import secrets
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import httpx
import pytest
from support.kubelet import Pods, container, of

from wherry.api.errors import BadRequest, Unreachable
from wherry.api.extensions import NODE_LEASE_NAMESPACE, SIMULATED_LABEL, kubelet_host_name
from wherry.api.kinds import LEASES, NODES, PODS, SERVICE_ACCOUNTS
from wherry.api.objects import Key, condition, dig, holds, key_of, labels_of, uid_of
from wherry.client import protocol
from wherry.client.asynchronous import Client
from wherry.kubelet import pressure
from wherry.kubelet.context import Settings
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.runtime import RuntimeFailure
from wherry.kubelet.simulated import EXIT_CODE, SimulatedRuntime
from wherry.kubelet.sources import Sources
from wherry.rules.taints import OUT_OF_SERVICE
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually, stays


@pytest.fixture
def pods(control_plane):
    with scratch_namespace(control_plane.client) as namespace:
        yield Pods(control_plane.client, namespace, nodeName="node-1")


def test_simulated_nodes_register_and_beat(control_plane):
    node = control_plane.client.get(NODES, Key("", "node-2"))
    assert holds(node, "Ready")
    assert {SIMULATED_LABEL: "true", "kubernetes.io/os": "linux"}.items() <= labels_of(node).items()
    lease = eventually(
        lambda: control_plane.client.get(LEASES, Key(NODE_LEASE_NAMESPACE, "node-2"))
    )
    assert lease["metadata"]["ownerReferences"][0]["uid"] == uid_of(node)


def test_simulated_nodes_do_without_the_docker_sdk():
    code = "import sys, wherry.kubelet.__main__; sys.exit('docker' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_pod_runs_has_logs_settles_and_leaves(pods):
    pod = pods.ready(pods.create("web", initContainers=[container("first")]))
    assert of(pod, "state.terminated.reason", "first") == "Completed"
    assert "is simulated" in pods.logs(pod)
    assert pods.logs(pod, limitBytes=4) == "main"
    with pytest.raises(BadRequest, match="previous terminated container"):
        pods.logs(pod, previous=True)
    eventually(lambda: {"Pulled", "Created", "Started"} <= pods.events(pod).keys())
    stays(lambda: pods.get(pod) == pod, 0.5)
    pods.client.delete(PODS, key_of(pod))
    pods.gone(pod)


def test_annotations_script_an_exit(pods):
    scripted = {"annotations": {EXIT_CODE: "3"}}
    once = pods.create("once", metadata=scripted, restartPolicy="Never")
    again = pods.create("again", metadata=scripted)
    assert of(pods.finished(once), "state.terminated.exitCode") == 3
    pods.until(again, lambda now: of(now, "state.waiting.reason") == "CrashLoopBackOff")


def test_a_pod_that_does_not_fit_is_refused(pods):
    pod = pods.finished(pods.create("huge", container(resources={"requests": {"cpu": "999"}})))
    assert (pod["status"]["phase"], pod["status"]["reason"]) == ("Failed", "OutOfcpu")
    assert "containerStatuses" not in pod["status"]


def test_a_simulated_pod_needs_none_of_its_sources(pods):
    main = container(envFrom=[{"secretRef": {"name": "absent"}}])
    volumes = [{"name": "v", "configMap": {"name": "absent"}}]
    assert pods.ready(pods.create("web", main, volumes=volumes))


def test_the_port_serves_only_those_who_may(control_plane, pods):
    node = control_plane.client.get(NODES, Key("", "node-1"))
    url = f"https://127.0.0.1:{dig(node, 'status.daemonEndpoints.kubeletEndpoint.Port')}/healthz"
    account = {"metadata": {"namespace": pods.namespace, "name": "default"}, "spec": {}}
    request = protocol.create(SERVICE_ACCOUNTS, account, subresource="token")
    lowly = eventually(lambda: pods.client.send(request))["status"]["token"]

    def answer(token="", certificate=None):
        tls = ssl.create_default_context(cadata=control_plane.config.authority.decode())
        if certificate:
            folder = control_plane.credentials("apiserver")
            tls.load_cert_chain(folder / f"{certificate}.crt", folder / f"{certificate}.key")
        with httpx.Client(verify=tls, trust_env=False) as http:
            headers = {"authorization": f"Bearer {token}"} if token else {}
            name = {"sni_hostname": kubelet_host_name("node-1")}
            return http.get(url, headers=headers, extensions=name).status_code

    assert [answer(), answer("wrong"), answer(lowly)] == [401, 401, 403]
    assert [answer(control_plane.config.token), answer(certificate="kubelet-client")] == [200, 200]


class FaultyRuntime(SimulatedRuntime):
    def __init__(self):
        super().__init__()
        self.started, self.hang_on, self.may_remove = [], None, True

    async def create(self, spec):
        if spec.pod.pod == self.hang_on:
            await asyncio.Event().wait()
        self.started.append(spec.pod.pod)
        return await super().create(spec)

    async def remove_pod(self, uid):
        if not self.may_remove:
            raise RuntimeFailure("device or resource busy")
        await super().remove_pod(uid)


class FaultyClient(Client):
    """While `away`, no request is answered. While `deaf`, its watch of pods shows nothing."""

    away = deaf = False

    async def send(self, request):
        if self.away:
            raise Unreachable("away")
        return await super().send(request)

    async def watch(self, kind, since=None, **where):
        async for event in super().watch(kind, since, **where):
            if not (self.deaf and kind is PODS):
                yield event


class Bench:
    """A node with no controllers about it, whose runtime outlives its kubelets."""

    def __init__(self, server, namespace):
        self.key = Key("", f"bench-{secrets.token_hex(3)}")
        self.pods = Pods(
            server.client, namespace, nodeName=self.key.name, serviceAccountName="robot"
        )
        self.runtime = FaultyRuntime()
        self.client = FaultyClient(server.config, "kubelet")

    @contextmanager
    def kubelet(self):
        async def run():
            async with self.client, asyncio.TaskGroup() as tasks:
                settings = Settings(
                    self.key.name,
                    "127.0.0.1",
                    1,
                    labels={SIMULATED_LABEL: "true"},
                    heartbeat_seconds=1,
                )
                await Kubelet(
                    settings, self.client, self.runtime, Sources(self.client, tasks)
                ).run()

        def serve():
            with suppress(asyncio.CancelledError):
                self.loop.run_until_complete(task)

        self.loop = asyncio.new_event_loop()
        task = self.loop.create_task(run())
        (thread := threading.Thread(target=serve)).start()
        try:
            yield
        finally:
            self.loop.call_soon_threadsafe(task.cancel)
            thread.join()
            self.loop.run_until_complete(self.loop.shutdown_asyncgens())
            self.loop.close()

    def node(self):
        return self.pods.client.get(NODES, self.key)

    def lease(self):
        return self.pods.client.find(LEASES, Key(NODE_LEASE_NAMESPACE, self.key.name))

    def taint(self, *keys):
        taints = [{"key": key, "effect": "NoExecute"} for key in keys]
        self.pods.client.patch(NODES, self.key, {"spec": {"taints": taints}})

    def remains_of(self, pod):
        seen = asyncio.run_coroutine_threadsafe(
            self.runtime.observe(uid_of(pod)), self.loop
        ).result()
        return seen.sandbox or seen.runs


@pytest.fixture
def bench(api_server):
    with scratch_namespace(api_server.client) as namespace:
        account = {"metadata": {"namespace": namespace, "name": "robot"}}
        api_server.client.create(SERVICE_ACCOUNTS, account)
        bench = Bench(api_server, namespace)
        yield bench
        api_server.client.delete(NODES, bench.key)


def test_a_new_kubelet_adopts_what_runs_and_removes_what_was_deleted_meanwhile(bench):
    pods = bench.pods
    with bench.kubelet():
        probed = container(readinessProbe={"tcpSocket": {"port": 1}})
        kept, forced = pods.ready(pods.create("kept", probed)), pods.ready(pods.create("forced"))
    pods.client.delete(PODS, key_of(forced), grace_seconds=0)
    with bench.kubelet():
        eventually(lambda: not bench.remains_of(forced))
        stays(lambda: pods.get(kept) == kept, 0.5)
    assert bench.runtime.started == ["kept", "forced"]


def test_a_pod_leaves_the_api_only_once_the_node_is_clean(bench):
    pods, bench.runtime.may_remove = bench.pods, False
    with bench.kubelet():
        pod = pods.ready(pods.create("web"))
        pods.client.delete(PODS, key_of(pod))
        pods.finished(pod)
        stays(lambda: pods.get(pod), 0.3)
    bench.runtime.may_remove = True
    with bench.kubelet():
        pods.gone(pod)
        assert not bench.remains_of(pod)


def test_a_fenced_node_writes_its_boot_id_and_starts_only_what_a_fresh_list_shows(bench):
    pods = bench.pods
    with bench.kubelet():
        replaced = pods.ready(pods.create("replaced"))
    first_boot = dig(bench.node(), "status.nodeInfo.bootID")
    bench.taint(OUT_OF_SERVICE)
    bench.runtime, bench.client.deaf = FaultyRuntime(), True
    waiting = pods.create("waiting")
    with bench.kubelet():
        eventually(lambda: dig(bench.node(), "status.nodeInfo.bootID") != first_boot)
        pods.until(replaced, lambda now: of(now, "state.terminated"))
        stays(lambda: not bench.runtime.started, 0.3)
        pods.client.delete(PODS, key_of(replaced), grace_seconds=0)
        bench.taint()
        pods.ready(waiting)
    assert bench.runtime.started == ["waiting"]


def test_readiness_that_a_controller_overwrote_is_posted_again(bench):
    pods, unready = bench.pods, {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    with bench.kubelet():
        pod = pods.ready(pods.create("web"))
        for kind, key in (NODES, bench.key), (PODS, key_of(pod)):
            assert not holds(
                pods.client.patch(kind, key, unready, "strategic", subresource="status"), "Ready"
            )
        eventually(lambda: holds(bench.node(), "Ready") and holds(pods.get(pod), "Ready"))


def test_a_hung_call_and_an_absent_api_server_keep_no_container_from_restarting(bench):
    pods, bench.runtime.hang_on = bench.pods, "hung"
    with bench.kubelet():
        pods.create("hung")
        pod = pods.ready(pods.create("web"))
        beat = bench.lease()
        eventually(lambda: bench.lease() != beat)
        bench.client.away = True
        bench.loop.call_soon_threadsafe(bench.runtime.end, of(pod, "containerID"), 1)
        eventually(lambda: bench.runtime.started == ["web", "web"])
        bench.client.away = False
        pods.until(pod, lambda now: of(now, "restartCount") == 1 and of(now, "ready"))


def test_a_new_pod_of_the_same_name_is_a_new_pod(bench):
    with bench.kubelet():
        old = bench.pods.ready(bench.pods.create("web"))
        bench.pods.client.delete(PODS, key_of(old), grace_seconds=0)
        new = bench.pods.ready(bench.pods.create("web"))
        assert of(new, "containerID") != of(old, "containerID")
        eventually(lambda: not bench.remains_of(old))


class ScriptedMeter:
    def __init__(self):
        self.memory = {}

    def memory_of_all(self):
        return sum(self.memory.values())

    def memory_of(self, run):
        return self.memory.get(run, 0)

    def free_disk_bytes(self):
        return 1 << 40


def test_under_memory_pressure_one_pod_goes_and_best_effort_ones_are_refused(bench, monkeypatch):
    pods, meter = bench.pods, ScriptedMeter()
    bench.runtime.meter = meter
    monkeypatch.setattr(pressure, "MEMORY_SECONDS", 0.05)
    monkeypatch.setattr(pressure, "RELIEF_SECONDS", 999)
    with bench.kubelet():
        asking = container(resources={"requests": {"memory": "250Gi"}})
        modest, greedy = map(pods.ready, [pods.create("modest", asking), pods.create("greedy")])
        meter.memory = {of(modest, "containerID"): 250 << 30, of(greedy, "containerID"): 6 << 30}
        greedy = pods.finished(greedy)
        assert greedy["status"]["reason"] == "Evicted"
        assert "Container main was using 6Gi, request is 0" in greedy["status"]["message"]
        assert condition(greedy, "DisruptionTarget")["reason"] == "TerminationByKubelet"
        eventually(lambda: holds(bench.node(), "MemoryPressure") and not bench.remains_of(greedy))
        refused = pods.finished(pods.create("refused"))
        assert "had condition: [MemoryPressure]" in refused["status"]["message"]
        monkeypatch.setattr(pressure, "RELIEF_SECONDS", 0)
        eventually(lambda: not holds(bench.node(), "MemoryPressure"))
        assert (pods.get(modest), pods.get(greedy)) == (modest, greedy)
