"""Passes a query on to the node's own name servers, and their reply back unread.

Each query has a new port and a new id, so that a reply is hard to forge.
"""

import asyncio
import secrets
import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address

from wherry.rules.pod_network import CLUSTER_DNS_ADDRESS

from ..context import DNS_PORT, NODE_DNS_ADDRESS

Address = tuple[str, int]

HEADER_BYTES = 12
PATIENCE_SECONDS = 2  # With each server. A pod's resolver waits for five.
MOST_WAITING = 256  # So that a silent server cannot use up what the cluster's own names need.


class Unanswered(Exception):
    pass


class Forwarder:
    def __init__(self, servers: Sequence[Address], seconds: float = PATIENCE_SECONDS) -> None:
        self._servers, self._seconds = servers, seconds
        self._room = asyncio.Semaphore(MOST_WAITING)

    async def ask(self, query: bytes, tcp: bool) -> bytes:
        if self._room.locked():
            raise Unanswered("too many queries are waiting")
        exchange = _over_tcp if tcp else _over_udp
        async with self._room:
            for server in self._servers:
                with suppress(OSError, EOFError):
                    async with asyncio.timeout(self._seconds):
                        reply = await exchange(server, secrets.token_bytes(2) + query[2:])
                    return query[:2] + reply[2:]
        raise Unanswered("no name server answers")


def name_servers(resolv_conf: str) -> list[Address]:
    """Never ourselves: each query would go round until it timed out."""
    servers = []
    for words in map(str.split, resolv_conf.splitlines()):
        if len(words) > 1 and words[0] == "nameserver":
            with suppress(ValueError):
                if IPv4Address(words[1]) not in (CLUSTER_DNS_ADDRESS, NODE_DNS_ADDRESS):
                    servers.append((words[1], DNS_PORT))
    return servers


def framed(message: bytes) -> bytes:
    """Over TCP, each message has its length before it."""
    return len(message).to_bytes(2) + message


async def read_framed(reader: asyncio.StreamReader) -> bytes:
    return await reader.readexactly(int.from_bytes(await reader.readexactly(2)))


async def _over_udp(server: Address, query: bytes) -> bytes:
    with socket.socket(type=socket.SOCK_DGRAM) as channel:
        channel.setblocking(False)
        channel.connect(server)
        channel.send(query)
        while True:
            if _answers(reply := await asyncio.get_running_loop().sock_recv(channel, 65535), query):
                return reply


async def _over_tcp(server: Address, query: bytes) -> bytes:
    reader, writer = await asyncio.open_connection(*server)
    try:
        writer.write(framed(query))
        while True:
            if _answers(reply := await read_framed(reader), query):
                return reply
    finally:
        writer.close()


def _answers(reply: bytes, query: bytes) -> bool:
    return len(reply) >= HEADER_BYTES and reply[:2] == query[:2]
