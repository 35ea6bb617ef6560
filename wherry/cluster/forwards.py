"""The host's ports that lead to nodes: the Ingress's two, and those of `up --port`. Pure."""

import re
from typing import NamedTuple

from wherry.failure import Failure

from .settings import Settings

INGRESS_HTTP_PORT, INGRESS_HTTPS_PORT = 10080, 10443  # On every node.
FIRST_PORT = 11000  # In `cloud`'s container, each is heard on the next port from here.


class Forward(NamedTuple):
    host_port: int
    node_port: int
    transport: str = "tcp"

    def __str__(self) -> str:
        return f"{self.host_port}:{self.node_port}/{self.transport}"


def forwards(settings: Settings) -> dict[int, Forward]:
    """By the port that `cloud` listens on."""
    ingress = [
        Forward(settings.http_port, INGRESS_HTTP_PORT),
        Forward(settings.https_port, INGRESS_HTTPS_PORT),
    ]
    wanted = [*(ingress if settings.ingress else ()), *map(parse_forward, settings.ports)]
    return dict(enumerate(wanted, FIRST_PORT))


def parse_forward(text: str) -> Forward:
    parts = re.fullmatch(r"([0-9]{1,5}):([0-9]{1,5})(?:/(tcp|udp))?", text.lower())
    if not parts or not all(0 < int(number) < 65536 for number in parts.groups()[:2]):
        raise Failure(
            f"--port takes HOST:NODEPORT or HOST:NODEPORT/udp, with ports from 1 to 65535, "
            f"not {text!r}"
        )
    return Forward(int(parts[1]), int(parts[2]), parts[3] or "tcp")
