"""The client's end of a pod's streams: the WebSocket, and a process at the far end of it.

A process's output is passed on byte for byte, as `ssh` would.
"""

import asyncio
import os
import signal
import sys
import termios
import tty
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import IO, NoReturn

import aiohttp
from yarl import URL

from wherry import __version__
from wherry.api.channels import CLOSE, RESIZE, STATUS, STDERR, STDIN, STDOUT, V5, exit_code
from wherry.api.errors import Unreachable
from wherry.api.kinds import PODS
from wherry.api.objects import Json, Key, decode, encode
from wherry.client import protocol
from wherry.client.config import Config
from wherry.client.links import PIECE_BYTES, first_of
from wherry.failure import Failure

Socket = aiohttp.ClientWebSocketResponse
ANSWER_SECONDS = 60


@dataclass(frozen=True)
class Remote:
    """One container of a pod."""

    config: Config
    pod: Key
    container: str

    def run(
        self,
        command: Sequence[str] | None,
        stdin: int | None = None,
        stdout: IO[bytes] | None = None,
        terminal: bool = False,
    ) -> int:
        """The exit code. Without a command it attaches. `stdin` is a file descriptor."""
        query = {"container": self.container, "command": command, "tty": terminal}
        query |= {"stdin": stdin is not None, "stdout": True, "stderr": not terminal}
        outputs = {STDOUT: stdout or sys.stdout.buffer, STDERR: sys.stderr.buffer}

        async def converse() -> int:
            action = "attach" if command is None else "exec"
            async with websocket(self.config, self.pod, action, query, [V5]) as socket:
                jobs = [_show_output(socket, outputs)]
                jobs += [] if stdin is None else [_send_input(socket, stdin)]
                jobs += [_send_sizes(socket, redraw=command is None)] if terminal else []
                with _raw(stdin) if terminal and stdin is not None else nullcontext():
                    return await first_of(*jobs)

        return asyncio.run(converse())


@asynccontextmanager
async def websocket(
    config: Config, pod: Key, subresource: str, query: Json, protocols: Sequence[str]
) -> AsyncIterator[Socket]:
    request = protocol.Request("GET", protocol.path(PODS, *pod, subresource), query)
    headers = {"user-agent": f"wherry/{__version__}", **config.credentials()}
    async with aiohttp.ClientSession(middlewares=[_raise_refusal]) as http:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                socket = await http.ws_connect(
                    URL(config.server + request.target, encoded=True),
                    protocols=protocols,
                    headers=headers,
                    ssl=config.tls(),
                    server_hostname=config.server_name,
                    timeout=aiohttp.ClientWSTimeout(ws_close=1),
                )
        except (aiohttp.ClientError, TimeoutError) as error:
            why = str(error) or "timed out"
            raise Unreachable(f"no answer from {config.server}: {why}") from error
        async with socket:
            yield socket


async def messages(socket: Socket) -> AsyncIterator[tuple[int, bytes]]:
    """Each channel and its bytes, until the connection ends."""
    with suppress(ConnectionError):  # From answering a ping.
        async for message in socket:
            if message.type == aiohttp.WSMsgType.BINARY and len(message.data) > 1:
                yield message.data[0], message.data[1:]


async def send(socket: Socket, channel: int, data: bytes) -> None:
    """A lost connection is for the reader to report, after what has still arrived."""
    with suppress(ConnectionError):
        await socket.send_bytes(bytes([channel]) + data)


async def _raise_refusal(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would keep the code of a refused handshake, and drop the Status that says why."""
    response = await handler(request)
    if response.status != 101:
        raise protocol.error_from(response.status, await response.read())
    return response


async def _show_output(socket: Socket, outputs: dict[int, IO[bytes]]) -> int:
    async for channel, data in messages(socket):
        if channel == STATUS:
            return exit_code(decode(data))
        if output := outputs.get(channel):
            output.write(data)
            output.flush()
    raise Failure("lost the connection to the pod before the command had ended")


async def _send_input(socket: Socket, descriptor: int) -> NoReturn:
    while piece := await _read(descriptor):
        await send(socket, STDIN, piece)
    await send(socket, CLOSE, bytes([STDIN]))
    await _for_ever()


async def _read(descriptor: int) -> bytes:
    """It stays blocking, since the shell that started us shares it."""
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(descriptor, is_readable.set)
    except OSError:  # A plain file is always readable, and cannot be watched.
        await asyncio.sleep(0)
    else:
        try:
            await is_readable.wait()
        finally:
            loop.remove_reader(descriptor)
    try:
        return os.read(descriptor, PIECE_BYTES)
    except OSError as error:
        raise Failure(f"cannot read the input: {error.strerror}") from error


async def _send_sizes(socket: Socket, redraw: bool) -> NoReturn:
    """A program that is running already draws its prompt again only if the size changes."""
    resized = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, resized.set)
    while True:
        with suppress(OSError):
            columns, rows = os.get_terminal_size(sys.stdin.fileno())
            for more in (1, 0) if redraw else (0,):
                await send(socket, RESIZE, encode({"Width": columns + more, "Height": rows + more}))
        redraw = False
        await resized.wait()
        resized.clear()


async def _for_ever() -> NoReturn:
    while True:
        await asyncio.Future()


@contextmanager
def _raw(descriptor: int) -> Iterator[None]:
    """Every key goes to the far terminal, Ctrl-C too. Ours is put back even if we are killed."""
    before = termios.tcgetattr(descriptor)
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        tty.setraw(descriptor, termios.TCSANOW)  # What was typed ahead is kept.
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
        with suppress(termios.error):  # It has hung up.
            termios.tcsetattr(descriptor, termios.TCSADRAIN, before)
