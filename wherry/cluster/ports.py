"""Ports on the host's loopback address."""

import errno
import random
import socket

from wherry.failure import Failure

# Below those that the kernel gives to outgoing connections, so ours stay free across a restart.
QUIET_PORTS = range(20000, 30000)


def free_ports(count: int) -> list[int]:
    candidates = random.SystemRandom().sample(QUIET_PORTS, 20 * count)
    return [port for port in candidates if not _refusal(port)][:count]


def check_api_port(port: int) -> None:
    if not 0 < port < 65536:
        raise Failure(f"{port} is not a port. Give --api-port a number from 1 to 65535.")
    if error := _refusal(port):
        why = "is in use" if error.errno == errno.EADDRINUSE else f"is refused ({error.strerror})"
        raise Failure(
            f"port {port} on 127.0.0.1 {why}, perhaps by another cluster. "
            "Free it, or choose another with 'wherry up --api-port'."
        )


def _refusal(port: int) -> OSError | None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        return error
    return None
