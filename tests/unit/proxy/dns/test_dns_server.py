"""The DNS server on loopback, with a stand-in for the node's own name server."""

import asyncio
import random
import socket
from contextlib import asynccontextmanager
from ipaddress import IPv4Address

import pytest
from dns import asyncquery, flags, message, rcode, rrset
from support.services import a_service, a_slice, an_endpoint, cache_of, soon

from wherry.cluster.ports import free_ports
from wherry.proxy.dns.forwarding import Forwarder, name_servers
from wherry.proxy.dns.replies import reply_to
from wherry.proxy.dns.server import Server
from wherry.proxy.dns.zone import Zone

LOCAL, SVC = "127.0.0.1", "ns.svc.cluster.local."


def alias(name, target):
    return a_service(name, type="ExternalName", externalName=target, clusterIP=None)


ZONE = Zone(
    cache_of(
        a_service("web"),
        *(a_service(name, clusterIP="None") for name in ("db", "empty", "big")),
        alias("alias", f"web.{SVC}"),
        alias("dangling", f"absent.{SVC}"),
        alias("away", "far.test"),
        alias("loop", f"loop.{SVC}"),
        alias("long", "x" * 70 + ".test"),
    ),
    cache_of(
        a_slice("web", "10.244.0.9"),
        a_slice("db", an_endpoint("10.244.0.1", "db-0"), "10.244.0.2"),
        a_slice("db", an_endpoint("10.244.0.3", "db-2", ready=False), name="db-unready"),
        a_slice("db", "fd00::1", name="db-six", family="IPv6", port=None),
        a_slice("empty"),
        a_slice("big", *(f"10.244.1.{n}" for n in range(200))),
    ),
    IPv4Address("172.20.0.1"),
)


async def ask(name, type_, outside=None, **options):
    packet = message.make_query(name, type_, **options).to_wire()
    return message.from_wire(await reply_to(packet, False, ZONE, outside))


def outcome(reply):
    found = {str(each) for records in reply.answer for each in records}
    return found if reply.rcode() == rcode.NOERROR else rcode.to_text(reply.rcode())


@pytest.mark.parametrize(
    ("name", "type_", "expected"),
    [
        (f"web.{SVC}", "A", {"10.96.0.20"}),
        (f"WeB.{SVC.upper()}", "A", {"10.96.0.20"}),
        (f"web.{SVC}", "AAAA", set()),
        (f"absent.{SVC}", "A", "NXDOMAIN"),
        (f"web.ns.{SVC}", "A", "NXDOMAIN"),
        (f"far.test.{SVC}", "A", "NXDOMAIN"),
        (SVC, "A", set()),
        ("other.svc.cluster.local", "A", "NXDOMAIN"),
        (f"_http._tcp.web.{SVC}", "SRV", {f"0 100 80 web.{SVC}"}),
        (f"_http._udp.web.{SVC}", "SRV", "NXDOMAIN"),
        (f"_tcp.web.{SVC}", "SRV", set()),
        (f"db.{SVC}", "A", {"10.244.0.1", "10.244.0.2"}),
        (f"db.{SVC}", "AAAA", {"fd00::1"}),
        (f"db-0.db.{SVC}", "A", {"10.244.0.1"}),
        (f"10-244-0-2.db.{SVC}", "A", {"10.244.0.2"}),
        (f"db-2.db.{SVC}", "A", "NXDOMAIN"),
        (f"empty.{SVC}", "A", "NXDOMAIN"),
        (
            f"_http._tcp.db.{SVC}",
            "SRV",
            {f"0 50 8080 db-0.db.{SVC}", f"0 50 8080 10-244-0-2.db.{SVC}"},
        ),
        ("20.0.96.10.in-addr.arpa", "PTR", {f"web.{SVC}"}),
        ("1.0.244.10.in-addr.arpa", "PTR", {f"db-0.db.{SVC}"}),
        ("1." + "0." * 29 + "d.f.ip6.arpa", "PTR", {f"fd00--1.db.{SVC}"}),
        ("9.0.244.10.in-addr.arpa", "PTR", "NXDOMAIN"),
        ("10-244-7-7.ns.pod.cluster.local", "A", {"10.244.7.7"}),
        ("10-244-7-777.ns.pod.cluster.local", "A", "NXDOMAIN"),
        (f"alias.{SVC}", "CNAME", {f"web.{SVC}"}),
        (f"alias.{SVC}", "A", {f"web.{SVC}", "10.96.0.20"}),
        (f"dangling.{SVC}", "A", "NXDOMAIN"),
        (f"loop.{SVC}", "A", "SERVFAIL"),
        (f"long.{SVC}", "A", "SERVFAIL"),
        ("dns-version.cluster.local", "TXT", {'"1.1.0"'}),
        ("host.wherry.internal", "A", {"172.20.0.1"}),
        ("cluster.local", "AXFR", "REFUSED"),
    ],
)
async def test_the_clusters_names_are_answered_here(name, type_, expected):
    reply = await ask(name, type_, Forwarder([]))
    assert outcome(reply) == expected
    assert str(reply.question[0].name).rstrip(".") == name.rstrip(".")
    if expected in (set(), "NXDOMAIN"):
        assert [each.rdtype.name for each in reply.authority] == ["SOA"]


