import asyncio
from contextlib import closing

import pytest

from wherry.api.errors import Unreachable
from wherry.api.kinds import PODS
from wherry.client.asynchronous import Client
from wherry.client.config import Config

EVENT = b'{"type": "ADDED", "object": {"metadata": {"name": "a", "resourceVersion": "1"}}}\n'
HEAD = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"


async def one_event_then_silence(reader, writer):
    with closing(writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(HEAD + b"%x\r\n%b\r\n" % (len(EVENT), EVENT))
        await reader.read()


async def test_dropping_connections_ends_a_silent_watch():
    with closing(await asyncio.start_server(one_event_then_silence, "127.0.0.1", 0)) as server:
        config = Config(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        async with Client(config, "test") as client:
            events = client.watch(PODS)
            await anext(events)
            waiting = asyncio.ensure_future(anext(events))
            await client.drop_connections()
            with pytest.raises(Unreachable):
                await asyncio.wait_for(waiting, 30)
