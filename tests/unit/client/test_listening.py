"""A server on uvloop takes in many waiting connections in each turn of its loop."""

import asyncio
import socket
from contextlib import ExitStack

import pytest
import uvloop

from wherry.client.listening import ACCEPTS_A_TURN, serving
from wherry.cluster.ports import free_ports

HERE = "127.0.0.1"


def test_a_crowd_is_let_in_within_a_few_turns():
    (port,), crowd, served = free_ports(1), 3 * ACCEPTS_A_TURN, []

    async def serve(_, writer):
        served.append(writer.get_extra_info("peername"))
        writer.close()

    async def turns_taken():
        async with serving(serve, HERE, port):
            with ExitStack() as clients:
                for _ in range(crowd):  # The loop stands still meanwhile, as in a long turn.
                    clients.enter_context(socket.create_connection((HERE, port), timeout=30))
                turns = 0
                while len(served) < crowd and turns < crowd:
                    await asyncio.sleep(0)
                    turns += 1
                return turns

    assert uvloop.run(turns_taken()) < crowd / 4
    assert len(set(served)) == crowd


async def test_the_port_is_held_until_the_block_ends():
    (port,) = free_ports(1)
    async with serving(print, HERE, port):
        with pytest.raises(OSError, match="in use"):
            async with serving(print, HERE, port):
                pass
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection(HERE, port)
