"""The pod network and Services, with real packets."""

import json

import pytest
from support.traffic import REFUSED, SILENT, Network

from wherry.api.kinds import ENDPOINT_SLICES, SERVICES
from wherry.api.objects import key_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

HOST_PORT = 21080
# A stand-in for the world outside: a network namespace behind the node. Prints its server's pid.
OUTSIDE = "198.51.100.2"
MAKE_OUTSIDE = f"""
ip netns add outside
ip link add outside type veth peer name inside netns outside
ip address add 198.51.100.1/30 dev outside && ip link set outside up
ip -n outside address add {OUTSIDE}/30 dev inside && ip -n outside link set inside up
nsenter --net=/run/netns/outside busybox httpd -f -p 80 -h /etc/apt >/dev/null 2>&1 &
echo $!
"""
# Leaves a server behind for a while. It is ready when this returns.
UDP_SERVER = """
import os, socket, sys
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("", 5353))
server.settimeout(120)
if not os.fork():
    os.closerange(0, 3)
    while True:
        server.sendto(sys.argv[1].encode(), server.recvfrom(99)[1])
"""
# Always from one port, so that to the kernel all its questions are one flow.
UDP_CLIENT = """
import socket, sys
client = socket.socket(type=socket.SOCK_DGRAM)
client.bind(("", 25353))
client.settimeout(1)
try:
    client.connect((sys.argv[1], int(sys.argv[2])))
    client.send(b"?")
    print(client.recv(99).decode(), end="")
except OSError as error:
    print("silent" if isinstance(error, TimeoutError) else "refused", end="")
"""


@pytest.fixture(scope="module")
def network(cluster, docker_engine):
    """The pods `a` and `client` on node-1, `b` on node-2, and none on node-3."""
    with scratch_namespace(cluster.client) as namespace:
        network = Network(cluster, docker_engine, namespace)
        network.create("a", "node-1", app="web", ports=[{"name": "http", "containerPort": 8080}])
        port = {"name": "http", "containerPort": 8081, "hostPort": HOST_PORT}
        network.create("b", "node-2", app="web", ports=[port])
        network.create("client", "node-1")
        network.wait_for("a", "b", "client")
        yield network


def cluster_ip(service):
    return f"{service['spec']['clusterIP']}:80"


def node_port(service):
    return service["spec"]["ports"][0]["nodePort"]


def test_pods_keep_their_addresses_and_nodes_reach_them(network):
    me = network.addresses["client"]
    network.expect("client", {"a:8080": f"a {me}", "b:8080": f"b {me}"})
    network.expect("node-3", {"a:8080": "a", "b:8080": "b"})


def test_a_cluster_ip_serves_pods_nodes_and_its_own_endpoints(network):
    ports = [{"port": 80, "targetPort": "http"}]
    web = cluster_ip(network.service("web", selector={"app": "web"}, ports=ports))
    for place in "client", "a", "node-1", "node-3":
        eventually(lambda place=place: network.servers(place, web, 10) == {"a", "b"}, 60)
    network.expect("client", {web: f"[ab] {network.addresses['client']}"})


def test_what_has_no_endpoint_or_no_owner_is_refused(network):
    empty = network.service("empty", type="NodePort")
    targets = [
        cluster_ip(empty),
        f"node-2:{node_port(empty)}",
        "10.96.255.254:80",
        "10.244.250.9:80",
    ]
    for place in "client", "node-1":
        for target in targets:  # One at a time: the kernel rations its refusals.
            network.expect(place, {target: REFUSED})


def test_nothing_leaves_an_offline_cluster_even_where_a_node_has_a_way_out(network):
    node = network.nodes["node-1"]
    server = node.sh(MAKE_OUTSIDE).strip()
    try:
        eventually(lambda: ":80 " in node.sh("nsenter --net=/run/netns/outside ss -Hltn"), 60)
        for place in "client", "node-1":
            network.expect(place, {f"{OUTSIDE}:80": REFUSED})
    finally:
        node.sh('kill "$1"; ip link delete outside; ip netns delete outside', server)


def test_node_ports_and_host_ports(network):
    shop = network.service("shop", type="NodePort", selector={"name": "b"})
    hidden = r"b 10\.244\.\d+\.1"
    network.expect("node-3", {f"node-{n}:{node_port(shop)}": hidden for n in (1, 2, 3)})
    network.expect("client", {f"node-{n}:{node_port(shop)}": "b" for n in (1, 2)})
    network.expect("node-3", {f"node-2:{HOST_PORT}": f"b {network.addresses['node-3']}"})
    for place in "client", "b", "node-2":
        network.expect(place, {f"node-2:{HOST_PORT}": "b"})


