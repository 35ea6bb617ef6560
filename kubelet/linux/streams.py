"""Streams on a real node: processes through Docker, and connections from inside a pod's network.

The SDK makes the short calls. The streams themselves are sockets of the event loop, since the SDK
would need a thread for each direction and can lose the first bytes in a buffer of its own.
"""

import asyncio
import errno
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import docker

from wherry.api.channels import STDOUT
from wherry.api.objects import Json, Object, encode
from wherry.client.links import Link, first_of

from ..runtime import RuntimeFailure
from ..streams.machine import Process, Send, Wanted
from . import engine
from .documents import bare
from .engine import DEADLINE_SECONDS, in_thread
from .frames import HEADER_BYTES
from .sandboxes import enter_network

CONNECT_SECONDS = 10
# Docker must have keys that detach from a terminal. Its own begin with Ctrl-P, which shells need.
DETACH_KEYS = "ctrl-^,ctrl-_,ctrl-],ctrl-@"
END_OF_INPUT = b"\x04"  # Ctrl-D.
NOT_STARTED = b"OCI runtime exec failed"
READ_AHEAD, READ_AHEAD_AFTER_EXIT = 4, 256  # Pieces of up to 64 KiB.
MOST_DROPPED_BYTES = 16 << 20


class DockerStreams:
    def __init__(self) -> None:
        self._api: docker.APIClient | None = None
        self._ending: set[asyncio.Task[None]] = set()  # They outlive their requests.

    @asynccontextmanager
    async def execute(
        self, run: str, command: Sequence[str], wanted: Wanted
    ) -> AsyncIterator[Process]:
        api = await self._engine()
        create = partial(api.exec_create, stdin=wanted.stdin, tty=wanted.tty)
        made = await in_thread(lambda: create(bare(run), list(command), detach_keys=DETACH_KEYS))
        link = await _hijack(api, f"/exec/{made['Id']}/start", {"Tty": wanted.tty})
        process = Exec(api, made["Id"], link, wanted.tty)
        try:
            yield process
        finally:
            self._ending.add(task := asyncio.create_task(process.hang_up(), name="exec/hang-up"))
            task.add_done_callback(self._ending.discard)

    @asynccontextmanager
    async def attach(self, run: str, wanted: Wanted) -> AsyncIterator[Process]:
        """Docker closes the container's input after us if it was made with `stdinOnce`."""
        api, container = await self._engine(), bare(run)
        query = f"stream=1&stdin={wanted.stdin:d}&stdout=1&stderr=1&detachKeys={DETACH_KEYS}"
        with await _hijack(api, f"/containers/{container}/attach?{query}", {}) as link:
            details = await in_thread(lambda: api.inspect_container(container))
            if not details["State"]["Running"]:  # Docker would wait for it to start again.
                raise RuntimeFailure("error attaching to container: it has ended")
            yield Attachment(api, container, link, details["Config"]["Tty"])

    async def connect(self, sandbox: str | None, hosts: Sequence[str], port: int) -> Link:
        problems = []
        for host in hosts:
            try:
                return await _connect(sandbox, host, port)
            except TimeoutError:
                raise RuntimeFailure(f"dial tcp {host}:{port}: i/o timeout") from None
            except OSError as error:
                cause = os.strerror(error.errno or errno.EIO).lower()
                problems.append(f"dial tcp {host}:{port}: connect: {cause}")
            except RuntimeFailure as error:  # Such as a kernel without IPv6.
                problems.append(str(error))
        raise RuntimeFailure(problems[0])

    async def _engine(self) -> docker.APIClient:
        self._api = self._api or await engine.connect()
        return self._api


@dataclass
class Attachment:
    """The streams of a container's first process."""

    api: docker.APIClient
    id: str
    link: Link
    tty: bool

    async def write(self, data: bytes) -> None:
        with suppress(OSError):
            await self.link.write(data)

    async def end_input(self) -> None:
        self.link.end_writing()

    async def resize(self, columns: int, rows: int) -> None:
        with suppress(RuntimeFailure):  # It may have ended just now.
            await in_thread(lambda: self._resize(columns, rows))

    async def relay_output(self, send: Send) -> int:
        """Two seconds after a process's exit, Docker drops the output that nobody has taken.

        So we read ahead of a slow client only a little while it runs, and freely once it has gone.
        """
        pieces: asyncio.Queue[bytes] = asyncio.Queue()
        room, is_full = asyncio.Semaphore(READ_AHEAD), asyncio.Event()

        async def read() -> None:
            with suppress(OSError):
                while piece := await self.link.read():
                    pieces.put_nowait(piece)
                    if room.locked():
                        is_full.set()
                    await room.acquire()
            pieces.put_nowait(b"")
            await asyncio.Future()

        async def make_room() -> None:
            await is_full.wait()
            await _exit_of(await in_thread(self._pid))
            for _ in range(READ_AHEAD_AFTER_EXIT):
                room.release()
            await asyncio.Future()

        async def deliver() -> None:
            frames = OutputDecoder(self.tty)
            while piece := await pieces.get():
                for channel, data in frames.feed(piece):
                    await send(channel, data)
                room.release()

        await first_of(deliver(), read(), make_room())
        return 0

    def _resize(self, columns: int, rows: int) -> None:
        self.api.resize(self.id, rows, columns)

    def _pid(self) -> int:
        return int(self.api.inspect_container(self.id)["State"]["Pid"])


