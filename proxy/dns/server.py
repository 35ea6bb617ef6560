"""Listens for queries, on UDP and TCP.

The ports open at once, but nothing is read until the caches are full. So a query that comes while
the proxy restarts waits in the kernel, and is never told that a Service does not exist.
"""

import asyncio
import logging
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any, cast

from .forwarding import Address, Forwarder, framed, read_framed
from .zone import Zone

log = logging.getLogger(__name__)

IDLE_SECONDS = 10
MOST_CONNECTIONS = 1024


class Server:
    def __init__(
        self,
        address: Address,
        zone: Zone,
        outside: Forwarder | None,
        synced: Sequence[asyncio.Event],
    ) -> None:
        self._address, self._zone, self._outside, self._synced = address, zone, outside, synced
        self._connections = asyncio.Semaphore(MOST_CONNECTIONS)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        with (
            socket.create_server(self._address) as tcp,
            socket.socket(type=socket.SOCK_DGRAM) as udp,
        ):
            udp.bind(self._address)
            for cache in self._synced:
                await cache.wait()
            async with asyncio.TaskGroup() as tasks:

                def received(packet: bytes, answer: Callable[[bytes], None]) -> None:
                    tasks.create_task(self._serve_datagram(packet, answer))

                def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
                    if self._connections.locked():
                        writer.close()
                    else:
                        tasks.create_task(self._serve_connection(reader, writer))

                port, _ = await loop.create_datagram_endpoint(lambda: _Port(received), sock=udp)
                with closing(port), closing(await asyncio.start_server(connected, sock=tcp)):
                    await loop.create_future()

    async def _serve_datagram(self, packet: bytes, answer: Callable[[bytes], None]) -> None:
        if reply := await self._reply_to(packet, tcp=False):
            answer(reply)

    async def _serve_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with closing(writer), suppress(OSError, EOFError):
            async with self._connections:
                while not writer.is_closing():
                    async with asyncio.timeout(IDLE_SECONDS):
                        if not (reply := await self._reply_to(await read_framed(reader), tcp=True)):
                            return
                        if not writer.is_closing():
                            writer.write(framed(reply))
                            await writer.drain()

    async def _reply_to(self, packet: bytes, tcp: bool) -> bytes | None:
        from .replies import reply_to  # A node whose pods ask nothing never loads dnspython.

        try:
            return await reply_to(packet, tcp, self._zone, self._outside)
        except Exception:  # One query must not end the server.
            log.exception("cannot answer a query")
            return None


class _Port(asyncio.DatagramProtocol):
    def __init__(self, received: Callable[[bytes, Callable[[bytes], None]], None]) -> None:
        self._received = received

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: tuple[str | Any, int]) -> None:
        self._received(data, lambda reply: self._transport.sendto(reply, addr))
