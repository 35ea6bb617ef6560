"""Carries local connections to a pod, each over a WebSocket of its own.

kubectl puts them all in one tunnel, where a stalled one holds up the rest and a refused one ends
them all. Here each stands alone, and the ports outlast a restart of the API server.
"""

import asyncio
import errno
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial

from wherry.api.channels import CLOSE, V4, V5
from wherry.api.errors import ApiError, Forbidden, NotFound, Unauthorized
from wherry.api.objects import Key
from wherry.client.config import Config
from wherry.client.links import Link, first_of
from wherry.failure import Failure

from .problems import wording
from .remote import Socket, messages, send, websocket
from .terminal import complain, say

DATA, ERRORS = 0, 1


class Forwarder:
    def __init__(self, config: Config, pod: Key) -> None:
        self._config, self._pod = config, pod
        self._fatal: asyncio.Queue[ApiError] = asyncio.Queue()

    async def run(self, hosts: Sequence[str], ports: Sequence[tuple[int, int]]) -> None:
        """Until a connection finds the pod gone, or closed to us. Ports are local, then remote."""
        with ExitStack() as listeners:
            for local, remote in ports:
                for host in hosts:
                    server = listeners.enter_context(
                        closing(await self._listen(host, local, remote))
                    )
                    local = server.sockets[0].getsockname()[1]
                    shown = f"[{host}]" if ":" in host else host
                    say(f"Forwarding from {shown}:{local} -> {remote}")
            raise await self._fatal.get()

    async def _listen(self, host: str, local: int, remote: int) -> asyncio.Server:
        try:
            return await asyncio.start_server(partial(self._carry, remote), host, local)
        except OSError as error:
            why = os.strerror(error.errno or errno.EADDRNOTAVAIL).lower()
            raise Failure(f"unable to listen on {host}:{local}: {why}") from error

    async def _carry(
        self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        # Python 3.11 would print a connection that is cancelled at exit as an error.
        with Link(reader, writer) as link, suppress(asyncio.CancelledError):
            with suppress(BrokenPipeError):  # A script may have read only our first line.
                say(f"Handling connection for {writer.get_extra_info('sockname')[1]}")
            opening = websocket(self._config, self._pod, "portforward", {"ports": port}, [V5, V4])
            try:
                async with opening as socket:
                    with suppress(OSError):
                        await first_of(_from_pod(socket, link), _to_pod(link, socket))
            except (Forbidden, NotFound, Unauthorized) as error:
                self._fatal.put_nowait(error)
            except ApiError as error:
                complain(wording(error))


async def _from_pod(socket: Socket, link: Link) -> None:
    unnamed = {DATA, ERRORS}  # Each channel begins with two bytes that name the port.
    async for channel, data in messages(socket):
        if channel in unnamed:
            unnamed.remove(channel)
        elif channel == DATA:
            await link.write(data)
        else:
            complain(f"error: {data.decode(errors='replace')}")


async def _to_pod(link: Link, socket: Socket) -> None:
    while piece := await link.read():
        await send(socket, DATA, piece)
    if socket.protocol == V5:  # The pod learns of the end, and may still answer.
        await send(socket, CLOSE, bytes([DATA]))
        await asyncio.Future()
