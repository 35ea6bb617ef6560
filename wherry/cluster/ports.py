"""Ports of the host: on its loopback address, unless the user has named another."""

import errno
import random
import socket
from collections.abc import Collection
from dataclasses import replace

from wherry.failure import Failure

from .endpoints import Endpoint
from .forwards import parse_forward
from .settings import Settings

LOOPBACK = "127.0.0.1"
# Below those that the kernel gives to outgoing connections, so ours stay free across a restart.
QUIET_PORTS = range(20000, 30000)

Port = tuple[int, str]  # Its number, and "tcp" or "udp".


def free_ports(count: int) -> list[int]:
    candidates = random.SystemRandom().sample(QUIET_PORTS, 20 * count)
    return [port for port in candidates if not _refusal(port)][:count]


def with_local_ports(settings: Settings) -> Settings:
    """Those that only the components of a cluster without Docker use."""
    servers = len(settings.replicas("apiserver")) if settings.ha else 0
    ports = free_ports(servers + 3 * len(settings.replicas("etcd")) + 1)
    ports = [port for port in ports if port != settings.api_port][: len(ports) - 1]
    settings = replace(settings, server_ports=ports[:servers])
    if settings.ha and settings.etcd_ports:  # The members know each other by theirs.
        return settings
    return replace(settings, etcd_ports=ports[servers:])


def check_api_port(port: int) -> None:
    if not 0 < port < 65536:
        raise Failure(f"{port} is not a port. Give --api-port a number from 1 to 65535.")
    if error := _refusal(port):
        why = "is in use" if error.errno == errno.EADDRINUSE else f"is refused ({error.strerror})"
        raise Failure(
            f"port {port} on 127.0.0.1 {why}, perhaps by another cluster. "
            "Free it, or choose another with 'wherry up --api-port'."
        )


def check_endpoint(flag: str, endpoint: Endpoint, transports: Collection[str] = ("udp",)) -> None:
    for transport in transports:
        error = _refusal(endpoint.port, transport, endpoint.address)
        if error and error.errno == errno.EADDRNOTAVAIL:
            raise Failure(
                f"{flag} takes an address of this machine, and {endpoint.address} is none. "
                "'ip address' lists them."
            )
        if error and error.errno == errno.EADDRINUSE:
            raise Failure(
                f"{transport.upper()} port {endpoint.port} on {endpoint.address} is in use. "
                f"Choose another with {flag} {endpoint.address}:PORT."
            )


def with_free_ports(settings: Settings, fixed: Collection[int], held: Collection[Port]) -> Settings:
    """A port of the Ingress that is taken moves to the next free one, unless it is `fixed`.

    Those in `held` are in use by this cluster's own forwarder, and so are free for it.
    """
    ours = {(settings.api_port, "tcp")}

    def claim(number: int, transport: str, flag: str, may_move: bool = False) -> int:
        for port in ((each, transport) for each in range(number, 65536)):
            if port not in ours and (port in held or not is_in_use(*port)):
                ours.add(port)
                return port[0]
            if not may_move:
                break
        why = "is asked for twice" if (number, transport) in ours else "is in use"
        raise Failure(f"port {number} on 127.0.0.1 {why}. Choose another with 'wherry up {flag}'.")

    for each in map(parse_forward, settings.ports):
        claim(each.host_port, each.transport, "--port")
    if not settings.ingress:
        return settings
    wanted = {"--http-port": settings.http_port, "--https-port": settings.https_port}
    for flag in sorted(wanted, key=lambda flag: wanted[flag] not in fixed):
        wanted[flag] = claim(wanted[flag], "tcp", flag, may_move=wanted[flag] not in fixed)
    return replace(settings, http_port=wanted["--http-port"], https_port=wanted["--https-port"])


def is_in_use(port: int, transport: str, address: str = LOOPBACK) -> bool:
    """One that only root may open is not: Docker is root."""
    error = _refusal(port, transport, address)
    return error is not None and error.errno == errno.EADDRINUSE


def _refusal(port: int, transport: str = "tcp", address: str = LOOPBACK) -> OSError | None:
    try:
        if transport == "tcp":
            socket.create_server((address, port)).close()
        else:
            with socket.socket(type=socket.SOCK_DGRAM) as probe:
                probe.bind((address, port))
    except OSError as error:
        return error
    return None
