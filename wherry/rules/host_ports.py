"""The ports that a pod opens on its node's own addresses. No two pods may open the same."""

from typing import NamedTuple

from wherry.api.types import PodSpec

from .pods import is_sidecar

ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    address: str
    port: int
    protocol: str

    def clashes_with(self, other: "HostPort") -> bool:
        return (self.port, self.protocol) == (other.port, other.protocol) and (
            self.address == other.address or ANY_ADDRESS in (self.address, other.address)
        )

    def __str__(self) -> str:
        address = "" if self.address == ANY_ADDRESS else f"{self.address}:"
        return f"{address}{self.port}/{self.protocol}"


def host_ports(spec: PodSpec) -> list[HostPort]:
    """Of the containers that keep running. A plain init container's are not reserved."""
    return [
        HostPort(port.get("hostIP") or ANY_ADDRESS, port["hostPort"], port.get("protocol", "TCP"))
        for container in (*filter(is_sidecar, spec.get("initContainers", ())), *spec["containers"])
        for port in container.get("ports", ())
        if port.get("hostPort")
    ]
