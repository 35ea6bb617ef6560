"""Connections as plain bytes in both directions: what is left of HTTP after an upgrade.

A write waits until the other end has room. So a slow reader slows the writer, across any number of
spliced links, and nothing piles up in between.
"""

import asyncio
import ssl
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

T = TypeVar("T")

PIECE_BYTES = 64 << 10
LINGER_SECONDS = 30  # For the other end to take what we wrote before we closed.
LAST_WORDS_SECONDS = 5


class Link:
    """Every failure is an `OSError`. Use it in a `with` block."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._unread = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def read(self) -> bytes:
        """What has arrived. Empty at the end."""
        unread, self._unread = self._unread, b""
        return unread or await self._reader.read(PIECE_BYTES)

    def unread(self, data: bytes) -> None:
        """Give back what was read beyond the end of a head."""
        self._unread = data + self._unread

    async def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError("the connection is closed")
        self._writer.write(data)
        await self._writer.drain()

    def end_writing(self) -> None:
        """The other end reads the end, and may still answer. TLS cannot say that."""
        if not self._writer.is_closing() and self._writer.can_write_eof():
            with suppress(OSError):
                self._writer.write_eof()

    async def start_tls(self, context: ssl.SSLContext, host_name: str | None = None) -> None:
        await self._writer.start_tls(context, server_hostname=host_name)

    def close(self) -> None:
        writer = self._writer
        if writer.is_closing():
            return
        if writer.can_write_eof() and writer.transport.get_write_buffer_size():
            self.end_writing()  # A plain close would wait for ever for a peer that never reads.
            asyncio.get_running_loop().call_later(LINGER_SECONDS, lambda: writer.transport.abort())
        else:
            writer.close()


@contextmanager
def taken_over(transport: asyncio.Transport) -> Iterator[Link]:
    """Take a connection from its HTTP server, which learns afterwards that it has closed."""
    if transport.is_closing():
        raise ConnectionResetError("the client has left")
    server, reader = transport.get_protocol(), asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    transport.set_protocol(protocol)
    protocol.connection_made(transport)
    writer = asyncio.StreamWriter(transport, protocol, reader, asyncio.get_running_loop())
    try:
        with Link(reader, writer) as link:
            yield link
    finally:
        server.connection_lost(None)


async def splice(one: Link, other: Link) -> None:
    """Copy both ways until either has ended."""
    await first_of(_copy(one, other), _copy(other, one))


async def _copy(source: Link, sink: Link) -> None:
    with suppress(OSError):
        while piece := await source.read():
            try:
                await sink.write(piece)
            except OSError:  # What the sink said before it left may still be on its way back.
                return await asyncio.sleep(LAST_WORDS_SECONDS)
    return None


async def first_of(*jobs: Coroutine[Any, Any, T]) -> T:
    """The result or the error of the job that ends first. The others have ended by then too."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()
