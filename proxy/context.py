"""What the parts of the proxy share: one client, one set of caches, and the node's settings."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Protocol

from wherry.client.asynchronous import Client
from wherry.client.events import Recorder
from wherry.client.informer import Informers

POD_RANGE = IPv4Network("10.244.0.0/16")
SERVICE_RANGE = IPv4Network("10.96.0.0/16")
NODE_DNS_ADDRESS = IPv4Address("169.254.53.53")  # Who answers: on each node's loopback.
DNS_PORT = 53
INGRESS_HTTP_PORT, INGRESS_HTTPS_PORT = 10080, 10443


@dataclass(frozen=True)
class Settings:
    name: str  # The Node's.
    address: IPv4Address  # The node's, on the network between nodes.
    credentials: Path = Path()
    offline: bool = False
    ingress: bool = True
    host_address: IPv4Address | None = None  # Of the machine that runs the cluster.


@dataclass(frozen=True)
class NodeContext:
    """A part asks for its informers in its `setup`, and waits for those alone to be synced.

    NODE_DNS_ADDRESS is on the loopback before any part runs.
    """

    client: Client
    informers: Informers
    events: Recorder
    settings: Settings


class Loop(Protocol):
    async def run(self) -> None:
        """Until cancelled. If it raises, it is called again after a pause."""
