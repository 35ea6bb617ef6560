"""The nodes of the pod network, as far as one of them needs to know the others. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple

from wherry.api.extensions import SIMULATED_LABEL
from wherry.api.objects import dig, labels_of, name_of
from wherry.api.types import Node
from wherry.rules.pod_network import parse_address, parse_network

from .context import POD_RANGE, Settings

TUNNEL, TUNNEL_PORT = "wherry0", 8472
ZONE_LABEL = "topology.kubernetes.io/zone"


class Member(NamedTuple):
    """All that we read from a Node. Most changes to one, such as heartbeats, leave it equal."""

    name: str
    address: IPv4Address | None
    pod_range: IPv4Network | None
    zone: str


class Peer(NamedTuple):
    address: IPv4Address
    pod_range: IPv4Network


@dataclass(frozen=True)
class Mesh:
    own_range: IPv4Network | None = None  # Until the controller manager has given us one.
    peers: tuple[Peer, ...] = ()


def member(node: Node | None) -> Member | None:
    if node is None or labels_of(node).get(SIMULATED_LABEL) == "true":
        return None
    addresses = (
        parse_address(each.get("address", ""))
        for each in dig(node, "status.addresses", ())
        if each.get("type") == "InternalIP"
    )
    pod_range = parse_network(dig(node, "spec.podCIDR", ""))
    if pod_range and not (pod_range.subnet_of(POD_RANGE) and pod_range.num_addresses >= 4):
        pod_range = None
    zone = labels_of(node).get(ZONE_LABEL, "")
    return Member(name_of(node), next(filter(None, addresses), None), pod_range, zone)


def matters(old: Node | None, new: Node | None, own_name: str) -> bool:
    """Whether the change can alter this node's mesh or zone. No tunnel leads to half a peer."""
    before, after = member(old), member(new)
    return before != after and any(
        each.name == own_name or (each.address and each.pod_range)
        for each in filter(None, (before, after))
    )


def mesh_of(nodes: Iterable[Node], settings: Settings) -> Mesh:
    """Where ranges overlap, ours wins and then the older Node's: a newcomer takes nobody's pods."""
    by_age = sorted(nodes, key=lambda x: (dig(x, "metadata.creationTimestamp", ""), name_of(x)))
    members = list(filter(None, map(member, by_age)))
    own_range = next((each.pod_range for each in members if each.name == settings.name), None)
    taken, peers = [own_range] if own_range else [], []
    for name, address, pod_range, _ in members:
        if name == settings.name or not pod_range or not address or address == settings.address:
            continue
        if address not in POD_RANGE and not any(map(pod_range.overlaps, taken)):
            taken.append(pod_range)
            peers.append(Peer(address, pod_range))
    return Mesh(own_range, tuple(peers))
