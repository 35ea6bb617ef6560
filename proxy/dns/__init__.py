"""The cluster's DNS. Each node answers its own pods, from its caches."""

from pathlib import Path

from wherry.api.kinds import ENDPOINT_SLICES, SERVICES

from ..context import DNS_PORT, NODE_DNS_ADDRESS, Loop, NodeContext
from .forwarding import Forwarder, name_servers
from .server import Server
from .zone import Zone

RESOLV_CONF = Path("/etc/resolv.conf")


def setup(node: NodeContext) -> Loop:
    services, slices = node.informers.of(SERVICES), node.informers.of(ENDPOINT_SLICES)
    zone = Zone(services, slices, node.settings.host_address)
    forwarder = None
    if not node.settings.offline:
        text = RESOLV_CONF.read_text(errors="replace") if RESOLV_CONF.exists() else ""
        forwarder = Forwarder(name_servers(text))
    address = str(NODE_DNS_ADDRESS), DNS_PORT
    return Server(address, zone, forwarder, [services.synced, slices.synced])