async def test_offline_an_outside_name_does_not_exist():
    reply = await ask("far.test", "A", use_edns=0)
    assert (outcome(reply), reply.options[0].text) == ("NXDOMAIN", "the cluster is offline")
    assert outcome(await ask(f"away.{SVC}", "A")) == {"far.test."}
    assert outcome(await ask(f"web.{SVC}", "A", use_edns=1)) == "BADVERS"


async def test_damaged_packets_get_an_error_or_nothing():
    dice, good = random.Random(1), message.make_query(f"_http._tcp.db.{SVC}", "SRV", 0).to_wire()
    for _ in range(500):
        packet = bytearray(good[: dice.choice([len(good), dice.randrange(1, len(good))])])
        for _ in range(dice.randrange(4)):
            packet[dice.randrange(len(packet))] = dice.randrange(256)
        reply = await reply_to(bytes(packet), False, ZONE, None)
        if len(packet) < 12 or packet[2] & 0x80:
            assert reply is None
        else:
            assert reply[:2] == packet[:2]


@asynccontextmanager
async def serving(zone=ZONE, outside=None, synced=()):
    (port,) = free_ports(1)
    task = asyncio.create_task(Server((LOCAL, port), zone, outside, synced).run())
    try:
        (await soon(lambda: asyncio.open_connection(LOCAL, port)))[1].close()
        yield port
    finally:
        task.cancel()
        await asyncio.wait([task])


async def test_a_long_answer_is_cut_on_udp_and_whole_on_tcp():
    async with serving() as port:
        counts = []
        for edns in None, 0:
            query = message.make_query(f"big.{SVC}", "A", use_edns=edns)
            reply = await asyncquery.udp(query, LOCAL, 60, port)
            assert reply.flags & flags.TC
            counts.append(len(outcome(reply)))
        assert 0 < counts[0] < counts[1] < 200
        assert len(outcome(await asyncquery.tcp(query, LOCAL, 60, port))) == 200


async def test_a_query_waits_until_the_caches_are_full():
    services, synced = cache_of(), asyncio.Event()
    async with serving(Zone(services, cache_of(), None), synced=[synced]) as port:
        query = message.make_query(f"web.{SVC}", "A")
        asking = asyncio.create_task(asyncquery.udp(query, LOCAL, 60, port))
        assert not (await asyncio.wait([asking], timeout=0.1))[0]
        services.put(a_service("web"))
        synced.set()
        assert outcome(await asking) == {"10.96.0.20"}


async def test_other_names_go_to_the_first_server_that_answers():
    def answer(packet):
        reply = message.make_response(message.from_wire(packet))
        reply.answer.append(rrset.from_text("far.test.", 60, "IN", "A", "192.0.2.1"))
        return reply.to_wire()

    class Upstream(asyncio.DatagramProtocol):
        def datagram_received(self, data, peer):
            udp.sendto(b"junk", peer)
            udp.sendto(answer(data), peer)

    async def connected(reader, writer):
        reply = answer(await reader.readexactly(int.from_bytes(await reader.readexactly(2))))
        writer.write(len(reply).to_bytes(2) + reply)
        writer.close()

    closed, theirs = ((LOCAL, port) for port in free_ports(2))
    udp, _ = await asyncio.get_running_loop().create_datagram_endpoint(Upstream, theirs)
    async with (
        await asyncio.start_server(connected, *theirs),
        serving(outside=Forwarder([closed, theirs], seconds=30)) as port,
    ):
        for send in asyncquery.udp, asyncquery.tcp:
            for name, aliases in ("far.test", set()), (f"away.{SVC}", {"far.test."}):
                reply = await send(message.make_query(name, "A"), LOCAL, 60, port)
                assert outcome(reply) == {"192.0.2.1", *aliases}
    udp.close()


async def test_a_silent_server_means_failure():
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind((LOCAL, 0))
        outside = Forwarder([silent.getsockname()], seconds=0.01)
        assert outcome(await ask("far.test", "A", outside)) == "SERVFAIL"


def test_we_are_not_our_own_name_server():
    text = "# note\nnameserver 10.96.0.10\nnameserver 192.0.2.53\nnameserver\nsearch a.test\n"
    assert name_servers(text) == [("192.0.2.53", 53)]
