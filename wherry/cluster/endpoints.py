"""An address and port of a machine, at which other machines reach it. Pure."""

import re
from ipaddress import IPv4Address
from typing import NamedTuple

from wherry.failure import Failure
from wherry.rules.pod_network import is_port, parse_address

HUB_PORT = 6444  # Unless the user names another. Joined nodes take those that follow.


class Endpoint(NamedTuple):
    address: str
    port: int

    def __str__(self) -> str:
        return f"{self.address}:{self.port}"


def parse_endpoint(what: str, text: str, default_port: int = HUB_PORT) -> Endpoint:
    """`what` is where the user wrote it."""
    parts = re.fullmatch(r"([0-9.]+)(?::([0-9]{1,5}))?", text)
    address = parse_address(parts[1]) if parts else None
    if not parts or address is None or (parts[2] and not is_port(int(parts[2]))):
        raise Failure(
            f"{what} takes an IPv4 ADDRESS or ADDRESS:PORT, such as 192.168.1.20, not {text!r}"
        )
    if not _is_one_machines(address):
        raise Failure(
            f"{what} takes the one address at which the other machines reach that machine, and "
            f"{address} is none. 'ip address' lists a machine's own."
        )
    return Endpoint(str(address), int(parts[2] or default_port))


def _is_one_machines(address: IPv4Address) -> bool:
    special = address.is_unspecified, address.is_loopback, address.is_multicast, address.is_reserved
    return not any(special)
