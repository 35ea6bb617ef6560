"""WebSockets and other upgrades: once the pod agrees, bytes pass both ways unread.

Until it agrees, nothing that the client sends after its request reaches the pod: that could be a
second request, for a path that no Ingress offers.
"""

import asyncio
import re
from contextlib import closing, suppress
from typing import Any, cast

from aiohttp import web

from .backends import Target
from .exchange import NO_ANSWER, NOT_HTTP, REPEATABLE, Failed, Outgoing, not_connected

PIECE_BYTES = 64 * 1024
_STATUS = re.compile(rb"HTTP/1\.[01] ([0-9]{3})")
_PERSISTENCE = re.compile(rb"\r\n(?:connection|keep-alive):[^\r]*", re.I)


async def tunnel(outgoing: Outgoing, to: Target, seconds: float) -> web.StreamResponse:
    request = outgoing.request
    try:
        async with asyncio.timeout(seconds):
            from_pod, to_pod = await asyncio.open_connection(*to)
    except OSError as error:
        raise not_connected(error) from error
    with closing(to_pod):
        to_pod.write(_head(outgoing))
        status, head = await _read_head(from_pod, request.method in REPEATABLE)
        if status != 101:  # The reply passes as it is framed, and the client ends the connection.
            head = _PERSISTENCE.sub(b"", head[:-4]) + b"\r\nConnection: close\r\n\r\n"
        from_client = _take_over(request)
        async with asyncio.TaskGroup() as tasks:
            sending = tasks.create_task(_send(from_client, to_pod if status == 101 else None))
            with suppress(OSError):
                piece = head
                while piece:
                    await request.writer.write(piece)
                    piece = await from_pod.read(PIECE_BYTES)
            sending.cancel()
    request.protocol.force_close()
    return web.Response()  # It is never sent.


def _head(outgoing: Outgoing) -> bytes:
    lines = [f"{outgoing.request.method} {outgoing.path} HTTP/1.1"]
    lines += (f"{name}: {value}" for name, value in outgoing.headers)
    return "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")


async def _read_head(from_pod: asyncio.StreamReader, may_retry: bool) -> tuple[int, bytes]:
    while True:
        try:
            head = await from_pod.readuntil(b"\r\n\r\n")
        except (OSError, EOFError, asyncio.LimitOverrunError) as error:
            raise Failed(NO_ANSWER, may_retry) from error
        if not (line := _STATUS.match(head)):
            raise Failed(NOT_HTTP, may_retry=False)
        if (status := int(line[1])) == 101 or status >= 200:
            return status, head


async def _send(from_client: asyncio.StreamReader, to_pod: asyncio.StreamWriter | None) -> None:
    with suppress(OSError):
        while piece := await from_client.read(PIECE_BYTES):
            if to_pod and not to_pod.is_closing():
                to_pod.write(piece)
                await to_pod.drain()


def _take_over(request: web.Request) -> asyncio.StreamReader:
    """As aiohttp's own WebSockets do. The reader pauses a client that is faster than the pod."""
    reader = asyncio.StreamReader(limit=PIECE_BYTES)
    if request.transport:
        reader.set_transport(request.transport)
    request.protocol.set_parser(cast(Any, _Parser(reader)))
    return reader


class _Parser:
    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self._reader.feed_data(data)
        return False, b""

    def feed_eof(self) -> None:
        self._reader.feed_eof()
