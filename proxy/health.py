"""A Service's `healthCheckNodePort`: tells a load balancer whether this node has an endpoint."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from ipaddress import IPv4Address
from typing import NamedTuple

from wherry.api.objects import Key, encode, key_of
from wherry.api.types import EndpointSlice, Service
from wherry.client.events import Recorder
from wherry.rules.pod_network import is_port

from .routes import Here, endpoints

REQUEST_SECONDS = 10


class HealthCheck(NamedTuple):
    service: Service
    port: int
    local_endpoints: int


def health_check(
    service: Service, slices: Sequence[EndpointSlice], here: Here
) -> HealthCheck | None:
    """A terminating endpoint does not count, so the balancer turns away while it still answers."""
    if not is_port(port := service["spec"].get("healthCheckNodePort", 0)):
        return None
    addresses = {
        each.backend.address
        for service_port in service["spec"].get("ports") or ()
        for each in endpoints(slices, service_port, here)
        if each.local and each.ready
    }
    return HealthCheck(service, port, len(addresses))


def response(check: HealthCheck) -> bytes:
    body = encode(
        {
            "service": key_of(check.service)._asdict(),
            "localEndpoints": check.local_endpoints,
            "serviceProxyHealthy": True,
        }
    )
    head = [
        f"HTTP/1.1 {'200 OK' if check.local_endpoints else '503 Service Unavailable'}",
        "Content-Type: application/json",
        f"Content-Length: {len(body)}",
        f"X-Load-Balancing-Endpoint-Weight: {check.local_endpoints}",
        "Connection: close",
    ]
    return "\r\n".join([*head, "", ""]).encode() + body


class HealthServers:
    def __init__(self, address: IPv4Address, events: Recorder) -> None:
        self._address, self._events = address, events
        self._checks: dict[int, HealthCheck] = {}
        self._servers: dict[int, asyncio.Server] = {}

    async def serve(self, checks: Mapping[Key, HealthCheck]) -> None:
        """These and no others. A port that is taken is tried again at the next call."""
        self._checks = {each.port: each for each in checks.values()}
        for port in self._servers.keys() - self._checks.keys():
            self._servers.pop(port).close()
        for port in self._checks.keys() - self._servers.keys():
            try:
                answer = partial(self._answer, port)
                self._servers[port] = await asyncio.start_server(answer, str(self._address), port)
            except OSError as error:
                message = f"cannot answer health checks on port {port}: {error.strerror}"
                service = self._checks[port].service
                self._events.warning(service, "FailedToStartServiceHealthcheck", message)

    async def _answer(
        self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Every request gets the same answer, so none is parsed."""
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with asyncio.timeout(REQUEST_SECONDS):
                await reader.readuntil(b"\r\n\r\n")
            if check := self._checks.get(port):
                writer.write(response(check))
