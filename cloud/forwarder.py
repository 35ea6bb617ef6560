"""Passes connections and datagrams on to nodes. It reads none of what it carries.

The table may be late to know that a node is dead, so no client depends on one node's answer:
if it refuses or is silent, the next is asked too.
"""

import asyncio
import itertools
import socket
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
from functools import partial
from ipaddress import IPv4Address, IPv4Network

from wherry.client.listening import serving

from .datagrams import DatagramPort
from .routes import Route, Table

HEAD_START_SECONDS = 0.1  # Before the next node is asked as well.
CONNECT_SECONDS = 10
PIECE_BYTES = 64 << 10

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Forwarder:
    def __init__(self, table: Table, address: str = "0.0.0.0") -> None:
        self.listening = asyncio.Event()
        self._address = address
        self._routes = {route.name: route for route in table.routes}
        self._turns = {name: itertools.count() for name in self._routes}
        self._connections: defaultdict[str, set[asyncio.StreamWriter]] = defaultdict(set)
        self._datagram_ports: dict[str, DatagramPort] = {}

    def update(self, table: Table) -> None:
        """The ports stay those of the first table. A dead node hangs up on nobody, so we do."""
        self._routes |= {route.name: route for route in table.routes}
        for node in self._connections.keys() - set(table.live):
            for writer in self._connections.pop(node):
                writer.transport.abort()
        for name, port in self._datagram_ports.items():
            port.keep_only(self._routes[name].nodes, self._routes[name].node_port)

    async def run(self) -> None:
        async with AsyncExitStack() as cleanup:
            for name, route in list(self._routes.items()):
                if route.transport == "tcp":
                    serve = partial(self._serve, name)
                    await cleanup.enter_async_context(serving(serve, self._address, route.port))
                else:
                    port = DatagramPort((self._address, route.port), partial(self._targets, name))
                    self._datagram_ports[name] = cleanup.enter_context(closing(port))
            self.listening.set()
            await asyncio.Future()

    def _targets(self, name: str, client: str) -> list[tuple[str, int]]:
        route = self._routes[name]
        return [(node, route.node_port) for node in order(route, client, next(self._turns[name]))]

    async def _serve(
        self, name: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with closing(writer):
            client = writer.get_extra_info("peername")  # None if it has hung up already.
            if not client or not (found := await connect_any(self._targets(name, client[0]))):
                return
            node, connected = found
            far_reader, far_writer = await asyncio.open_connection(sock=connected)
            connections = self._connections[node]
            connections |= {writer, far_writer}
            try:
                await _relay((reader, writer), (far_reader, far_writer))
            finally:
                connections -= {writer, far_writer}
                far_writer.close()


def order(route: Route, client: str, turn: int) -> Sequence[str]:
    """The nodes to try for this client, each of them first in its turn."""
    address = IPv4Address(client)
    if route.sources is not None and not any(address in IPv4Network(n) for n in route.sources):
        return ()
    first = (int(address) if route.sticky else turn) % (len(route.nodes) or 1)
    return route.nodes[first:] + route.nodes[:first]


async def connect_any(targets: Sequence[tuple[str, int]]) -> tuple[str, socket.socket] | None:
    """The node that answers first, and the connection to it."""
    loop, untried = asyncio.get_running_loop(), list(targets)
    attempts: dict[asyncio.Task[None], tuple[str, socket.socket]] = {}
    try:
        while untried or attempts:
            if untried:
                target, connection = untried.pop(0), socket.socket()
                connection.setblocking(False)
                attempt = loop.create_task(loop.sock_connect(connection, target))
                attempts[attempt] = target[0], connection
            patience = HEAD_START_SECONDS if untried else CONNECT_SECONDS
            done, _ = await asyncio.wait(attempts, timeout=patience, return_when="FIRST_COMPLETED")
            if patience == CONNECT_SECONDS and not done:
                break
            for attempt in done:
                if not attempt.exception():
                    return attempts.pop(attempt)
                attempts.pop(attempt)[1].close()
        return None
    finally:
        for attempt in attempts:
            attempt.cancel()
        await asyncio.gather(*attempts, return_exceptions=True)
        for _, connection in attempts.values():
            connection.close()


async def _relay(near: Stream, far: Stream) -> None:
    """Until both sides have finished. One may finish sending, and still listen."""

    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while piece := await reader.read(PIECE_BYTES):
                writer.write(piece)
                await writer.drain()
            writer.write_eof()
        except (OSError, RuntimeError):  # The second is uvloop's, for writing to what is closed.
            for _, each in near, far:
                each.close()

    await asyncio.gather(pump(near[0], far[1]), pump(far[0], near[1]))
