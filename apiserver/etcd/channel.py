"""gRPC calls to one server. It connects when it has to, and repeats nothing that may have happened.

Why not `grpcio`: it hands each step of a call between its own thread and the event loop, which
costs several times what this does. docs/performance.md has the figures.
"""

import asyncio
import ssl
from collections.abc import AsyncGenerator, Mapping
from functools import cache, partial
from urllib.parse import urlsplit

from . import frames
from .connection import Call, Connection

CONNECT_SECONDS = 4
NO_ANSWER = "no answer in time"


class CallFailed(Exception):
    """In the server's words, if it gave any. What was asked may have been done all the same."""


class Channel:
    def __init__(self, address: str, tls: ssl.SSLContext, metadata: Mapping[str, str]) -> None:
        """`address` is HOST:PORT, and `metadata` goes with every call."""
        self._place, self._tls = urlsplit(f"//{address}"), tls
        self._headers = cache(partial(frames.request_headers, address, metadata=metadata))
        self._connections: list[Connection] = []  # Any but the last only finishes its calls.
        self._connecting = asyncio.Lock()
        self._is_closed = False

    async def call(self, method: str, request: bytes, seconds: float) -> bytes:
        connection = self._ready() or await self._connect(min(seconds, CONNECT_SECONDS))
        call = Call(self._headers(method), frames.message(request), is_unary=True)
        deadline = _Deadline(seconds, connection, call)
        try:
            connection.begin(call)
            await call.news.wait()
        finally:
            deadline.cancel()
            connection.end(call, "cancelled")
        if not call.trouble:
            for reply in frames.take_messages(call.received):
                return reply
        raise CallFailed(call.trouble or "the answer holds no message")

    async def stream(self, method: str, request: bytes) -> AsyncGenerator[bytes]:
        """The replies to one request, for as long as the server goes on."""
        connection = self._ready() or await self._connect(CONNECT_SECONDS)
        call = Call(self._headers(method), frames.message(request), is_unary=False)
        try:
            connection.begin(call)
            while call.trouble is None:
                await call.news.wait()
                call.news.clear()
                for reply in frames.take_messages(call.received):
                    yield reply
        finally:
            connection.end(call, "cancelled")
        if call.trouble:
            raise CallFailed(call.trouble)

    def close(self) -> None:
        """Ends every call, and refuses later ones."""
        self._is_closed = True
        for connection in self._connections:
            connection.close("we closed the connection")

    def _ready(self) -> Connection | None:
        latest = self._connections[-1] if self._connections else None
        return latest if latest and latest.takes_calls else None

    async def _connect(self, seconds: float) -> Connection:
        loop, host, port = asyncio.get_running_loop(), self._place.hostname, self._place.port
        try:
            async with asyncio.timeout(seconds), self._connecting:
                if not (self._ready() or self._is_closed):
                    _, new = await loop.create_connection(
                        Connection, host or "", port or 443, ssl=self._tls
                    )
                    self._connections = [*(x for x in self._connections if x.is_open), new]
        except OSError as error:
            raise CallFailed(f"cannot connect: {str(error) or NO_ANSWER}") from error
        if self._is_closed:
            self.close()  # Also the connection that was being made meanwhile.
        if connection := self._ready():
            return connection
        raise CallFailed("the connection was closed")


class _Deadline:
    """If the timer rings late, we were too busy to read the answer, so it gets more time."""

    def __init__(self, seconds: float, connection: Connection, call: Call) -> None:
        self._loop, self._seconds = asyncio.get_running_loop(), seconds
        self._due = self._loop.time() + seconds
        self._give_up = partial(connection.end, call, NO_ANSWER)
        self._timer = self._loop.call_later(seconds, self._ring)

    def cancel(self) -> None:
        self._timer.cancel()

    def _ring(self) -> None:
        lateness = min(self._loop.time() - self._due, self._seconds)
        self._timer = self._loop.call_later(max(lateness, 0.001), self._give_up)
