"""A real node's network, and what it does when its parts die."""

from functools import partial

import pytest
from support.kubelet import IDLE, Pods, RealNode, container, of

from wherry.api.kinds import NODES, PODS
from wherry.api.objects import Key, dig, key_of, uid_of
from wherry.rules.pod_network import link_name
from wherry.rules.pods import is_ready
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

SERVER = {"name": "main", "image": "wherry/hello:1"}
KUBELET = "$(pgrep -f '^[^ ]*python[^ ]* .*wherry[.]kubelet')"


@pytest.fixture
def pods(cluster):
    with scratch_namespace(cluster.client) as namespace:
        yield Pods(cluster.client, namespace, nodeName="node-1")


@pytest.fixture
def node(cluster, docker_engine):
    return RealNode(cluster, docker_engine, "node-1")


def remains(node, pod):
    everything = node.sh(
        """docker ps -a --no-trunc; cat /proc/mounts; ip link; ls /var/lib/wherry/pods /var/log/pods
        ls -l /var/log/containers || true"""
    )
    marks = uid_of(pod), link_name(uid_of(pod))
    return [line for line in everything.splitlines() if any(mark in line for mark in marks)]


def test_pods_reach_each_other_and_no_packet_for_the_pod_range_leaves(pods, node):
    created = [
        pods.create("server", SERVER),
        pods.create("client"),
        pods.create("host", hostNetwork=True),
    ]
    server, client, host = map(pods.ready, created)
    for caller in client, host:
        fetch = f"wget -qO- {server['status']['podIP']}:8080"
        assert "server" in eventually(partial(node.inside, caller, fetch))
    assert node.inside(client, "hostname -i").strip() == client["status"]["podIP"]
    assert host["status"]["podIP"] == host["status"]["hostIP"]
    assert "No route to host" in node.sh("ip route get 10.244.255.9 2>&1 || true")


def test_a_killed_kubelet_adopts_its_pods_and_finishes_their_deletion(pods, node):
    def boot_id():
        return dig(pods.client.get(NODES, Key("", "node-1")), "status.nodeInfo.bootID")

    kept, deleted, forced = map(
        pods.ready, [pods.create(name) for name in ("kept", "deleted", "forced")]
    )
    boot, kubelet = boot_id(), node.sh(f"echo {KUBELET}").strip()
    assert remains(node, deleted)
    node.sh('kill -STOP "$1"', kubelet)
    try:
        pods.client.delete(PODS, key_of(deleted))
        pods.client.delete(PODS, key_of(forced), grace_seconds=0)
    finally:
        node.sh('kill -KILL "$1"', kubelet)
    pods.gone(deleted)
    assert remains(node, deleted) == []
    eventually(lambda: not remains(node, forced))
    assert pods.ready(pods.create("new"))["status"]["podIP"] != kept["status"]["podIP"]
    assert (pods.get(kept), boot_id()) == (kept, boot)


def test_a_dead_sandbox_is_rebuilt_with_its_address_and_its_init_containers(pods, node):
    init = [container("init", "true")]
    pod = pods.ready(pods.create("web", SERVER, initContainers=init, shareProcessNamespace=True))
    node.sh('docker kill $(docker ps -q -f name="k8s_POD_.*$1")', uid_of(pod))
    now = pods.until(pod, lambda now: of(now, "restartCount") == 1 and is_ready(now))
    assert (of(now, "restartCount", "init"), now["status"]["podIP"]) == (1, pod["status"]["podIP"])
    assert "web" in eventually(
        lambda: node.sh('busybox wget -qO- "$1:8080"', now["status"]["podIP"])
    )


def test_containers_share_their_pods_sandbox_and_no_text_leads_them_into_another(pods):
    show = "readlink /proc/self/ns/net; readlink /proc/self/ns/ipc; hostname; ls /dev/shm"
    decoy = [{"name": "X", "value": '"dev.wherry.sandbox":"/proc/1/ns", {"type":"network"}'}]
    first = container("first", f"touch /dev/shm/$(hostname); {show}", env=decoy)
    made = [
        pods.create(name, container("main", f"{show}; {IDLE}"), initContainers=[first])
        for name in ("one", "two")
    ]
    views = []
    for pod in map(pods.ready, made):
        view = pods.logs(pod, container="first")
        assert view.split()[2:] == [pod["metadata"]["name"]] * 2
        eventually(lambda pod=pod, view=view: pods.logs(pod, container="main") == view)
        views.append(set(view.split()))
    assert not views[0] & views[1]
