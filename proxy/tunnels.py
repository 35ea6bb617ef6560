"""VXLAN between nodes, so that a pod's packets cross any network with their addresses intact.

Three entries lead to a peer: a route to its pod range by way of its gateway, that gateway's
Ethernet address, and the node address behind the Ethernet address. All follow from the Node, so
nothing is learned from packets and nothing is flooded.
"""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address

from wherry.api.kinds import NODES
from wherry.api.objects import Object, decode, dig
from wherry.api.types import Node
from wherry.rules.pod_network import MTU, node_source

from .context import SERVICE_RANGE, NodeContext
from .kernel import RESYNC_SECONDS, Wakeup, run_ip, run_program
from .peers import TUNNEL, TUNNEL_PORT, Mesh, matters, mesh_of


@dataclass(frozen=True)
class Entries:
    """What hangs on the device, each in the words that add and delete it."""

    addresses: frozenset[str] = frozenset()
    routes: frozenset[str] = frozenset()
    neighbours: frozenset[str] = frozenset()
    forwarding: frozenset[str] = frozenset()


def wanted_entries(mesh: Mesh) -> Entries:
    gateways = [(peer, node_source(peer.pod_range)) for peer in mesh.peers]
    routes = {f"{peer.pod_range} via {gateway}" for peer, gateway in gateways}
    return Entries(
        frozenset([f"{node_source(mesh.own_range)}/32"] if mesh.own_range else []),
        # The node's own packets need a route before a rule sees them, and there may be no default.
        frozenset({*routes, str(SERVICE_RANGE)}),
        frozenset(f"{gateway} lladdr {ethernet(peer.address)}" for peer, gateway in gateways),
        frozenset(f"{ethernet(peer.address)} dst {peer.address}" for peer in mesh.peers),
    )


def ip_commands(seen: Entries, wanted: Entries) -> Iterator[str]:
    """What is old goes first: our former address may be a peer's gateway now."""
    device = f"dev {TUNNEL}"
    yield from (f"route delete {x} {device}" for x in seen.routes - wanted.routes)
    yield from (f"neighbour delete {x} {device}" for x in seen.neighbours - wanted.neighbours)
    if former := seen.addresses - wanted.addresses:
        yield from (f"address delete {x} {device}" for x in former)
        seen = Entries()  # With its last address, a device loses its routes and neighbours.
    yield from (f"address replace {x} {device}" for x in wanted.addresses - seen.addresses)
    for each in wanted.neighbours - seen.neighbours:
        yield f"neighbour replace {each} {device} nud permanent"
    for each in wanted.routes - seen.routes:
        yield f"route replace {each} {device}" + (" onlink" if " via " in each else "")


def bridge_commands(seen: Entries, wanted: Entries) -> Iterator[str]:
    yield from (f"fdb delete {x} dev {TUNNEL}" for x in seen.forwarding - wanted.forwarding)
    yield from (f"fdb replace {x} dev {TUNNEL}" for x in wanted.forwarding - seen.forwarding)


def link_commands(link: Object | None, address: IPv4Address) -> Iterator[str]:
    if link is None or link.get("address") != ethernet(address):
        if link:
            yield f"link delete {TUNNEL}"
        yield (
            f"link add {TUNNEL} address {ethernet(address)} mtu {MTU} up "
            f"type vxlan id 1 local {address} dstport {TUNNEL_PORT} nolearning"
        )
    elif "UP" not in link["flags"]:
        yield f"link set {TUNNEL} up"


def ethernet(node: IPv4Address) -> str:
    """02 marks an address as locally administered."""
    return "02:00:" + node.packed.hex(":")


class Tunnels:
    def __init__(self, node: NodeContext) -> None:
        self._settings, self._nodes = node.settings, node.informers.of(NODES)
        self._changed = Wakeup()
        self._nodes.listen(self._node_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if matters(old, new, self._settings.name):
            self._changed.set()

    async def run(self) -> None:
        await self._nodes.synced.wait()
        while True:
            await reconcile(mesh_of(self._nodes.all(), self._settings), self._settings.address)
            await self._changed.wait(RESYNC_SECONDS)


async def reconcile(mesh: Mesh, address: IPv4Address) -> None:
    link = await _link()
    if commands := list(link_commands(link, address)):
        await run_ip(commands)
        link = await _link()
    seen, wanted = await _entries(link), wanted_entries(mesh)
    if commands := list(bridge_commands(seen, wanted)):
        await run_program("bridge", "-batch", "-", script=commands)
    if commands := list(ip_commands(seen, wanted)):
        await run_ip(commands)


async def _link() -> Object | None:
    links = await _show("ip", "address", "show", "type", "vxlan")
    return next((each for each in links if each.get("ifname") == TUNNEL), None)


async def _entries(link: Object | None) -> Entries:
    routes, neighbours, forwarding = await asyncio.gather(
        _show("ip", "-4", "route", "show", "dev", TUNNEL),
        _show("ip", "-4", "neighbour", "show", "dev", TUNNEL, "nud", "permanent"),
        _show("bridge", "fdb", "show", "dev", TUNNEL),
    )
    addresses = [each for each in dig(link, "addr_info", ()) if each["family"] == "inet"]
    return Entries(
        frozenset(f"{each['local']}/{each['prefixlen']}" for each in addresses),
        frozenset(x["dst"] + (f" via {x['gateway']}" if "gateway" in x else "") for x in routes),
        frozenset(f"{each['dst']} lladdr {each['lladdr']}" for each in neighbours),
        frozenset(f"{each['mac']} dst {each['dst']}" for each in forwarding if "dst" in each),
    )


async def _show(program: str, *words: str) -> Sequence[Object]:
    found: Sequence[Object] = decode(await run_program(program, "-json", *words) or "[]")
    return found
