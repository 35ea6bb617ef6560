"""The asynchronous client, for daemons. Every call has a deadline, and none is retried."""

import asyncio
import logging
import socket
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self, Unpack, cast
from urllib.parse import quote

import aiohttp
from yarl import URL

from wherry import __version__
from wherry.api.errors import NotFound, Unreachable
from wherry.api.extensions import LOOP_HEADER, REVISION_HEADER, TERM_HEADER
from wherry.api.kinds import Kind
from wherry.api.objects import Json, Key, Object, decode

from . import discovery, protocol
from .config import Config
from .instruments import Counter
from .protocol import (
    DeleteOptions,
    Filter,
    Listing,
    Patch,
    PatchStyle,
    Request,
    T,
    WatchDecoder,
    WatchEvent,
    WriteOptions,
)
from .writes import WriteLog, current_loop

log = logging.getLogger(__name__)

# A half-open connection looks like a quiet watch, but a real one gets a bookmark every minute.
# After a restart, a server may have thousands of handshakes to do. To give up would waste ours.
WATCH_TIMEOUT = aiohttp.ClientTimeout(total=None, connect=60, sock_read=90)
# aiohttp's `total` swallows a cancellation that comes as it runs out, so `send` keeps the time.
UNTIMED = aiohttp.ClientTimeout()
# Well below the server's, so that it never closes one as we reuse it. Connections are used in turn,
# so a kubelet's heartbeats keep all four of its own open.
KEEP_ALIVE_SECONDS = 50
# A gateway that was cut off and replaced has closed no connection. The kernel's probes find that
# out in seconds, and wake no process on either side. It also gives up on a silent address in 7 s.
TCP_PROBES = {"TCP_KEEPIDLE": 4, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 8, "TCP_SYNCNT": 2}
REQUESTS = Counter("rest_client_requests_total", "Answers from the API server.", "code", "method")


class Client:
    """Every failure is an `ApiError`. Use it in an `async with` block."""

    def __init__(self, config: Config, agent: str, *, deadline_seconds: float = 30) -> None:
        self.config = config
        self.writes = WriteLog()
        self.term: str | None = None  # While set, the store refuses our writes once we are deposed.
        self._agent = f"{agent}/{__version__}"
        self._deadline_seconds = deadline_seconds
        self._tls = config.tls()
        self._being_read: set[aiohttp.ClientResponse] = set()

    async def __aenter__(self) -> Self:
        self._http = self._new_session()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def drop_connections(self) -> None:
        """End every call and watch. When a heartbeat gets no answer, the rest are likely dead."""
        stale, self._http = self._http, self._new_session()
        for response in list(self._being_read):  # Closing the session would not wake their readers.
            response.close()
        await stale.close()

    async def get(self, kind: Kind[T], key: Key) -> T:
        return cast(T, await self.send(protocol.get(kind, key)))

    async def find(self, kind: Kind[T], key: Key) -> T | None:
        try:
            return await self.get(kind, key)
        except NotFound:
            return None

    async def kind_of(self, api_version: str, name: str) -> Kind[Object]:
        try:
            reply = await self.send(discovery.resources_in(api_version))
        except NotFound:
            reply = {}
        return discovery.kind_in(reply, api_version, name)

    async def list(self, kind: Kind[T], **where: Unpack[Filter]) -> Listing[T]:
        return protocol.listing(kind, await self.send(protocol.list_(kind, **where)))

    async def watch(
        self, kind: Kind[T], since: int | None = None, **where: Unpack[Filter]
    ) -> AsyncGenerator[WatchEvent[T]]:
        """Without `since` it begins with what exists. The server may end it at any time."""
        decoder = WatchDecoder[T]()
        async with self.open(protocol.watch(kind, since, **where), WATCH_TIMEOUT) as response:
            async for piece in response.content.iter_any():
                for line in decoder.feed(piece):
                    yield decoder.event(line)

    async def create(self, kind: Kind[T], thing: Object, **options: Unpack[WriteOptions]) -> T:
        return cast(T, await self.send(protocol.create(kind, thing, **options)))

    async def replace(self, kind: Kind[T], thing: Object, **options: Unpack[WriteOptions]) -> T:
        return cast(T, await self.send(protocol.replace(kind, thing, **options)))

    async def patch(
        self,
        kind: Kind[T],
        key: Key,
        change: Patch,
        style: PatchStyle = "merge",
        **options: Unpack[WriteOptions],
    ) -> T:
        return cast(T, await self.send(protocol.patch(kind, key, change, style, **options)))

    async def delete(self, kind: Kind[Object], key: Key, **options: Unpack[DeleteOptions]) -> Json:
        return cast(Json, await self.send(protocol.delete(kind, key, **options)))

    async def send(self, request: Request) -> Any:
        """The reply's JSON."""
        with self.writes.attempt(request.writes) as written:
            try:
                async with (
                    asyncio.timeout(self._deadline_seconds),
                    self.open(request, UNTIMED) as response,
                ):
                    written(int(response.headers.get(REVISION_HEADER, 0)))
                    return decode(await response.read())
            except TimeoutError as error:
                raise Unreachable(f"no answer from {self.config.server}: timed out") from error

    @asynccontextmanager
    async def open(
        self, request: Request, limits: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {**self.config.credentials(), **request.headers}
        if self.term and request.writes:
            headers[TERM_HEADER] = self.term
        if request.writes and (loop := current_loop.get()):
            headers[LOOP_HEADER] = quote(loop)
        try:
            async with self._http.request(
                request.method,
                URL(self.config.server + request.target, encoded=True),
                data=request.body,
                headers=headers,
                timeout=limits,
                server_hostname=self.config.server_name,
                allow_redirects=False,
            ) as response:
                REQUESTS.add(str(response.status), request.method)
                for text in protocol.warning_texts(response.headers.getall("warning", [])):
                    log.debug("%s %s: %s", request.method, request.path, text)
                self._being_read.add(response)
                try:
                    if response.status >= 300:
                        raise protocol.error_from(response.status, await response.read())
                    yield response
                finally:
                    self._being_read.discard(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "timed out"
            raise Unreachable(f"no answer from {self.config.server}: {cause}") from error

    def _new_session(self) -> aiohttp.ClientSession:
        """With no limit on connections, so that watches can never starve a heartbeat."""
        pool = aiohttp.TCPConnector(
            ssl=self._tls,
            limit=0,
            keepalive_timeout=KEEP_ALIVE_SECONDS,
            ttl_dns_cache=1,
            socket_factory=_probing_socket,
        )
        return aiohttp.ClientSession(
            connector=pool,
            headers={"user-agent": self._agent},
            skip_auto_headers=["accept-encoding"],
            cookie_jar=aiohttp.DummyCookieJar(),
        )


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in TCP_PROBES.items():
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made
