"""What streams need from a machine. `linux/streams.py` fulfils it with Docker and the kernel."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from wherry.client.links import Link

Send = Callable[[int, bytes], Awaitable[None]]  # Takes a channel and its next bytes.


@dataclass(frozen=True)
class Wanted:
    stdin: bool = False
    stdout: bool = False
    stderr: bool = False  # Never with a terminal, which has one output.
    tty: bool = False


class Process(Protocol):
    async def write(self, data: bytes) -> None:
        """Waits while the process does not read. What it no longer can read is dropped."""

    async def end_input(self) -> None: ...
    async def resize(self, columns: int, rows: int) -> None: ...

    async def relay_output(self, send: Send) -> int:
        """Until there is no more. Returns the exit code, which for an attachment is 0."""


class Streams(Protocol):
    """Every call raises `RuntimeFailure`. Leaving a `with` block closes the process's streams."""

    def execute(
        self, run: str, command: Sequence[str], wanted: Wanted
    ) -> AbstractAsyncContextManager[Process]: ...

    def attach(self, run: str, wanted: Wanted) -> AbstractAsyncContextManager[Process]: ...

    async def connect(self, sandbox: str | None, hosts: Sequence[str], port: int) -> Link:
        """To the first host that accepts, from the sandbox's network or else from the node's."""
