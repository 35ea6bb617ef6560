"""LoadBalancer Services, reached from the host's loopback."""

import socket

import pytest
from support.clusters import a_balancer, deploy_example, fetch, inside

from wherry.api.kinds import ENDPOINT_SLICES, EVENTS, SERVICES
from wherry.api.objects import condition, dig, key_of, name_of
from wherry.cloud.balancing import CONDITION, FINALIZER
from wherry.cluster.ports import free_ports
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

ECHO = """
import socket, sys
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("", int(sys.argv[1])))
server.settimeout(120)
while (asked := server.recvfrom(100))[0] != b"end":
    server.sendto(asked[0].upper(), asked[1])
"""


@pytest.fixture(scope="module")
def namespace(cluster):
    with scratch_namespace(cluster.client) as name:
        yield name


@pytest.fixture(scope="module")
def pods(cluster, namespace):
    return deploy_example(cluster.client, namespace)


def address_of(cluster, service):
    def published():
        return dig(cluster.client.get(SERVICES, key_of(service)), "status.loadBalancer.ingress")

    return eventually(published, 60)[0]["ip"]


def forwarders(engine, service):
    label = "wherry.dev/balancer=" + "/".join(key_of(service))
    return engine.api.containers(all=True, filters={"label": label})


def delete(cluster, service):
    cluster.client.delete(SERVICES, key_of(service))
    eventually(lambda: not cluster.client.find(SERVICES, key_of(service)), 60)


def test_it_answers_on_the_host_and_in_the_cluster(cluster, namespace, pods, docker_engine):
    port, other_port = free_ports(2)
    service = cluster.client.create(SERVICES, a_balancer(namespace, port))
    key, address = key_of(service), address_of(cluster, service)

    assert "Hello from hello-" in eventually(lambda: fetch(port), 60).text
    current = cluster.client.get(SERVICES, key)
    assert f"127.0.0.1:{port}/TCP" in condition(current, CONDITION)["message"]
    assert current["metadata"]["finalizers"] == [FINALIZER]
    node = f"{cluster.name}-{pods[0]['spec']['nodeName']}"
    pod = pods[0]["status"]["containerStatuses"][0]["containerID"].split("//")[1]
    ask = "docker", "exec", pod, "wget", "-T5", "-qO-", f"{address}:{port}"
    assert "Hello from" in eventually(lambda: inside(docker_engine, node, *ask), 60)

    docker_engine.api.kill(forwarders(docker_engine, service)[0]["Id"])
    eventually(lambda: fetch(port), 60)

    change = {"ports": [{"port": other_port, "targetPort": 8080}], "externalTrafficPolicy": "Local"}
    cluster.client.patch(SERVICES, key, {"spec": change})
    eventually(lambda: fetch(other_port), 60)
    assert fetch(port) is None

    cluster.client.patch(SERVICES, key, {"spec": {"type": "ClusterIP"}})
    eventually(lambda: not dig(cluster.client.get(SERVICES, key), "metadata.finalizers"), 60)
    assert not forwarders(docker_engine, service)
    assert not condition(cluster.client.get(SERVICES, key), CONDITION)


def test_a_taken_port_is_named_and_tried_again(cluster, namespace, pods, docker_engine):
    [port] = free_ports(1)
    foreign = a_balancer(namespace, port, "foreign", loadBalancerClass="example.com/other")
    foreign = cluster.client.create(SERVICES, foreign)

    def complaints():
        events = cluster.client.list(EVENTS, namespace=namespace).items
        return [each["message"] for each in events if each["reason"] == "SyncLoadBalancerFailed"]

    with socket.create_server(("127.0.0.1", port)):
        service = cluster.client.create(SERVICES, a_balancer(namespace, port, "late"))
        eventually(lambda: any(f"127.0.0.1:{port} is taken" in each for each in complaints()), 60)
        assert not dig(cluster.client.get(SERVICES, key_of(service)), "status.loadBalancer.ingress")

    assert "Hello from" in eventually(lambda: fetch(port), 60).text
    assert cluster.client.get(SERVICES, key_of(foreign)) == foreign
    delete(cluster, service)
    assert not forwarders(docker_engine, service)


def test_it_carries_udp(cluster, namespace, docker_engine):
    port, target = free_ports(2)
    ports = [{"port": port, "protocol": "UDP"}]
    service = a_balancer(namespace, port, "echo", selector=None, ports=ports)
    service = cluster.client.create(SERVICES, service)
    node = docker_engine.containers.get(f"{cluster.name}-node-1")
    node.exec_run(["python", "-c", ECHO, str(target)], detach=True)  # Busybox has no UDP server.
    settings, labels = cluster.runner.settings, {"kubernetes.io/service-name": name_of(service)}
    endpoints = {
        "metadata": {"name": "echo", "namespace": namespace, "labels": labels},
        "addressType": "IPv4",
        "ports": [{"port": target, "protocol": "UDP"}],
        "endpoints": [{"addresses": [settings.address(settings.nodes["node-1"])]}],
    }
    cluster.client.create(ENDPOINT_SLICES, endpoints)
    address_of(cluster, service)

    with socket.socket(type=socket.SOCK_DGRAM) as client:

        def echo():
            client.sendto(b"hello", ("127.0.0.1", port))
            try:
                return client.recv(100)
            except TimeoutError:
                return None

        client.settimeout(1)
        assert eventually(echo, 60) == b"HELLO"
        client.sendto(b"end", ("127.0.0.1", port))
    delete(cluster, service)
