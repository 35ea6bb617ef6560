"""Both paths of node failure, on real nodes. The slow one needs a cluster that is impatient."""

from functools import partial

import pytest
from support.clusters import (
    Shell,
    a_balancer,
    an_ingress,
    await_pods,
    deploy_example,
    fetch,
    inside,
)

from wherry.api.kinds import ENDPOINT_SLICES, INGRESSES, NODES, PODS, SERVICES
from wherry.api.objects import Key, annotations_of, is_deleting, key_of
from wherry.cluster.ports import free_ports
from wherry.rules.endpoints import is_ready
from wherry.rules.fencing import FENCED_BOOT_ANNOTATION
from wherry.rules.nodes import readiness
from wherry.rules.taints import OUT_OF_SERVICE, UNREACHABLE, has_taint
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

NODE_PORT = 30080


@pytest.fixture(scope="module")
def shell(docker_engine, tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("drills"))
    [shell.published_port] = free_ports(1)
    (shell.folder / "shared").mkdir()
    (shell.folder / "shared/note").write_text("from the host")
    flags = [
        *("--nodes", 2, "--node-timeout", 10),
        *("--port", f"{shell.published_port}:{NODE_PORT}", "--mount", "shared:/mnt/shared:ro"),
        *("--label", "team=a", "--capacity", "pods=20", "--taint", "new:PreferNoSchedule"),
    ]
    with shell.cluster(*flags) as client:
        ports = [{"port": 80, "targetPort": 8080, "nodePort": NODE_PORT}]
        client.create(SERVICES, a_balancer("default", 80, type="NodePort", ports=ports))
        deploy_example(client, "default")
        yield shell


@pytest.fixture
def client(shell):
    with shell.client() as client:
        yield client


def serving_nodes(client, namespace):
    where = {"namespace": namespace, "labels": "kubernetes.io/service-name=hello"}
    endpoints = [
        e for part in client.list(ENDPOINT_SLICES, **where).items for e in part["endpoints"] or ()
    ]
    return {each["nodeName"] for each in endpoints if is_ready(each)}


def unfenced(client, name):
    node = client.get(NODES, Key("", name))
    if has_taint(node, OUT_OF_SERVICE) or FENCED_BOOT_ANNOTATION in annotations_of(node):
        pytest.fail(f"{name} is fenced, though its pods may run")
    return node


def test_nodes_are_made_as_the_flags_say(shell, client, docker_engine):
    node = client.get(NODES, Key("", "node-2"))
    assert node["metadata"]["labels"]["team"] == "a"
    assert node["status"]["allocatable"]["pods"] == "20"
    assert has_taint(node, "new")
    script = "cat /mnt/shared/note && ! touch /mnt/shared/new 2>/dev/null"
    assert inside(docker_engine, f"{shell.name}-node-2", "sh", "-c", script) == "from the host"
    assert "Hello from" in eventually(lambda: fetch(shell.published_port), 60).text


def test_a_partitioned_nodes_pods_run_on_until_it_is_healed(shell, client, docker_engine):
    pod = await_pods(client, "default")[0]
    name = pod["spec"]["nodeName"]
    addresses = unfenced(client, name)["status"]["addresses"]
    container = pod["status"]["containerStatuses"][0]["containerID"].split("//")[1]

    def runs():
        return container in inside(
            docker_engine, f"{shell.name}-{name}", "docker", "ps", "--no-trunc"
        )

    shell.run("node", "partition", name)

    eventually(lambda: has_taint(unfenced(client, name), UNREACHABLE), 60)
    eventually(lambda: name not in serving_nodes(client, "default"), 60)
    eventually(lambda: is_deleting(client.get(PODS, key_of(pod))), 60)
    assert "Hello from" in eventually(lambda: fetch(shell.published_port), 60).text
    assert unfenced(client, name)
    assert runs()

    shell.run("node", "heal", name)

    await_pods(client, "default", avoiding=name)
    assert not runs()
    assert unfenced(client, name)["status"]["addresses"] == addresses


def test_a_paused_node_is_lost_but_not_fenced(shell, client):
    shell.run("node", "pause", "node-2")
    assert "is paused" in shell.run("node", "partition", "node-2", status=1)
    eventually(lambda: readiness(unfenced(client, "node-2")) == "Unknown", 60)
    assert "The node node-2 is silent" in shell.run("why", "node/node-2", status=3)
    shell.run("node", "heal", "node-2")
    assert readiness(unfenced(client, "node-2")) == "True"


def test_a_dead_nodes_pods_leave_at_once_and_never_run_again(cluster, docker_engine):
    client, name, ingress_port = cluster.client, "node-2", cluster.runner.settings.http_port

    def on_node(*words):
        return inside(docker_engine, f"{cluster.name}-{name}", *words)

    def run_one(namespace, pod_name, **labels):
        """It notes each of its starts on the node's disk."""
        script = f"echo {pod_name} >> /log/starts; exec hello"
        mounts = [{"name": "log", "mountPath": "/log"}]
        main = {"name": "main", "image": "wherry/hello:1", "command": ["sh", "-c", script]}
        folder = {"path": f"/var/lib/wherry/{namespace}", "type": "DirectoryOrCreate"}
        spec = {
            "nodeName": name,
            "containers": [{**main, "volumeMounts": mounts}],
            "volumes": [{"name": "log", "hostPath": folder}],
        }
        metadata = {"name": pod_name, "namespace": namespace, "labels": labels}
        client.create(PODS, {"metadata": metadata, "spec": spec})
        eventually(lambda: pod_name in on_node("cat", f"{folder['path']}/starts"), 60)
        return on_node("cat", f"{folder['path']}/starts").split()

    with scratch_namespace(client) as namespace:
        client.create(SERVICES, a_balancer(namespace, 80, type="ClusterIP"))
        client.create(INGRESSES, an_ingress(namespace))
        run_one(namespace, "old", app="hello")
        eventually(lambda: serving_nodes(client, namespace) == {name}, 60)
        eventually(
            lambda: "Hello from old" in getattr(fetch(ingress_port, "hello.localhost"), "text", ""),
            60,
        )
        for node in "node-1", "node-3":  # Each opens its port once it has heard of an Ingress.
            listeners = partial(
                inside, docker_engine, f"{cluster.name}-{node}", "ss", "-Hltn", "sport = 10080"
            )
            eventually(listeners, 60)
        try:
            cluster.kill(name)

            assert all(fetch(ingress_port) for _ in range(6))
            eventually(lambda: not serving_nodes(client, namespace), 60)
            node = client.get(NODES, Key("", name))
            assert has_taint(node, OUT_OF_SERVICE)
            assert readiness(node) != "Unknown", "it was the slow path that noticed"
        finally:
            cluster.start(name)
        assert run_one(namespace, "new") == ["old", "new"]
        on_node("rm", "-r", f"/var/lib/wherry/{namespace}")
