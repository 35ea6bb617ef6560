"""Tunnels to other nodes, UDP flows that have gone stale, and parts that fail."""

import asyncio
from ipaddress import IPv4Address

import pytest
from support.dataplane import HERE, SETTINGS, World, a_node, a_service, a_slice, an_endpoint

from wherry.api.extensions import SIMULATED_LABEL
from wherry.failure import Failure
from wherry.proxy.flows import is_stale, parse_flows
from wherry.proxy.manager import keep_running
from wherry.proxy.peers import matters, mesh_of
from wherry.proxy.tunnels import bridge_commands, ip_commands, link_commands, wanted_entries


def entries(*nodes):
    return wanted_entries(mesh_of(nodes, SETTINGS))


def commands(seen, wanted):
    return [*bridge_commands(seen, wanted), *ip_commands(seen, wanted)]


@pytest.mark.parametrize(
    "node",
    [
        pytest.param(a_node(3, labels={SIMULATED_LABEL: "true"}), id="simulated"),
        pytest.param(a_node(3, ""), id="no range yet"),
        pytest.param(a_node(3, "192.0.2.0/24"), id="a range that is not for pods"),
        pytest.param(a_node(3, "10.244.1.128/25", born="2020"), id="part of our range"),
        pytest.param(a_node(3, "10.244.2.0/24", born="2031"), id="an older peer's range"),
        pytest.param(a_node(3, address="192.0.2.1"), id="our address"),
        pytest.param(a_node(3, address="10.244.1.9"), id="a pod's address"),
        pytest.param(a_node(3, address="fd00::3"), id="no IPv4 address"),
    ],
)
def test_a_node_that_is_no_peer(node):
    assert entries(a_node(1), a_node(2), node) == entries(a_node(1), a_node(2))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param(None, a_node(2), True, id="a peer comes"),
        pytest.param(a_node(2), a_node(2, ""), True, id="a peer loses its range"),
        pytest.param(a_node(2), a_node(2, born="2031"), False, id="nothing that we read"),
        pytest.param(None, a_node(2, ""), False, id="no range yet"),
        pytest.param(None, a_node(2, address="fd00::3"), False, id="no address"),
        pytest.param(None, a_node(1, address="fd00::3"), True, id="our own, whatever it lacks"),
    ],
)
def test_which_changes_to_nodes_wake_the_proxy(old, new, expected):
    assert matters(old, new, SETTINGS.name) == expected


def test_a_peer_is_followed_to_its_new_address_and_forgotten_when_it_goes():
    before, after = (
        entries(a_node(1), a_node(2)),
        entries(a_node(1), a_node(2, address="192.0.2.9")),
    )
    assert commands(before, before) == []
    assert commands(before, after) == [
        "fdb delete 02:00:c0:00:02:02 dst 192.0.2.2 dev wherry0",
        "fdb replace 02:00:c0:00:02:09 dst 192.0.2.9 dev wherry0",
        "neighbour delete 10.244.2.1 lladdr 02:00:c0:00:02:02 dev wherry0",
        "neighbour replace 10.244.2.1 lladdr 02:00:c0:00:02:09 dev wherry0 nud permanent",
    ]
    gone = commands(after, entries(a_node(1)))
    assert "route delete 10.244.2.0/24 via 10.244.2.1 dev wherry0" in gone


def test_a_new_range_of_our_own_brings_back_the_routes_that_the_old_address_took_along():
    assert commands(entries(a_node(1)), entries(a_node(1, "10.244.7.0/24"))) == [
        "address delete 10.244.1.1/32 dev wherry0",
        "address replace 10.244.7.1/32 dev wherry0",
        "route replace 10.96.0.0/16 dev wherry0",
    ]


def test_the_device_is_made_again_only_for_a_new_address():
    link = {"address": "02:00:c0:00:02:01", "flags": ["UP"]}
    assert list(link_commands(link, HERE.address)) == []
    delete, add = link_commands(link, IPv4Address("192.0.2.8"))
    assert (delete, "local 192.0.2.8" in add) == ("link delete wherry0", True)


@pytest.mark.parametrize(
    ("asked", "answering", "stale"),
    [
        pytest.param("10.96.0.7:53", "10.244.1.2:5353", False, id="a current endpoint"),
        pytest.param("10.96.0.7:53", "10.244.1.3:5353", True, id="a former endpoint"),
        pytest.param("10.96.0.7:53", "10.244.1.2:53", True, id="a former port"),
        pytest.param("10.96.0.8:53", "10.244.1.2:5353", True, id="no endpoint is left"),
        pytest.param("10.96.0.9:53", "192.0.2.2:53", True, id="the Service is gone"),
        pytest.param("192.0.2.1:30053", "192.0.2.1:30053", True, id="from before the NodePort"),
        pytest.param("192.0.2.1:30054", "10.244.1.2:5353", True, id="the NodePort is gone"),
        pytest.param("10.244.1.2:53", "10.244.1.2:53", False, id="straight to a pod"),
        pytest.param("127.0.0.11:53", "127.0.0.11:41000", False, id="Docker's DNS"),
    ],
)
def test_stale_flows(asked, answering, stale):
    udp = {"port": 53, "protocol": "UDP"}
    world = World(
        a_service(ports=[udp | {"nodePort": 30053}]),
        a_slice(an_endpoint("10.244.1.2"), ports=[udp | {"port": 5353}]),
        a_service("empty", "10.96.0.8", ports=[udp]),
    )
    line = (
        "udp      17 29 src=10.244.2.2 dst={} sport=4000 dport={} [UNREPLIED] "
        "src={} dst=10.244.2.2 sport={} dport=4000 mark=0 use=1"
    )
    (flow,) = parse_flows(line.format(*asked.split(":"), *answering.split(":")))
    assert is_stale(flow, world.desired.claims.routes, HERE.address) == stale


async def test_a_part_that_fails_is_run_again():
    errors, recovered = [Failure("nft failed"), KeyError("a bug")], asyncio.Event()

    class Part:
        async def run(self):
            if errors:
                raise errors.pop()
            recovered.set()
            await asyncio.Future()

    running = asyncio.create_task(keep_running("part", Part()))
    await asyncio.wait_for(recovered.wait(), 60)
    assert running.cancel()
