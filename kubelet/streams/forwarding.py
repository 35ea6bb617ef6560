"""`port-forward`, in its two forms.

kubectl opens a pair of SPDY streams for each connection, many over one tunnel. Python's clients
name their ports in the URL, and get a pair of WebSocket channels for one connection to each. In
both, one of the pair carries the bytes, and the other says why the port could not be reached.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from aiohttp import web

from wherry.api.channels import CLOSE, V4, V5, port_number
from wherry.api.errors import BadRequest
from wherry.client.links import LAST_WORDS_SECONDS, Link, first_of

from ..runtime import RuntimeFailure
from . import carriers, spdy
from .carriers import Spdy, WebSocket

Connect = Callable[[int], Awaitable[Link]]

PORT_FORWARD = "portforward.k8s.io"
TUNNEL = f"{carriers.SPDY}+{PORT_FORWARD}"
WEBSOCKET_PROTOCOLS = (TUNNEL, V5, V4, "v4.base64.channel.k8s.io", "")
MOST_PORTS = 100  # Each takes two of the channels that one byte can name.
MOST_HALF_OPEN = 1024
MOST_WAITING = 64  # Pieces for one connection. Beyond that, a pod that does not read holds up all.


async def serve(request: web.Request, connect: Connect) -> web.StreamResponse:
    if carriers.upgrade_of(request) != "websocket":
        version = carriers.agreed(request, "x-stream-protocol-version", [PORT_FORWARD])
        with suppress(OSError):
            headers = {"X-Stream-Protocol-Version": version}
            async with carriers.accept_raw(request, carriers.SPDY, headers) as link:
                await Tunnel(Spdy(link), connect).run()
        return web.Response()
    protocol = carriers.agreed(request, "sec-websocket-protocol", WEBSOCKET_PROTOCOLS)
    ports = [] if protocol == TUNNEL else parse_ports(request.query.getall("port", ()))
    client = await carriers.accept_websocket(request, protocol)
    with suppress(OSError):
        if protocol == TUNNEL:
            await Tunnel(Spdy(client), connect).run()
        else:
            await _over_channels(client, ports, connect)
    return client.response


def parse_ports(texts: Sequence[str]) -> list[int]:
    ports = [port for text in texts if (port := port_number(text))]
    if not 0 < len(ports) == len(texts) <= MOST_PORTS:
        raise BadRequest(f'query parameter "ports" must list 1 to {MOST_PORTS} ports')
    return ports


class Connection:
    """One connection to a port of the pod. It takes the client's bytes before it is open."""

    def __init__(self, connect: Connect, port: int) -> None:
        self._connect, self._port = connect, port
        self._waiting: asyncio.Queue[bytes] = asyncio.Queue(MOST_WAITING)
        self._ended = False

    async def take(self, data: bytes) -> None:
        """Empty bytes say that the client will send no more."""
        if not self._ended:
            await self._waiting.put(data)

    async def delivered(self) -> None:
        if not self._ended:
            await self._waiting.join()

    async def run(self, send: Callable[[bytes], Awaitable[None]]) -> str:
        """Until the pod closes it. Returns why it could not be opened, if so.

        A later break is not told: kubectl would end all its other connections over it.
        """
        try:
            with await self._connect(self._port) as link, suppress(OSError):
                await first_of(self._from_pod(link, send), self._to_pod(link))
        except RuntimeFailure as error:
            return str(error)
        finally:
            self._ended = True
            while not self._waiting.empty():
                self._waiting.get_nowait()
                self._waiting.task_done()
        return ""

    async def _from_pod(self, link: Link, send: Callable[[bytes], Awaitable[None]]) -> None:
        while piece := await link.read():
            await send(piece)

    async def _to_pod(self, link: Link) -> None:
        is_open = True
        while True:
            if not (piece := await self._waiting.get()):
                is_open = False
                link.end_writing()
            elif is_open:
                with suppress(OSError):  # Its answer may be complete all the same.
                    await link.write(piece)
            self._waiting.task_done()


class Tunnel:
    """The two streams of a connection have the same `requestid`."""

    def __init__(self, client: Spdy, connect: Connect) -> None:
        self._client, self._connect = client, connect
        self._half_open: dict[str, dict[str, int]] = {}  # By request, then by the stream's type.
        self._open: dict[int, tuple[Connection, asyncio.Task[None], int]] = {}  # By data stream.
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._tasks:
            with suppress(OSError):
                await first_of(self._read(), carriers.keep_pinging(self._client.ping))
            for _, task, _ in self._open.values():
                task.cancel()

    async def _read(self) -> None:
        async for frame in self._client.frames():
            match frame:
                case spdy.Opened():
                    await self._pair(frame)
                case spdy.Data(stream, data, last) if stream in self._open:
                    connection, _, _ = self._open[stream]
                    if data:
                        await connection.take(data)
                    if last:
                        await connection.take(b"")
                case spdy.Reset(stream) if stream in self._open:
                    _, task, errors = self._open.pop(stream)
                    task.cancel()
                    await self._client.send(errors, b"", last=True)  # kubectl waits for this.

    async def _pair(self, opened: spdy.Opened) -> None:
        request, kind = opened.headers.get("requestid", ""), opened.headers.get("streamtype", "")
        known = opened.stream in self._open
        if kind not in ("data", "error") or known or len(self._half_open) > MOST_HALF_OPEN:
            raise spdy.Malformed("a stream belongs to no connection")
        pair = self._half_open.setdefault(request, {})
        pair[kind] = opened.stream
        if len(pair) < 2:
            return
        del self._half_open[request]
        if not (port := port_number(text := opened.headers.get("port", ""))):
            await self._end(pair["data"], pair["error"], f"invalid port {text[:100]!r}")
            return
        connection = Connection(self._connect, port)
        task = self._tasks.create_task(self._serve(connection, pair["data"], pair["error"]))
        self._open[pair["data"]] = connection, task, pair["error"]

    async def _serve(self, connection: Connection, data: int, errors: int) -> None:
        problem = await connection.run(partial(self._client.send, data))
        self._open.pop(data, None)
        with suppress(OSError):
            await self._end(data, errors, problem)

    async def _end(self, data: int, errors: int, problem: str) -> None:
        await self._client.send(data, b"", last=True)
        await self._client.send(errors, problem.encode(), last=True)


async def _over_channels(client: WebSocket, ports: Sequence[int], connect: Connect) -> None:
    """The port at index N has the channels 2N for bytes and 2N + 1 for errors."""
    connections = {2 * index: Connection(connect, port) for index, port in enumerate(ports)}
    for channel in range(2 * len(ports)):  # Each begins by naming its port.
        await client.send(channel, ports[channel // 2].to_bytes(2, "little"))

    async def serve_one(channel: int) -> None:
        if problem := await connections[channel].run(partial(client.send, channel)):
            with suppress(OSError):
                await client.send(channel + 1, problem.encode())

    async def serve_all() -> None:
        await asyncio.gather(*map(serve_one, connections))

    async def read() -> None:
        async for channel, data in client.messages():
            if data and channel in connections:
                await connections[channel].take(data)
            elif data and channel == CLOSE and data[0] in connections:
                await connections[data[0]].take(b"")
        async with asyncio.timeout(LAST_WORDS_SECONDS):  # A client may send and leave at once.
            for each in connections.values():
                await each.delivered()

    await first_of(serve_all(), read(), carriers.keep_pinging(client.ping))
