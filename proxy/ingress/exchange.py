"""One request to one pod and its reply, both streamed.

A pod may close an idle connection just as we use it again, and then nobody knows whether it saw
the request. So only a request that can safely be sent twice goes over a connection that was used
before. Any other gets a new one, and is tried elsewhere only if that could not be made.
"""

import os
import socket
import sys
from contextlib import AsyncExitStack
from typing import NamedTuple, Self

import aiohttp
from aiohttp import web
from yarl import URL

from .backends import Target
from .headers import Headers, end_to_end

REPEATABLE = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"})
IDLE_SECONDS = 30
SILENCE_SECONDS = 4  # A pod that acknowledges nothing for this long has died with its node.
MOST_LINE_BYTES = 64 * 1024
NOT_HTTP = "did not answer in HTTP/1"
NO_ANSWER = "closed the connection without an answer"


class Outgoing(NamedTuple):
    request: web.Request
    path: str  # With the query, as the client wrote them.
    headers: Headers


class Failed(Exception):
    """The client has been sent nothing yet."""

    def __init__(self, what: str, may_retry: bool) -> None:
        super().__init__(what)
        self.may_retry = may_retry


class _Relayed(web.StreamResponse):
    absent: tuple[str, ...] = ()


class Exchange:
    async def __aenter__(self) -> Self:
        self._sessions = AsyncExitStack()
        pool = aiohttp.TCPConnector(
            limit=0, keepalive_timeout=IDLE_SECONDS, socket_factory=_watchful_socket
        )
        single_use = aiohttp.TCPConnector(limit=0, force_close=True)
        self._pooled = await self._sessions.enter_async_context(_session(pool))
        self._fresh = await self._sessions.enter_async_context(_session(single_use, _only_once))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._sessions.aclose()

    async def send(self, outgoing: Outgoing, to: Target, seconds: float) -> web.StreamResponse:
        """`seconds` is for connecting. After that, the pod has as long as the client will wait."""
        request = outgoing.request
        repeatable = request.method in REPEATABLE and not request.body_exists
        try:
            reply = await (self._pooled if repeatable else self._fresh).request(
                request.method,
                URL(f"http://{to}{outgoing.path}", encoded=True),
                headers=outgoing.headers,
                data=request.content.iter_any() if request.body_exists else None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(sock_connect=seconds),
            )
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise not_connected(error) from error
        except aiohttp.ClientResponseError as error:
            raise Failed(NOT_HTTP, may_retry=False) from error
        except (aiohttp.ClientError, OSError) as error:
            raise Failed(NO_ANSWER, repeatable) from error
        async with reply:
            return await _relay(request, reply)


def not_connected(error: OSError) -> Failed:
    cause = os.strerror(error.errno) if error.errno else "Connection timed out"
    return Failed(f"cannot be reached: {cause}", may_retry=True)


async def drop_invented_headers(request: web.Request, response: web.StreamResponse) -> None:
    """aiohttp fills in those that the pod left out. Its type would make a page a download."""
    if isinstance(response, _Relayed):
        for name in response.absent:
            response.headers.pop(name, None)


async def _relay(request: web.Request, reply: aiohttp.ClientResponse) -> web.StreamResponse:
    if reply.status == 101:
        raise Failed("switched protocols unasked", may_retry=False)
    passed = end_to_end(list(reply.headers.items()))
    response = _Relayed(status=reply.status, reason=reply.reason, headers=passed)
    response.absent = tuple(
        name for name in ("Content-Type", "Server") if name not in reply.headers
    )
    if request.version < aiohttp.HttpVersion11 and reply.content_length is None:
        response.force_close()
    try:
        await response.prepare(request)
        async for piece in reply.content.iter_any():
            await response.write(piece)
    except (aiohttp.ClientError, OSError):
        if request.transport:  # To end it properly would pass half a body off as a whole one.
            request.transport.abort()
    return response


def _session(
    connector: aiohttp.TCPConnector, *middlewares: aiohttp.ClientMiddlewareType
) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        middlewares=middlewares,
        auto_decompress=False,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=["Accept", "Accept-Encoding", "Content-Type", "User-Agent"],
        max_line_size=MOST_LINE_BYTES,
        max_field_size=MOST_LINE_BYTES,
    )


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would send a PUT again by itself, with what is left of its body."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise Failed(NO_ANSWER, may_retry=False) from error


def _watchful_socket(where: aiohttp.AddrInfoType) -> socket.socket:
    channel = socket.socket(*where[:3])
    if sys.platform == "linux":
        channel.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, SILENCE_SECONDS // 2)
        channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1)
        channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, SILENCE_SECONDS * 1000)
    return channel
