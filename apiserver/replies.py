"""Replies, as small ASGI applications: a whole one, and one that streams."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from starlette.types import Message, Receive, Scope, Send

from wherry.api.errors import ApiError
from wherry.api.extensions import REVISION_HEADER
from wherry.api.objects import Json, encode

from .call import Call
from .schema.bodies import JSON

log = logging.getLogger(__name__)

Headers = Sequence[tuple[bytes, bytes]]
MOST_WARNING_CHARACTERS, MOST_WARNINGS = 2048, 50  # Clients refuse replies with huge heads.


@dataclass(slots=True)
class Reply:
    body: bytes
    code: int = 200
    content_type: str = JSON
    headers: Headers = ()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        length = (b"content-length", b"%d" % len(self.body))
        cycle = scope["connection"].cycle
        cork = cycle.transport = _Cork(cycle.transport)
        try:
            await _begin(scope, send, self.code, self.content_type, [length, *self.headers])
            await send({"type": "http.response.body", "body": self.body})
        finally:
            cycle.transport = cork.uncork()


class _Cork:
    """uvicorn writes head and body apart, and each write costs a TLS record and a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._held: list[bytes] = []
        self.write, self.is_closing = self._held.append, transport.is_closing

    def uncork(self) -> asyncio.Transport:
        if self._held and not self._transport.is_closing():
            self._transport.write(b"".join(self._held))
            self._held.clear()
        return self._transport

    def close(self) -> None:
        self.uncork().close()


def error_reply(error: ApiError) -> Reply:
    wait = error.details.get("retryAfterSeconds")
    headers = [(b"retry-after", b"%d" % wait)] if wait else []
    return Reply(encode(error.status()), error.code, headers=headers)


def success(**details: str) -> Json:
    status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"}
    return {**status, "details": {key: value for key, value in details.items() if value}}


@dataclass(frozen=True)
class Streamed:
    """Sends the pieces until they end or the client leaves, and always closes the generator."""

    pieces: AsyncGenerator[bytes]
    content_type: str = JSON
    patience_seconds: float | None = None  # A client that reads nothing for so long is cut off.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await _begin(scope, send, 200, self.content_type, [])
        async with asyncio.TaskGroup() as tasks:
            sending = tasks.create_task(self._send_all(scope, send))
            while (await receive())["type"] != "http.disconnect":  # Also comes after our last.
                pass
            sending.cancel()

    async def _send_all(self, scope: Scope, send: Send) -> None:
        flow = scope["connection"].flow

        def patiently(message: Message) -> Awaitable[None]:
            """Only a full buffer makes a send wait, so only then is a timer worth its cost."""
            sending = send({"type": "http.response.body", **message})
            if flow.write_paused:
                return asyncio.wait_for(sending, self.patience_seconds)
            return sending

        try:
            async with aclosing(self.pieces):
                async for piece in self.pieces:
                    await patiently({"body": piece, "more_body": True})
            await patiently({})
        except (TimeoutError, ApiError) as error:
            # A polite close would wait for the client to read, or pass for the stream's true end.
            log.info("cut off %s: %r", scope["path"], error)
            scope["connection"].transport.abort()


async def _begin(
    scope: Scope, send: Send, code: int, content_type: str, headers: list[tuple[bytes, bytes]]
) -> None:
    headers.append((b"content-type", content_type.encode()))
    call: Call = scope["call"]
    if call.revision:
        headers.append((REVISION_HEADER.encode(), b"%d" % call.revision))
    if call.warnings:
        distinct = list(dict.fromkeys(call.warnings))[:MOST_WARNINGS]
        headers += [(b"warning", warning_header(text)) for text in distinct]
    await send({"type": "http.response.start", "status": code, "headers": headers})


def warning_header(text: str) -> bytes:
    """The text may quote a user's field name, which must not end the header or start another."""
    plain = "".join(c if c.isprintable() else " " for c in text[:MOST_WARNING_CHARACTERS])
    return b'299 - "%b"' % plain.replace("\\", "\\\\").replace('"', '\\"').encode()
