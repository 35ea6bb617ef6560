"""`exec` and `attach`: joins a client's channels to a process, until either has finished.

Once the connection is upgraded, whatever goes wrong is told on the channel STATUS.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from typing import Protocol

import msgspec
from aiohttp import web

from wherry.api.channels import CLOSE, RESIZE, STATUS, STDERR, STDIN, STDOUT, V4, V5, exit_status
from wherry.api.errors import ApiError, BadRequest
from wherry.api.objects import Json, encode
from wherry.client.links import first_of

from ..runtime import RuntimeFailure
from . import carriers, spdy
from .carriers import Spdy
from .machine import Process, Wanted

Start = Callable[[], AbstractAsyncContextManager[Process]]

# The oldest protocols have no Status: only an error's text.
WITH_STATUS = (V5, V4, "v4.base64.channel.k8s.io")
WITHOUT_STATUS = ("", "channel.k8s.io", "base64.channel.k8s.io")
STREAM_TYPES = {
    "stdin": STDIN,
    "stdout": STDOUT,
    "stderr": STDERR,
    "error": STATUS,
    "resize": RESIZE,
}
OPENING_SECONDS = 30


class Client(Protocol):
    def messages(self) -> AsyncIterator[tuple[int, bytes]]:
        """Each channel and its bytes, until the client leaves."""

    async def send(self, channel: int, data: bytes) -> None: ...
    async def ping(self) -> None: ...


async def serve(request: web.Request, wanted: Wanted, start: Start) -> web.StreamResponse:
    if carriers.upgrade_of(request) == "websocket":
        return await _over_websocket(request, wanted, start)
    version = carriers.agreed(request, "x-stream-protocol-version", (V5, V4))
    with suppress(OSError):
        headers = {"X-Stream-Protocol-Version": version}
        async with carriers.accept_raw(request, carriers.SPDY, headers) as link:
            client = SpdyClient(Spdy(link))
            await client.wait_for(channels_of(wanted))
            if status := await converse(client, wanted, start):
                await client.finish(status)
    return web.Response()


async def _over_websocket(request: web.Request, wanted: Wanted, start: Start) -> web.StreamResponse:
    protocol = carriers.agreed(request, "sec-websocket-protocol", WITH_STATUS + WITHOUT_STATUS)
    client = await carriers.accept_websocket(request, protocol)
    with suppress(OSError):
        await client.send(min(channels_of(wanted) - {STDIN}), b"")  # Says that we are ready.
        status = await converse(client, wanted, start)
        if status and protocol in WITH_STATUS:
            await client.send(STATUS, encode(status))
        elif status and "message" in status:
            await client.send(STATUS, status["message"].encode())
    return client.response


async def converse(client: Client, wanted: Wanted, start: Start) -> Json | None:
    """How it ended, or None if the client left first."""
    channels = channels_of(wanted)

    async def send(channel: int, data: bytes) -> None:
        if channel in channels:
            await client.send(channel, data)

    try:
        async with start() as process:
            code = await first_of(
                process.relay_output(send),
                _relay_input(client, process, wanted),
                carriers.keep_pinging(client.ping),
            )
    except RuntimeFailure as error:
        return ApiError(f"Internal error occurred: {error}").status()
    return None if code is None else exit_status(code)


async def _relay_input(client: Client, process: Process, wanted: Wanted) -> None:
    is_open = wanted.stdin
    async for channel, data in client.messages():
        if channel == STDIN and is_open:
            await process.write(data)
        elif (channel, data) == (CLOSE, bytes([STDIN])) and is_open:
            is_open = False
            await process.end_input()
        elif channel == RESIZE and wanted.tty and (size := parse_size(data)):
            await process.resize(*size)


class SpdyClient:
    """SPDY's streams, by the numbers that a WebSocket's channels have."""

    def __init__(self, connection: Spdy) -> None:
        self._connection, self._frames = connection, connection.frames()
        self._streams: dict[int, int] = {}  # By channel.

    async def wait_for(self, channels: set[int]) -> None:
        """The client opens them all before it sends anything."""
        async with asyncio.timeout(OPENING_SECONDS):
            while not channels <= self._streams.keys():
                match await anext(self._frames, None):
                    case spdy.Opened(stream, headers) if headers.get("streamtype") in STREAM_TYPES:
                        self._streams[STREAM_TYPES[headers["streamtype"]]] = stream
                    case None:
                        raise ConnectionResetError("the client has left")

    async def messages(self) -> AsyncIterator[tuple[int, bytes]]:
        channels = {stream: channel for channel, stream in self._streams.items()}
        async for frame in self._frames:
            if isinstance(frame, spdy.Data | spdy.Reset) and frame.stream in channels:
                if isinstance(frame, spdy.Data) and frame.data:
                    yield channels[frame.stream], frame.data
                if isinstance(frame, spdy.Reset) or frame.last:
                    yield CLOSE, bytes([channels[frame.stream]])

    async def send(self, channel: int, data: bytes) -> None:
        await self._connection.send(self._streams[channel], data)

    async def ping(self) -> None:
        await self._connection.ping()

    async def finish(self, status: Json) -> None:
        await self.send(STATUS, encode(status))
        for stream in self._streams.values():
            await self._connection.send(stream, b"", last=True)
        async with asyncio.timeout(carriers.GOODBYE_SECONDS):
            async for _ in self._connection.frames():
                pass


def parse_wanted(query: Mapping[str, str]) -> Wanted:
    flags = (query.get(name) in ("1", "true") for name in ("input", "output", "error", "tty"))
    stdin, stdout, stderr, tty = flags
    if not (stdin or stdout or (stderr and not tty)):
        raise BadRequest("you must specify at least 1 of stdin, stdout, stderr")
    return Wanted(stdin, stdout, stderr and not tty, tty)


def channels_of(wanted: Wanted) -> set[int]:
    asked = {STDIN: wanted.stdin, STDOUT: wanted.stdout, STDERR: wanted.stderr, RESIZE: wanted.tty}
    return {STATUS, *(channel for channel, is_asked in asked.items() if is_asked)}


def parse_size(data: bytes) -> tuple[int, int] | None:
    """Columns and rows, from the last line. Go reads the keys in any case, and clients differ."""
    try:
        given = msgspec.json.decode(data.strip().rpartition(b"\n")[2], type=dict[str, int])
    except (msgspec.DecodeError, UnicodeError):
        return None
    size = {key.lower(): number for key, number in given.items() if 0 < number < 1 << 16}
    return (size["width"], size["height"]) if {"width", "height"} <= size.keys() else None
