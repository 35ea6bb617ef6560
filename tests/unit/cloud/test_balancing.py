from datetime import UTC, datetime
from ipaddress import IPv4Address, IPv4Network

import pytest

from wherry.api.objects import Key
from wherry.cloud import balancing
from wherry.cloud.balancer_containers import Model, configuration, container_name
from wherry.cloud.forwarder import order
from wherry.cloud.routes import Route
from wherry.rules.images import qualified

NODES = {"a": "192.0.2.11", "b": "192.0.2.12"}
NOW = datetime(2030, 1, 1, tzinfo=UTC)
DIGEST = "@sha256:" + "a" * 64


def a_service(**spec):
    spec = {"type": "LoadBalancer", "ports": [{"port": 80, "nodePort": 30080}], **spec}
    return {"metadata": {"name": "web", "resourceVersion": "1"}, "spec": spec}


def a_node(name, address, ready="True", provider="wherry://demo/x", **labels):
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": provider},
        "status": {
            "addresses": [{"type": "InternalIP", "address": address}],
            "conditions": [{"type": "Ready", "status": ready}],
        },
    }


@pytest.mark.parametrize(
    ("other", "ready", "expected"),
    [
        pytest.param(a_node("b", "192.0.2.12"), "True", "ab", id="ready"),
        pytest.param(a_node("b", "192.0.2.12", "False"), "True", "a", id="not ready"),
        pytest.param(a_node("b", "192.0.2.12", "Unknown"), "Unknown", "ab", id="none is ready"),
        pytest.param(a_node("b", "192.0.2.12", provider=""), "True", "a", id="simulated"),
        pytest.param(a_node("b", "127.0.0.1"), "True", "a", id="claims our loopback"),
        pytest.param(a_node("b", "192.0.2.1"), "True", "a", id="claims the host"),
        pytest.param(a_node("b", "web"), "True", "a", id="claims a name"),
        pytest.param(
            a_node("b", "192.0.2.12", **{balancing.EXCLUDED_LABEL: ""}), "True", "a", id="excluded"
        ),
    ],
)
def test_which_nodes_are_used(other, ready, expected):
    nodes = [a_node("a", "192.0.2.11", ready), other]
    live = balancing.live_nodes(nodes, IPv4Network("192.0.2.0/24"), IPv4Address("192.0.2.3"))
    assert "".join(live) == expected


@pytest.mark.parametrize(
    ("policy", "endpoints", "expected"),
    [
        ("Cluster", {}, "ab"),
        ("Local", {}, ""),
        ("Local", {"a": {"ready": False, "serving": True}, "b": {}}, "b"),
        ("Local", {"a": {"ready": False, "serving": True}, "dead": {}}, "a"),
        ("Local", {"a": {"ready": False}}, ""),
    ],
)
def test_the_traffic_policy_chooses_nodes(policy, endpoints, expected):
    slices = [{"endpoints": [{"nodeName": n, "conditions": c} for n, c in endpoints.items()]}]
    table = balancing.table_for(a_service(externalTrafficPolicy=policy), slices, NODES, ())
    assert table.routes[0].nodes == tuple(NODES[name] for name in expected)
    assert table.live == tuple(NODES.values())


@pytest.mark.parametrize(
    ("ranges", "client", "allowed"),
    [
        ([], "198.51.100.9", True),
        (["198.51.100.0/24"], "198.51.100.9", True),
        (["198.51.100.0/24"], "192.0.2.1", False),
        (["127.0.0.1/32"], "192.0.2.1", True),
        (["::/0"], "192.0.2.1", False),
    ],
)
def test_source_ranges_take_the_gateway_for_the_host(ranges, client, allowed):
    service = a_service(loadBalancerSourceRanges=ranges)
    [route] = balancing.table_for(service, [], NODES, ["192.0.2.1"]).routes
    assert bool(order(route, client, 0)) == allowed


@pytest.mark.parametrize(("sticky", "firsts"), [(False, 2), (True, 1)])
def test_nodes_take_turns_unless_there_is_affinity(sticky, firsts):
    route = Route("tcp", 80, 30080, tuple(NODES.values()), sticky)
    assert len({order(route, "192.0.2.1", turn)[0] for turn in range(4)}) == firsts


def test_what_cannot_be_done_is_said():
    ports = [{"port": 1, "protocol": "SCTP", "nodePort": 30001}, {"port": 2}]
    service = a_service(ports=ports, loadBalancerIP="192.0.2.9")
    assert balancing.table_for(service, [], NODES, ()).routes == ()
    sctp, no_node_port, address = balancing.shortcomings(service)
    assert ("SCTP" in sctp, "node port" in no_node_port, "ignored" in address) == (True,) * 3


def test_a_status_is_written_once_and_keeps_others_conditions():
    service = {**a_service(), "status": {"conditions": [theirs := {"type": "Other"}]}}
    service["status"] = balancing.status_patch(service, "192.0.2.130", "here", NOW)["status"]
    assert balancing.status_patch(service, "192.0.2.130", "here", datetime.now(UTC)) is None
    cleared = balancing.status_patch(service, "", "", NOW)["status"]
    assert cleared == {"loadBalancer": {"ingress": None}, "conditions": [theirs]}


def test_of_a_service_only_port_numbers_shape_its_container():
    def body(key, **spec):
        table = balancing.table_for(a_service(**spec), [], NODES, ())
        made = configuration("demo", Model("image", ("demo_cluster",), ()), key, table)
        del made["Labels"]["wherry.dev/balancer"]
        return made

    odd = Key("--privileged", "$(x) -v /:/host")
    ports = [{"name": "--rm", "port": 80, "nodePort": 31000}]
    assert body(odd, ports=ports, loadBalancerIP="; x") == body(Key("default", "web"))
    assert container_name("demo", odd).removeprefix("demo-balancer-").isalnum()
    assert container_name("demo", Key("a-b", "c")) != container_name("demo", Key("a", "b-c"))


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("shop", "shop:latest"),
        ("docker.io/library/shop:1", "shop:1"),
        ("docker.io/library/team/shop", "library/team/shop:latest"),
        ("localhost:5000/shop", "localhost:5000/shop:latest"),
        (f"shop:1{DIGEST}", f"shop{DIGEST}"),
        *((bad, None) for bad in ("", "Shop", "a/../b", "a?b", "a#b", "a b", "a\n", "a" * 600)),
    ],
)
def test_references(reference, expected):
    assert qualified(reference) == expected
