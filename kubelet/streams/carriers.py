"""What carries a client's channels: a WebSocket, SPDY, or SPDY inside a WebSocket.

Every send waits until the client has room. A client that has gone shows as an `OSError`.
"""

import asyncio
import base64
import binascii
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import NoReturn, Protocol

from aiohttp import WSMsgType, web

from wherry.api.errors import BadRequest, Forbidden
from wherry.client.links import Link, taken_over

from . import spdy

SPDY = "SPDY/3.1"
PING_SECONDS = 20
GOODBYE_SECONDS = 600  # If we hung up first, a slow client could lose the end of its output.
MOST_MESSAGE_BYTES = 64 << 20  # Python's clients send all that they are given as one.


class Pipe(Protocol):
    async def read(self) -> bytes:
        """Empty at the end."""

    async def write(self, data: bytes) -> None: ...


class WebSocket:
    """As a `Pipe` of messages, or as channels. With a `base64` protocol, messages are text."""

    def __init__(self, response: web.WebSocketResponse) -> None:
        self.response, self.protocol = response, response.ws_protocol or ""

    async def read(self) -> bytes:
        while (message := await self.response.receive()).type in (WSMsgType.BINARY, WSMsgType.TEXT):
            if data := message.data:
                return data.encode() if isinstance(data, str) else bytes(data)
        return b""

    async def write(self, data: bytes) -> None:
        await self.response.send_bytes(data)

    async def messages(self) -> AsyncIterator[tuple[int, bytes]]:
        while message := await self.read():
            if "base64" not in self.protocol:
                yield message[0], message[1:]
                continue
            try:
                yield message[0] - ord("0"), base64.b64decode(message[1:])
            except binascii.Error as error:
                raise ConnectionError(f"a message is not base64: {error}") from error

    async def send(self, channel: int, data: bytes) -> None:
        if "base64" in self.protocol:
            await self.response.send_str(chr(ord("0") + channel) + base64.b64encode(data).decode())
        else:
            await self.write(bytes([channel]) + data)

    async def ping(self) -> None:
        await self.response.ping()


class Spdy:
    """Accepts every stream, and answers pings."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe, self._codec = pipe, spdy.Codec()

    async def frames(self) -> AsyncIterator[spdy.Frame]:
        while piece := await self._pipe.read():
            for frame in self._codec.feed(piece):
                if isinstance(frame, spdy.Opened):
                    await self._pipe.write(self._codec.accept(frame.stream))
                elif isinstance(frame, spdy.Ping) and frame.number % 2:
                    await self.ping(frame.number)
                yield frame

    async def send(self, stream: int, data: bytes, last: bool = False) -> None:
        await self._pipe.write(spdy.data_frame(stream, data, last))

    async def ping(self, number: int = 2) -> None:
        await self._pipe.write(spdy.control_frame(spdy.PING, number.to_bytes(4)))


def upgrade_of(request: web.Request, known: Container[str] = ("websocket", SPDY.lower())) -> str:
    if (protocol := request.headers.get("upgrade", "").lower()) not in known:
        raise BadRequest("Upgrade request required")
    return protocol


def agreed(request: web.Request, header: str, ours: Sequence[str]) -> str:
    """The first protocol that the client offers and we speak. Offering none is offering ""."""
    listed = ",".join(request.headers.getall(header, ()))
    offers = [each.strip() for each in listed.split(",")]
    for offer in offers:
        if offer in ours:
            return offer
    raise Forbidden(
        f"unable to negotiate protocol: client supports [{' '.join(offers):.300}], "
        f"server accepts [{' '.join(filter(None, ours))}]"
    )


async def accept_websocket(request: web.Request, protocol: str) -> WebSocket:
    """aiohttp closes it once the handler has returned its `response`."""
    response = web.WebSocketResponse(
        protocols=[protocol] if protocol else [],
        timeout=GOODBYE_SECONDS,
        autoclose=False,  # Or a goodbye would cancel us before the last input is delivered.
        compress=False,
        max_msg_size=MOST_MESSAGE_BYTES,
    )
    try:
        await response.prepare(request)
    except web.HTTPBadRequest as error:
        raise BadRequest(f"this is no WebSocket handshake: {error.text}") from error
    return WebSocket(response)


@asynccontextmanager
async def accept_raw(
    request: web.Request, protocol: str, headers: Mapping[str, str]
) -> AsyncIterator[Link]:
    """aiohttp knows only WebSockets, so for any other upgrade we take the connection from it."""
    if not request.transport:
        raise ConnectionResetError("the client has left")
    head = {"Connection": "Upgrade", "Upgrade": protocol, **headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in head.items())
    with taken_over(request.transport) as link:
        await link.write(f"HTTP/1.1 101 Switching Protocols\r\n{lines}\r\n".encode())
        yield link


async def keep_pinging(ping: Callable[[], Awaitable[None]]) -> NoReturn:
    """While a process takes no input we read none, and only a write can show that the client left.

    We expect no answer: Python's clients give none until their caller reads.
    """
    while True:
        await asyncio.sleep(PING_SECONDS)
        await ping()
