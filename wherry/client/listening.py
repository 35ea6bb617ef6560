"""Listening sockets for a server that stays in reach while it is busy.

uvloop accepts one connection for each listener in a turn of the loop, and a busy server's turns are
long. Newcomers would queue until they time out and try again, which keeps the queue full for ever.
So a port is given to the loop many times over, as copies of one socket that share its queue.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, closing

ACCEPTS_A_TURN = 32  # Not all that wait: their handshakes would hold up those who are connected.
BACKLOG = 4096

Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


def listeners(address: str, port: int) -> list[socket.socket]:
    """Serve on each of them, with `BACKLOG`. Raises OSError."""
    first = socket.create_server((address, port), backlog=BACKLOG)
    return [first, *(first.dup() for _ in range(ACCEPTS_A_TURN - 1))]


@asynccontextmanager
async def serving(serve: Serve, address: str, port: int) -> AsyncIterator[None]:
    """Like `asyncio.start_server`. The end of the block leaves open connections alone."""
    with ExitStack() as cleanup:
        for each in listeners(address, port):
            server = await asyncio.start_server(serve, sock=each, backlog=BACKLOG)
            cleanup.enter_context(closing(server))
        yield
