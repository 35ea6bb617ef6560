"""The pod network's terms: how the kubelet wires a pod, and which addresses and ports can exist."""

import hashlib
from ipaddress import IPv4Address, IPv4Network

CLUSTER_DNS_ADDRESS = IPv4Address("10.96.0.10")  # What pods ask.
LINK_PREFIX = "pod"
MTU = 1450  # Leaves room for the VXLAN header between nodes.
PROTOCOLS = ("TCP", "UDP", "SCTP")
LAST_PORT = 65535


def link_name(uid: str) -> str:
    """The node's end of a pod's veth pair. An interface's name has at most 15 characters."""
    return LINK_PREFIX + hashlib.sha256(uid.encode()).hexdigest()[:12]


def node_source(pod_range: IPv4Network) -> IPv4Address:
    """What pods see as the sender of the node's own packets. It is also their gateway."""
    return pod_range[1]


def ingress_source(pod_range: IPv4Network) -> IPv4Address:
    """What pods see as the sender when the node's built-in Ingress connects. No pod gets it."""
    return pod_range[0]


def is_port(value: object) -> bool:
    return type(value) is int and 0 < value <= LAST_PORT


def parse_address(text: str) -> IPv4Address | None:
    try:
        return IPv4Address(text)
    except ValueError:
        return None


def parse_network(text: str) -> IPv4Network | None:
    try:
        return IPv4Network(text.strip(), strict=False)
    except ValueError:
        return None
