"""What a forwarder is told: the ports that it listens on, and the nodes that each leads to.

It holds only numbers and addresses, and is all that a load balancer's container knows.
"""

from dataclasses import dataclass
from typing import Literal

Transport = Literal["tcp", "udp"]

TABLE_FILE = "/etc/wherry-routes.json"  # In a load balancer's container.
LISTENING = "listening"  # The first line of its log, once every port is open.


@dataclass(frozen=True)
class Route:
    transport: Transport
    port: int
    node_port: int
    nodes: tuple[str, ...] = ()  # Those that take new connections.
    sticky: bool = False  # Each node keeps its own session affinity, so keep to one node.
    sources: tuple[str, ...] | None = None  # The networks that may connect. None is anyone.

    @property
    def name(self) -> str:
        """As Docker writes a port."""
        return f"{self.port}/{self.transport}"


@dataclass(frozen=True)
class Table:
    routes: tuple[Route, ...]
    live: tuple[str, ...] = ()  # A connection to any other node is cut.
