"""The forwarder on loopback, with small servers in place of nodes."""

import asyncio
import random
import socket
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import replace

import pytest

from wherry.cloud.datagrams import DatagramPort
from wherry.cloud.forwarder import Forwarder, connect_any
from wherry.cloud.routes import Route, Table
from wherry.cluster.ports import free_ports

HERE = "127.0.0.1"


@asynccontextmanager
async def forwarding(transport, node_port, nodes=(HERE,)):
    route = Route(transport, free_ports(1)[0], node_port, nodes)
    forwarder = Forwarder(Table((route,), nodes), HERE)
    task = asyncio.create_task(forwarder.run())
    await forwarder.listening.wait()
    yield forwarder, route
    task.cancel()


@asynccontextmanager
async def node(serve):
    with closing(await asyncio.start_server(serve, HERE, 0)) as server:
        yield server.sockets[0].getsockname()[1]


async def answer_at_the_end(reader, writer):
    writer.write((await reader.read())[::-1])
    writer.close()


async def test_a_client_that_has_finished_sending_gets_the_whole_answer():
    sent = random.Random(1).randbytes(3 << 20)
    async with node(answer_at_the_end) as port, forwarding("tcp", port) as (_, route):
        reader, writer = await asyncio.open_connection(HERE, route.port)
        with closing(writer):
            writer.write(sent)
            writer.write_eof()
            assert await reader.read() == sent[::-1]


async def test_a_node_that_refuses_or_is_silent_is_passed_over():
    with ExitStack() as stack:
        full = stack.enter_context(socket.create_server((HERE, 0), backlog=0))
        stack.enter_context(socket.create_connection(full.getsockname()))
        alive = stack.enter_context(socket.create_server((HERE, 0)))
        refusing = HERE, free_ports(1)[0]
        assert await connect_any([refusing]) is None
        _, connection = await connect_any([refusing, full.getsockname(), alive.getsockname()])
        assert stack.enter_context(connection).getpeername() == alive.getsockname()


async def test_connections_outlive_their_nodes_turn_but_not_its_death():
    async def echo(reader, writer):
        with closing(writer):
            while line := await reader.readline():
                writer.write(line)

    async with node(echo) as port, forwarding("tcp", port) as (forwarder, route):
        reader, writer = await asyncio.open_connection(HERE, route.port)
        with closing(writer):
            for _ in range(2):
                writer.write(b"there?\n")
                assert await reader.readline() == b"there?\n"
                forwarder.update(Table((replace(route, nodes=()),), (HERE,)))
            forwarder.update(Table((replace(route, nodes=()),), ()))
            assert await reader.read() == b""


@pytest.mark.parametrize("first_refuses", [False, True])
async def test_each_datagram_client_gets_its_own_answers(first_refuses):
    loop = asyncio.get_running_loop()
    with ExitStack() as stack:
        server, *clients = (
            stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in "abc"
        )
        for each in server, *clients:
            each.setblocking(False)
            each.bind((HERE, 0))
        targets = [(HERE, free_ports(1)[0])] * first_refuses + [server.getsockname()]
        address = HERE, free_ports(1)[0]
        stack.enter_context(closing(DatagramPort(address, lambda _: list(targets))))
        for number, client in enumerate(clients):
            client.sendto(b"client %d" % number, address)
        for _ in clients:
            datagram, sender = await loop.sock_recvfrom(server, 100)
            server.sendto(datagram.upper(), sender)
        assert [await loop.sock_recv(each, 100) for each in clients] == [b"CLIENT 0", b"CLIENT 1"]