class Exec(Attachment):
    """A further process in a container."""

    _has_ended = False

    async def end_input(self) -> None:
        if self.tty:  # Docker would take the end for a wish to detach.
            await self.write(END_OF_INPUT)
        else:
            await super().end_input()

    async def relay_output(self, send: Send) -> int:
        async def screen(channel: int, data: bytes) -> None:
            """Docker prints its own failure as if the program had."""
            if data.startswith(NOT_STARTED) and not await in_thread(self._pid):
                why = data.decode(errors="replace").strip()
                raise RuntimeFailure(f"error executing command in container: {why}")
            await send(channel, data)

        await super().relay_output(screen)
        details = await self._once(lambda each: each["ExitCode"] is not None)
        self._has_ended = True
        return int(details["ExitCode"])

    async def hang_up(self) -> None:
        """Docker never closes a terminal or an output, so we send the signals that closing would.

        A job that only reports its progress should finish, as in Kubernetes. `yes` should not.
        """
        with self.link, suppress(RuntimeFailure, OSError):
            if self._has_ended:
                return
            if self.tty:
                await self._signal(signal.SIGHUP)
                return
            self.link.end_writing()
            dropped = 0
            while piece := await self.link.read():
                if (dropped := dropped + len(piece)) > MOST_DROPPED_BYTES:
                    await self._signal(signal.SIGPIPE)
                    return

    async def _signal(self, number: int) -> None:
        """We share Docker's processes, and an exec leads a process group."""
        async with asyncio.timeout(DEADLINE_SECONDS):
            details = await self._once(lambda each: each["Pid"] or each["ExitCode"])
        if details["Running"] and details["Pid"] > 1:
            os.killpg(details["Pid"], number)

    async def _once(self, is_there: Callable[[Object], object]) -> Object:
        """Docker has no way to wait for an exec. The first look is nearly always enough."""
        pause = 0.01
        while True:
            details: Object = await in_thread(lambda: self.api.exec_inspect(self.id))
            if is_there(details):
                return details
            await asyncio.sleep(pause := min(2 * pause, 1))

    def _resize(self, columns: int, rows: int) -> None:
        self.api.exec_resize(self.id, rows, columns)

    def _pid(self) -> int:
        return int(self.api.exec_inspect(self.id)["Pid"])


class OutputDecoder:
    """Docker's frames, which number the outputs as Kubernetes does. A terminal's are not framed."""

    def __init__(self, tty: bool) -> None:
        self._tty, self._buffer = tty, bytearray()

    def feed(self, piece: bytes) -> Iterator[tuple[int, bytes]]:
        if self._tty:
            yield STDOUT, piece
            return
        buffer = self._buffer
        buffer += piece
        while len(buffer) >= (end := HEADER_BYTES + int.from_bytes(buffer[4:HEADER_BYTES])):
            frame = buffer[0], bytes(buffer[HEADER_BYTES:end])
            del buffer[:end]
            yield frame


async def _hijack(api: docker.APIClient, path: str, options: Json) -> Link:
    """Docker's word for a request after which the connection carries a process's streams."""
    body = encode(options) if options else b""
    head = (
        f"POST /v{api.api_version}{path} HTTP/1.1\r\nHost: docker\r\n"
        "Connection: Upgrade\r\nUpgrade: tcp\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    try:
        reader, writer = await asyncio.open_unix_connection(engine.SOCKET.removeprefix("unix://"))
        link = Link(reader, writer)
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                await link.write(head.encode() + body)
                if (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 101"):
                    return link
                raise RuntimeFailure((await link.read()).decode(errors="replace").strip())
        except BaseException:
            link.close()
            raise
    except (OSError, EOFError) as error:
        raise RuntimeFailure(f"the container runtime did not answer: {error!r}") from error


async def _exit_of(pid: int) -> None:
    """We share Docker's processes. Where the kernel cannot tell us, we take it to have ended."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    with suppress(OSError):
        handle = os.pidfd_open(pid)
        try:
            loop.add_reader(handle, ended.set)
            await ended.wait()
        finally:
            loop.remove_reader(handle)
            os.close(handle)


async def _connect(sandbox: str | None, host: str, port: int) -> Link:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    plain = await in_thread(lambda: _socket_beside(sandbox, family))
    try:
        plain.setblocking(False)
        async with asyncio.timeout(CONNECT_SECONDS):
            await asyncio.get_running_loop().sock_connect(plain, (host, port))
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return Link(*await asyncio.open_connection(sock=plain))
    except BaseException:
        plain.close()
        raise


def _socket_beside(sandbox: str | None, family: int) -> socket.socket:
    """A socket stays in the network where it was made. This thread moves there, and then ends."""
    if sandbox:
        enter_network(sandbox)
    return socket.socket(family)