def test_local_traffic_policies_and_the_health_check(network):
    local = network.service(
        "local",
        type="LoadBalancer",
        loadBalancerClass="example.com/by-hand",
        selector={"name": "b"},
        internalTrafficPolicy="Local",
        externalTrafficPolicy="Local",
    )
    port, health = node_port(local), local["spec"]["healthCheckNodePort"]
    outsider = network.addresses["node-3"]
    network.expect("node-3", {f"node-2:{port}": f"b {outsider}", f"node-1:{port}": SILENT})
    network.expect("client", {f"node-1:{port}": "b", cluster_ip(local): SILENT})
    network.expect("node-2", {cluster_ip(local): "b"})
    network.expect("node-3", {f"node-{n}:{health}": "{.*}" for n in (1, 2)})
    answers = network.ask("node-3", f"node-1:{health}", f"node-2:{health}")
    assert [json.loads(each)["localEndpoints"] for each in answers] == [0, 1]


def test_a_balancers_address_admits_only_its_source_ranges(network):
    prefix = network.addresses["node-1"].rpartition(".")[0]
    balancer, external = f"{prefix}.126", f"{prefix}.127"
    guarded = network.service(
        "guarded",
        type="LoadBalancer",
        loadBalancerClass="example.com/by-hand",
        selector={"name": "b"},
        externalIPs=[external],
        loadBalancerSourceRanges=[f"{network.addresses['client']}/32"],
    )
    status = {"status": {"loadBalancer": {"ingress": [{"ip": balancer}]}}}
    network.client.patch(SERVICES, key_of(guarded), status, subresource="status")
    network.expect("client", {f"{balancer}:80": "b"})
    network.expect("a", {f"{balancer}:80": SILENT, f"{external}:80": "b"})


def test_a_udp_flow_follows_its_service_from_before_its_birth_to_its_last_endpoint(network):
    def expect(answer):
        for place, *target in ("client", service["spec"]["clusterIP"], 53), by_node_port:
            eventually(lambda p=place, t=target: network.python(p, UDP_CLIENT, *t) == answer, 60)

    def send_to(*names):
        endpoints = [{"addresses": [network.addresses[each]]} for each in names]
        network.client.patch(ENDPOINT_SLICES, key_of(part), {"endpoints": endpoints})

    for name in "ab":
        network.python(name, UDP_SERVER, name)
    udp, by_node_port = {"protocol": "UDP"}, ("node-3", network.addresses["node-1"], 30053)
    assert network.python(by_node_port[0], UDP_CLIENT, *by_node_port[1:]) in (REFUSED, SILENT)
    service = network.service("udp", type="NodePort", ports=[udp | {"port": 53, "nodePort": 30053}])
    labels = {"kubernetes.io/service-name": "udp"}
    metadata = {"name": "udp", "namespace": network.namespace, "labels": labels}
    part = {"metadata": metadata, "addressType": "IPv4", "ports": [udp | {"port": 5353}]}
    network.client.create(ENDPOINT_SLICES, {**part, "endpoints": []})
    for name in "ab":
        send_to(name)
        expect(name)
    send_to()
    expect(REFUSED)


def test_traffic_and_affinity_outlive_the_proxy_and_its_successor_repairs_the_table(network):
    node = network.nodes["node-1"]
    sticky = cluster_ip(
        network.service("sticky", selector={"app": "web"}, sessionAffinity="ClientIP")
    )

    def learned():
        """Per set of a backend's clients, whether ours is in it."""
        sets = json.loads(node.sh("nft --json list sets ip"))["nftables"]
        clients = [
            each["set"] for each in sets if "timeout" in each.get("set", {}).get("flags", ())
        ]
        return {
            each["name"]: f'"{network.addresses["client"]}"' in json.dumps(each) for each in clients
        }

    eventually(lambda: len(learned()) >= 2, 60)
    network.expect("client", {sticky: "a|b"})
    chosen = network.servers("client", sticky)
    before = [name for name, ours in learned().items() if ours]
    assert len(before) == 1
    assert chosen - {SILENT} in ({"a"}, {"b"})

    node.sh('nft add chain ip wherry stray; kill -KILL "$1"', network.proxy_pid("node-1"))

    def repaired():
        if network.servers("client", sticky, 5) - {SILENT} - chosen:
            pytest.fail("a connection was refused or went to the other pod")
        return "stray" not in node.sh("nft list chains ip")

    eventually(repaired, 90)
    assert [name for name, ours in learned().items() if ours] == before
    network.expect("client", {sticky: "|".join(chosen - {SILENT})})
