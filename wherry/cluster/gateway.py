"""The one address in front of several API servers: `python -m wherry.cluster.gateway`.

It passes TLS through, so it holds no key, and client certificates and upgrades work as ever. It
sends nothing twice. A server that is paused or cut off closes no connection, so we do that for it,
and its clients resume their watches on the other. It has no state, and may be restarted at will.
"""

import argparse
import asyncio
import json
import logging
import ssl
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

from wherry.client.daemon import run_daemon
from wherry.client.links import Link, first_of, splice
from wherry.client.listening import serving
from wherry.failure import Failure

from .routing import Health, in_order_of_choice, to_desert

log = logging.getLogger("wherry.gateway")

PROBE = b"GET /readyz HTTP/1.1\r\nhost: apiserver\r\nuser-agent: wherry-gateway\r\n\r\n"
PROBE_SECONDS, PROBE_DEADLINE_SECONDS = 0.25, 3
CONNECT_SECONDS, GREETING_SECONDS = 1, 30
TLS_HANDSHAKE = b"\x16"

Address = tuple[str, int]


class Gateway:
    def __init__(self, servers: Mapping[str, Address], trust: ssl.SSLContext) -> None:
        self._addresses, self._trust = servers, trust
        self._health = {name: Health() for name in servers}
        self._connections: dict[str, set[asyncio.Event]] = {name: set() for name in servers}

    async def run(self, bind: str, port: int) -> None:
        async with AsyncExitStack() as cleanup:
            try:
                await cleanup.enter_async_context(serving(self._serve, bind, port))
            except OSError as error:
                raise Failure(f"cannot listen on {bind}:{port}: {error}") from error
            await asyncio.gather(*map(self._keep_probing, self._addresses))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError), Link(reader, writer) as client:
            greeting = await asyncio.wait_for(client.read(), GREETING_SECONDS)
            if greeting.startswith(TLS_HANDSHAKE):
                client.unread(greeting)
                await self._pass_on(client)
            elif greeting:
                await client.write(self._report())

    async def _pass_on(self, client: Link) -> None:
        load = {name: len(held) for name, held in self._connections.items()}
        for name in in_order_of_choice(self._health, load, time.monotonic()):
            self._connections[name].add(deserted := asyncio.Event())
            try:
                if server := await self._connect(name):
                    with server:
                        await first_of(splice(client, server), deserted.wait())
                    return
            finally:
                self._connections[name].discard(deserted)

    async def _connect(self, name: str) -> Link | None:
        with suppress(OSError):
            async with asyncio.timeout(CONNECT_SECONDS):
                return Link(*await asyncio.open_connection(*self._addresses[name]))
        return None

    async def _keep_probing(self, name: str) -> None:
        while True:
            with suppress(OSError):
                if link := await self._connect(name):
                    with link:
                        await self._probe_over(link, name)
            await asyncio.sleep(PROBE_SECONDS)

    async def _probe_over(self, link: Link, name: str) -> None:
        """Until the connection fails. A handshake for each probe would cost more than the probe."""
        await asyncio.wait_for(link.start_tls(self._trust, "apiserver"), PROBE_DEADLINE_SECONDS)
        while True:
            await link.write(PROBE)
            self._note(name, await asyncio.wait_for(_says_ready(link), PROBE_DEADLINE_SECONDS))
            await asyncio.sleep(PROBE_SECONDS)

    def _note(self, name: str, ready: bool) -> None:
        before = self._health[name]
        self._health[name] = before.after_answer(ready, time.monotonic())
        if ready != (before.ready_since is not None):
            log.info("%s is %s", name, "ready" if ready else "not ready")
        for lost in to_desert(self._health):
            if held := self._connections[lost]:
                log.warning("%s is lost: closing its %d connections", lost, len(held))
                while held:
                    held.pop().set()

    def _report(self) -> bytes:
        """For whoever speaks plain HTTP, as `wherry status` does: whether each server is ready."""
        now = time.monotonic()
        body = json.dumps({name: each.is_ready(now) for name, each in self._health.items()})
        head = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close"
        return f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}".encode()


async def _says_ready(link: Link) -> bool:
    """The text of /readyz is `ok`, or else ends in its verdict."""
    reply = b""
    while not reply.endswith((b"\r\n\r\nok", b"check failed\n")):
        if not (piece := await link.read()):
            raise ConnectionResetError
        reply += piece
    return reply.startswith(b"HTTP/1.1 200")


def _server(text: str) -> tuple[str, Address]:
    name, _, address = text.partition("=")
    host, _, port = address.rpartition(":")
    return name, (host, int(port))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("wherry.cluster.gateway")
    parser.add_argument("--credentials", type=Path, required=True, help="the folder with ca.crt")
    parser.add_argument("--bind", required=True)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--server", type=_server, action="append", help="NAME=HOST:PORT")
    given = parser.parse_args()
    gateway = Gateway(
        dict(given.server), ssl.create_default_context(cafile=given.credentials / "ca.crt")
    )
    run_daemon("gateway", partial(gateway.run, given.bind, given.port))
