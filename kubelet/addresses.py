"""Choosing a pod's address from its node's range. Pure."""

from collections.abc import Collection
from ipaddress import IPv4Address, IPv4Network

from .runtime import RuntimeFailure


def gateway(pod_range: str) -> str:
    """The node's own address in the range."""
    return str(IPv4Network(pod_range)[1])


def next_address(pod_range: str, taken: Collection[str], last: str = "") -> str:
    """The first free one after `last`, so that packets for a dead pod do not reach a new one."""
    network = IPv4Network(pod_range)
    count = network.num_addresses - 3  # Not the first, the gateway's or the last.
    inside = bool(last) and IPv4Address(last) in network
    offset = int(IPv4Address(last)) - int(network[1]) if inside else 0
    for step in range(count):
        if (address := str(network[2 + (offset + step) % count])) not in taken:
            return address
    raise RuntimeFailure(f"no IP addresses available in range {pod_range}")
