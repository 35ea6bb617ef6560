"""The tunnel between a joined node and its cluster's hub, as lines for `ip` and `nft`. Pure.

A joined node has an address on the cluster's own network, for which the hub answers. So no other
component need know where it runs. Each end is a container behind its machine's NAT, and is reached
at a published UDP port. That port, with the tunnel's id, tells the nodes of one machine apart.
"""

import struct
from collections.abc import Collection, Iterator

from wherry.rules.pod_network import MTU

from .definition import HUB_HOST, UPLINK_PORT
from .endpoints import Endpoint
from .roster import Member, Terms, node_network

UPLINK = "uplink"  # The node's end. The hub's ends are this and the node's number.
HUB_ETHERNET, NODE_ETHERNET = "02:01:00:00:00:01", "02:01:00:00:00:02"
ANY_ETHERNET = "00:00:00:00:00:00"
TUNNEL_IDS = range(2, 1 << 24)
TUNNEL_ID = "@th,96,24"  # Where it is in a packet: after UDP's header and VXLAN's flags.
# A pod's packet travels in two envelopes of 50 bytes, and has 40 bytes of IP and TCP itself.
POD_SEGMENT_BYTES = MTU - 50 - 40


def node_files(terms: Terms, hub: Endpoint, tunnel_id: int) -> dict[str, bytes]:
    """What `node.sh` carries out as it starts."""
    network = node_network(terms.network)
    clamp = f"tcp flags & syn == syn tcp option maxseg size set {POD_SEGMENT_BYTES}"
    scripts = {
        "nft": _table(
            arriving=("input", _only_from([(hub.address, tunnel_id)])),
            # A pod's packet would arrive with this machine's address.
            passing=("forward", [f"ip daddr {hub.address} udp dport {hub.port} drop"]),
            coming=("prerouting", [f'iifname "wherry0" {clamp}']),
            going=("postrouting", [f'oifname "wherry0" {clamp}']),
        ),
        "ip": [
            _device(UPLINK, NODE_ETHERNET, tunnel_id),
            f"address add {network[terms.host]}/32 dev {UPLINK}",
            f"neighbour add {network[HUB_HOST]} lladdr {HUB_ETHERNET} dev {UPLINK} nud permanent",
            f"route add {network} via {network[HUB_HOST]} dev {UPLINK} onlink",
        ],
        "bridge": [_leading_to(UPLINK, hub)],
    }
    return {f"uplink.{name}": "\n".join([*lines, ""]).encode() for name, lines in scripts.items()}


def hub_rules(network: str, members: Collection[Member]) -> list[str]:
    """Joined nodes reach the cluster's containers through it, and not its machine or beyond."""
    peers = [(each.application.endpoint.address, each.tunnel_id) for each in members]
    inside, joined = node_network(network), f'iifname "{UPLINK}*"'
    outside = [f"{joined} ip daddr != {inside} drop", f"{joined} ip daddr {inside[1]} drop"]
    return _table(arriving=("input", _only_from(peers)), passing=("forward", outside))


def hub_device(member: Member) -> str:
    return f"{UPLINK}{member.terms.host}"


def hub_links(member: Member) -> Iterator[str]:
    device, address = hub_device(member), node_network(member.terms.network)[member.terms.host]
    yield _device(device, HUB_ETHERNET, member.tunnel_id)
    yield f"neighbour add {address} lladdr {NODE_ETHERNET} dev {device} nud permanent"
    yield f"route add {address}/32 dev {device}"


def hub_forwarding(member: Member) -> str:
    return _leading_to(hub_device(member), member.application.endpoint)


def announcement(member: Member, own_ethernet: bytes) -> bytes:
    """An ARP frame that claims its address. Others may still know it as a removed node's."""
    address = node_network(member.terms.network)[member.terms.host].packed
    request = struct.pack("!HHHBBH", 0x0806, 1, 0x0800, 6, 4, 1)  # ARP, of IPv4 on Ethernet.
    return b"\xff" * 6 + own_ethernet + request + own_ethernet + address + bytes(6) + address


def _device(name: str, ethernet: str, tunnel_id: int) -> str:
    return (
        f"link add {name} address {ethernet} mtu {MTU} up "
        f"type vxlan id {tunnel_id} dstport {UPLINK_PORT} nolearning"
    )


def _leading_to(device: str, far: Endpoint) -> str:
    """The device's own port is the one that it listens on. The far one may be any."""
    return f"fdb append {ANY_ETHERNET} dev {device} dst {far.address} port {far.port}"


def _only_from(peers: Collection[tuple[str, int]]) -> list[str]:
    port = f"udp dport {UPLINK_PORT}"
    known = [f"{port} ip saddr {address} {TUNNEL_ID} {number} accept" for address, number in peers]
    return [*known, f"{port} drop"]


def _table(**chains: tuple[str, list[str]]) -> list[str]:
    """In one transaction, in place of the one before. Each chain is a hook and its rules."""
    lines = [f"{verb} table ip {UPLINK}" for verb in ("add", "delete", "add")]
    for name, (hook, rules) in chains.items():
        lines.append(f"add chain ip {UPLINK} {name} {{ type filter hook {hook} priority -10; }}")
        lines += [f"add rule ip {UPLINK} {name} {rule}" for rule in rules]
    return lines
