"""NetworkPolicy, with real packets."""

import pytest
from support.traffic import SILENT, Network

from wherry.api.kinds import INGRESSES, NAMESPACES, NETWORK_POLICIES, PODS
from wherry.api.objects import Key, key_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

DNS = "10.96.0.10:53"
SYSTEM = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}}


@pytest.fixture(scope="module")
def network(cluster, docker_engine):
    """`db` and `near` on node-1, `far` on node-2, and there too `guest` of another namespace."""
    with scratch_namespace(cluster.client) as namespace, scratch_namespace(cluster.client) as other:
        network = Network(cluster, docker_engine, namespace)
        network.create("db", "node-1", ports=[{"name": "sql", "containerPort": 8081}])
        network.create("near", "node-1", ports=[{"name": "sql", "containerPort": 8082}])
        network.create("far", "node-2")
        network.create("guest", "node-2", other)
        network.wait_for("db", "near", "far", "guest")
        network.addresses["service"] = network.service("db", selector={"name": "db"})["spec"][
            "clusterIP"
        ]
        yield network


@pytest.fixture
def enforce(network):
    """Sets the namespace's one policy."""
    key = Key(network.namespace, "policy")

    def enforce(name, **spec):
        policy = {"metadata": key._asdict(), "spec": {**named(name), **spec}}
        exists = network.client.find(NETWORK_POLICIES, key)
        (network.client.replace if exists else network.client.create)(NETWORK_POLICIES, policy)

    yield enforce
    network.client.delete(NETWORK_POLICIES, key)


def named(name):
    return {"podSelector": {"matchLabels": {"name": name}}}


def test_an_isolated_pod_admits_only_itself_and_its_node_but_still_gets_answers(network, enforce):
    network.expect("far", {"db:8080": "db", "service:80": "db"})
    enforce("db")
    for place in "near", "far", "node-2":
        network.expect(place, {"db:8080": SILENT, "service:80": SILENT, "near:8080": "near"})
    network.expect("node-1", {"db:8080": "db"})
    network.expect("db", {"service:80": "db", "far:8080": "far", DNS: "connected"})


def test_ingress_rules_follow_labels_ports_and_blocks(network, enforce):
    friends = {"matchLabels": {"friend": network.namespace}}
    block = {"cidr": "10.244.0.0/16", "except": [f"{network.addresses['far']}/32"]}
    rules = [
        {
            "from": [{"podSelector": friends}, {"namespaceSelector": friends}],
            "ports": [{"port": 8080}],
        },
        {"from": [{"ipBlock": block}], "ports": [{"port": "sql"}]},
        {"from": [named("far")], "ports": [{"port": 8082, "endPort": 8090}]},
    ]
    enforce("db", ingress=rules)
    network.expect("near", {"db:8080": SILENT, "db:8081": "db", "db:8082": SILENT})
    network.expect("far", {"db:8080": SILENT, "db:8081": SILENT, "db:8082": "db"})
    network.expect("guest", {"db:8080": SILENT})
    befriend = {"metadata": {"labels": friends["matchLabels"]}}
    network.client.patch(PODS, key_of(network.pods["far"]), befriend)
    network.client.patch(NAMESPACES, Key("", key_of(network.pods["guest"]).namespace), befriend)
    for place in "far", "guest":
        network.expect(place, {"service:80": "db"})


def test_egress_rules_see_through_services_and_govern_dns(network, enforce):
    rules = [{"ports": [{"port": "sql"}]}, {"to": [named("db")], "ports": [{"port": 8080}]}]
    enforce("far", policyTypes=["Egress"], egress=rules)
    allowed = {"service:80": "db", "db:8081": "db", "near:8082": "near"}
    network.expect("far", allowed | dict.fromkeys(["db:8082", "guest:8080", DNS], SILENT))
    dns = {"namespaceSelector": {}, "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}
    enforce("far", policyTypes=["Egress"], egress=[{"to": [dns], "ports": [{"port": 53}]}])
    network.expect("far", {DNS: "connected", "service:80": SILENT})


def test_the_ingress_of_every_node_counts_as_a_pod_of_kube_system(network, enforce):
    host, backend = f"{network.namespace}.test", {"service": {"name": "db", "port": {"number": 80}}}
    rule = {
        "host": host,
        "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]},
    }
    metadata = {"name": "db", "namespace": network.namespace}
    network.client.create(INGRESSES, {"metadata": metadata, "spec": {"rules": [rule]}})
    enforce("db", ingress=[{"from": [SYSTEM]}])
    network.expect("node-2", {"db:8080": SILENT})
    network.expect("node-3", {f"node-{n}:10080": r"db 10\.244\.\d+\.0" for n in (1, 2)}, host)

    enforce("db")
    as_the_proxy = """
import os, socket, sys
os.setgid(10080)
client = socket.socket()
client.settimeout(1)
print(client.connect_ex((sys.argv[1], 8080)) == 0)
"""
    eventually(
        lambda: "False" in network.python("node-1", as_the_proxy, network.addresses["db"]), 60
    )


def test_a_new_pod_is_closed_while_the_proxy_has_not_heard_of_it(network, enforce):
    node, pid = network.nodes["node-1"], network.proxy_pid("node-1")
    node.sh('kill -STOP "$1"', pid)
    try:
        enforce("late", ingress=[{"from": [named("far")]}])
        network.create("late", "node-1")
        network.wait_for("late")
        network.expect("node-1", {"late:8080": "late"})
        assert network.ask("near", "late:8080") == [SILENT]
    finally:
        node.sh('kill -CONT "$1"', pid)
    network.expect("far", {"late:8080": "late"})
    assert network.ask("near", "late:8080") == [SILENT]
