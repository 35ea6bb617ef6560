"""TLS and HTTP by uvicorn, with what it lacks: client certificates, upgrades, header limits."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp, Send
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from wherry.api.errors import ApiError, BadRequest, TooLarge
from wherry.api.objects import encode
from wherry.client.links import Link, taken_over
from wherry.client.listening import BACKLOG, listeners
from wherry.failure import Failure

from .auth import front_proxy
from .settings import Settings

MOST_HEAD_BYTES = 64 << 10
IDLE_SECONDS = 120  # Above the clients' own, so that we never close a connection as they reuse it.
DRAIN_SECONDS = 2


@dataclass
class _Ended:
    """In place of uvicorn's state of a request, for a handler that outlives its connection."""

    transport: asyncio.Transport
    message_event: asyncio.Event = field(default_factory=asyncio.Event)
    disconnected: bool = True
    response_complete: bool = True


class Connection(HttpToolsProtocol):
    """The application finds it in `scope["connection"]`."""

    certificate: bytes | None = None  # The client's, in DER, once TLS has verified it.
    _head_bytes: int | None = 0  # None while a request's body is being read.
    _is_upgraded = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.certificate = transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        self._close_when_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        """The last request refers back to us, and that loop would hold 300 KiB of TLS buffers."""
        super().connection_lost(exc)
        self._unset_keepalive_if_required()
        self.scope, self.cycle = cast(Any, None), cast(Any, _Ended(self.transport))

    def data_received(self, data: bytes) -> None:
        self._head_ended = False
        super().data_received(data)
        if self._head_bytes is not None and not self._head_ended:
            self._head_bytes += len(data)
            self._close_when_idle()
            if self._head_bytes > MOST_HEAD_BYTES:
                self._refuse(TooLarge(f"the URL and headers may have {MOST_HEAD_BYTES} bytes"))

    def on_headers_complete(self) -> None:
        self._head_bytes, self._head_ended = None, True
        if len(self.url) + sum(len(k) + len(v) for k, v in self.headers) > MOST_HEAD_BYTES:
            self._refuse(TooLarge(f"the URL and headers may have {MOST_HEAD_BYTES} bytes"))
            raise OverflowError  # Stops the parser.
        cast(dict[str, Any], self.scope)["connection"] = self
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes, self._head_ended = 0, True
        super().on_message_complete()

    @asynccontextmanager
    async def upgraded(
        self, send: Send, headers: Sequence[tuple[bytes, bytes]]
    ) -> AsyncIterator[Link]:
        """Answer with 101, and hand over the connection. It is closed afterwards."""
        self.cycle.disconnected = self._is_upgraded = True  # uvicorn now writes nothing more.
        self._unset_keepalive_if_required()
        await send({"type": "http.response.start", "status": 101})  # For the audit log.
        with taken_over(self.transport) as link:
            self.flow.resume_reading()
            lines = b"".join(b"%b: %b\r\n" % pair for pair in headers)
            await link.write(STATUS_LINE[101] + lines + b"\r\n")
            yield link

    def cut_off(self) -> None:
        """End a reply half-way, so that the client can tell. It still gets what was sent."""
        self.cycle.disconnected = True
        self.transport.close()

    def shutdown(self) -> None:
        if self._is_upgraded:  # A shell may never end by itself.
            self.transport.abort()
        else:
            super().shutdown()

    def send_400_response(self, msg: str) -> None:
        self._refuse(BadRequest("this is not a valid HTTP/1.1 request"))

    def _refuse(self, error: ApiError) -> None:
        if not self.transport.is_closing():
            body = encode(error.status())
            head = b"content-type: application/json\r\ncontent-length: %d\r\n" % len(body)
            self.transport.write(
                STATUS_LINE[error.code] + head + b"connection: close\r\n\r\n" + body
            )
            self.transport.close()

    def _close_when_idle(self) -> None:
        self._unset_keepalive_if_required()
        self.timeout_keep_alive_task = self.loop.call_later(IDLE_SECONDS, self.transport.abort)


async def listen(app: ASGIApp, settings: Settings, end_streams: Callable[[], object]) -> None:
    """Serve until cancelled. uvicorn would then wait for every watch, so they are ended first."""
    config = uvicorn.Config(
        app,
        settings.bind,
        settings.port,
        http=Connection,
        backlog=BACKLOG,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    config.load()
    config.ssl = _tls(settings)
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    try:
        sockets = listeners(settings.bind, settings.port)
    except OSError as error:
        raise Failure(f"cannot listen on {settings.bind}:{settings.port}: {error}") from error
    await server.startup(sockets)
    try:
        await asyncio.Future()
    finally:
        end_streams()
        await server.shutdown()


def _tls(settings: Settings) -> ssl.SSLContext:
    folder = settings.credentials
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.crt")
    if (of_proxies := folder / front_proxy.AUTHORITY).exists():
        context.load_verify_locations(of_proxies)
    context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    context.verify_mode = ssl.CERT_OPTIONAL
    context.set_alpn_protocols(["http/1.1"])
    return context
