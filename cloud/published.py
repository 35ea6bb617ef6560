"""The ports that `cloud`'s own container publishes: the Ingress's, and those of `up --port`.

A container of their own would slow every start. It is safe beside the Docker socket because the
forwarder parses nothing, and connects only to fixed ports of addresses in the nodes' range.
"""

import argparse
import re
from collections.abc import Sequence
from dataclasses import replace

from .forwarder import Forwarder
from .live_nodes import LiveNodes
from .routes import Route, Table


def forward_to(nodes: LiveNodes, routes: Sequence[Route]) -> Forwarder:
    def table() -> Table:
        live = tuple(sorted(nodes.addresses.values()))
        return Table(tuple(replace(route, nodes=live) for route in routes), live)

    forwarder = Forwarder(table())
    nodes.listen(lambda: forwarder.update(table()))
    return forwarder


def route(text: str) -> Route:
    if not (parts := re.fullmatch(r"([0-9]+):([0-9]+)/(tcp|udp)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not PORT:NODEPORT/tcp or /udp")
    return Route("tcp" if parts[3] == "tcp" else "udp", int(parts[1]), int(parts[2]))
