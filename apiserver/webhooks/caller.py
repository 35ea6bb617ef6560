"""Asking a server that a user has named, by URL or by Service, and reading its whole answer.

Whatever that server does, the call ends in time and in bounded memory, and every failure is a
`CallFailed` that says what happened. A webhook is shown no certificate of ours.
"""

import asyncio
import base64
import ssl
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import msgspec

from wherry.api.errors import ApiError
from wherry.api.kinds import SERVICES
from wherry.api.objects import Json, Object, decode, dig, encode, uid_of
from wherry.client.links import Link

from ..call import Server
from ..streams.dial import backend_of, dial
from ..streams.exchange import Exchange, Head, Headers
from .client_config import Endpoint

MOST_REPLY_BYTES = 8 << 20  # An object of the largest size, twice over in base64.
HANDSHAKE_SECONDS = 10


class CallFailed(Exception):
    """No usable answer came."""


@dataclass(frozen=True)
class Route:
    """The way to one process that answers for an endpoint."""

    peer: Hashable  # Connections are shared between routes with the same peer.
    connect: Callable[[], Awaitable[Link]]  # With TLS. Raises `CallFailed`.
    authority: str


async def post_review(
    server: Server,
    config: Object,
    review: Object,
    timeout_seconds: int,
    most_bytes: int = MOST_REPLY_BYTES,
) -> Json:
    """Send a review to a valid `clientConfig`. Of the answer, only that it is an object is sure."""
    endpoint = Endpoint.of(config)
    target = f"{endpoint.path or '/'}?timeout={timeout_seconds}s"
    attempt = f'Post "https://{endpoint.authority}{target}"'
    headers = [(b"content-type", b"application/json"), (b"accept", b"application/json")]
    try:
        async with asyncio.timeout(timeout_seconds):
            route = await route_to(server, endpoint)
            head, body = await ask(server, route, target, headers, encode(review), most_bytes)
    except TimeoutError:
        raise CallFailed(f"{attempt}: context deadline exceeded") from None
    except CallFailed as error:
        raise CallFailed(f"{attempt}: {error}") from error
    if head.code == 404:
        raise CallFailed("the server could not find the requested resource")
    if not 200 <= head.code < 300:
        why = f"an error on the server ({shown(body)}) has prevented the request from succeeding"
        raise CallFailed(f"{why} (status code {head.code})")
    try:
        answer = decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        answer = None
    if not isinstance(answer, dict):
        raise CallFailed(f"couldn't get version/kind; json parse error: it sent {shown(body)}")
    return answer


async def route_to(
    server: Server, endpoint: Endpoint, identity: Path | None = None, verify: bool = True
) -> Route:
    """`identity` is the path of a client certificate and its key, less `.crt` and `.key`."""
    context = _tls_context(endpoint.ca_bundle, identity, verify)
    place: Hashable = endpoint.host
    reach = partial(_connect, endpoint.host, endpoint.port)
    try:
        if endpoint.service:
            service = await server.store.lookup(SERVICES, endpoint.service)
            if dig(service, "spec.type") == "ExternalName":
                place = dig(service, "spec.externalName")
                reach = partial(_connect, str(place), endpoint.port)
            else:
                pod, port = await backend_of(server.store, endpoint.service, endpoint.port)
                place, reach = (uid_of(pod), port), partial(dial, server, pod, port)
    except ApiError as error:
        raise CallFailed(str(error).replace("services ", "service ", 1)) from error
    connect = partial(_secured, reach, context, endpoint.host)
    return Route((endpoint.authority, place, context), connect, endpoint.authority)


async def ask(
    server: Server,
    route: Route,
    target: str,
    headers: Headers,
    body: bytes | None = None,
    most_bytes: int = MOST_REPLY_BYTES,
) -> tuple[Head, bytes]:
    """A POST, or without a body a GET. The deadline is the caller's to set."""
    sent = [(b"host", route.authority.encode()), (b"user-agent", b"wherry-apiserver"), *headers]
    if body is not None:
        sent.append((b"content-length", b"%d" % len(body)))
    waiting = server.pool.take(route.peer)
    while True:
        link, head, keep = waiting or await route.connect(), None, False
        try:
            exchange = Exchange(link)
            await exchange.send_head("GET" if body is None else "POST", target, sent)
            await exchange.send_body(body or b"")
            head = await exchange.head()
            answer = await _whole_body(exchange, most_bytes)
            keep = exchange.leaves_link_usable
            return head, answer
        except (OSError, ApiError) as error:
            if head or not waiting:
                raise CallFailed(str(error) or "EOF") from error
            waiting = None  # It had been closed while it waited.
        finally:
            if keep:
                server.pool.give_back(route.peer, link)
            else:
                link.close()


def shown(body: bytes) -> str:
    """The start of an answer, fit for an error message."""
    return encode(body[:200].decode(errors="replace").strip()).decode()


async def _whole_body(exchange: Exchange, most_bytes: int) -> bytes:
    answer = bytearray()
    async for piece in exchange.body():
        answer += piece
        if len(answer) > most_bytes:
            raise CallFailed(f"its reply is larger than {most_bytes} bytes")
    return bytes(answer)


async def _connect(host: str, port: int) -> Link:
    try:
        return Link(*await asyncio.open_connection(host, port))
    except (OSError, ValueError) as error:
        refused = isinstance(error, ConnectionRefusedError)
        why = "connect: connection refused" if refused else error
        raise CallFailed(f"dial tcp {host}:{port}: {why}") from error


async def _secured(reach: Callable[[], Awaitable[Link]], tls: ssl.SSLContext, host: str) -> Link:
    try:
        link = await reach()
    except ApiError as error:
        raise CallFailed(str(error)) from error
    try:
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            await link.start_tls(tls, host)
    except BaseException as error:
        link.close()
        if isinstance(error, ssl.SSLCertVerificationError):
            why = f"x509: {error.verify_message}"
            raise CallFailed(f"tls: failed to verify certificate: {why}") from error
        if isinstance(error, OSError | ValueError):
            raise CallFailed(f"the TLS handshake failed: {str(error) or 'no answer'}") from error
        raise
    return link


@lru_cache(256)
def _tls_context(ca_bundle: str, identity: Path | None, verify: bool) -> ssl.SSLContext:
    """Not Python's strict default: it refuses the certificates that charts commonly generate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Go, any certificate is a root.
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif not ca_bundle:
        context.load_default_certs()
    else:
        try:
            pem = base64.b64decode(ca_bundle).decode("ascii", errors="ignore")
            context.load_verify_locations(cadata=pem)
        except (ssl.SSLError, ValueError) as error:
            why = "unable to load root certificates: unable to parse bytes as PEM block"
            raise CallFailed(why) from error
    if identity:
        try:
            context.load_cert_chain(f"{identity}.crt", f"{identity}.key")
        except OSError as error:
            raise CallFailed(f"cannot load the certificate {identity}.crt: {error}") from error
    return context
