"""Takes each request, finds its backend, and tries that backend's pods until one answers."""

import asyncio
import logging
import re
import ssl
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from wherry.client.listening import BACKLOG, listeners
from wherry.rules.ingresses import Backend, Unusable, segments_of

from . import headers
from .backends import Backends, Target
from .certificates import Certificates
from .exchange import Exchange, Failed, Outgoing, drop_invented_headers
from .routing import Router
from .tunnel import tunnel

log = logging.getLogger(__name__)
# aiohttp logs a traceback for each malformed request, which would let any client fill the disk.
_UNHEARD = logging.Logger(f"{__name__}.malformed", logging.CRITICAL)

MOST_ATTEMPTS = 5
# A dead node's pods are silent, so the next is tried soon. The last hope is given longer.
HASTY_SECONDS, PATIENT_SECONDS = 1, 10
IDLE_SECONDS = 75
MOST_LINE_BYTES = 32 * 1024
_ABSOLUTE = re.compile(r"https?://([^/?]*)(.*)", re.I)

Send = Callable[[Outgoing, Target, float], Awaitable[web.StreamResponse]]


async def serve(
    router: Router,
    backends: Backends,
    certificates: Certificates,
    address: str,
    ports: tuple[int, int],
) -> None:
    async with Exchange() as exchange:

        @web.middleware  # Unlike a route, it gets every request, with its path untouched.
        async def handle(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await _handle(request, router, backends, exchange)

        app = web.Application(middlewares=[handle])
        app.on_response_prepare.append(drop_invented_headers)
        runner = web.AppRunner(
            app,
            access_log=None,
            logger=_UNHEARD,
            auto_decompress=False,
            handler_cancellation=True,
            keepalive_timeout=IDLE_SECONDS,
            max_line_size=MOST_LINE_BYTES,
            max_field_size=MOST_LINE_BYTES,
            shutdown_timeout=1,
        )
        await runner.setup()
        try:
            await _listen(runner, address, ports[0])
            await certificates.loaded()
            await _listen(runner, address, ports[1], certificates.front())
            await asyncio.get_running_loop().create_future()
        finally:
            await runner.cleanup()


async def _listen(
    runner: web.AppRunner, address: str, port: int, tls: ssl.SSLContext | None = None
) -> None:
    for each in listeners(address, port):
        await web.SockSite(runner, each, backlog=BACKLOG, ssl_context=tls).start()


async def _handle(
    request: web.Request, router: Router, backends: Backends, exchange: Exchange
) -> web.StreamResponse:
    authority, path = request.headers.get("Host", ""), request.raw_path
    if absolute := _ABSOLUTE.fullmatch(path):
        authority, path = absolute[1], "/" + absolute[2].removeprefix("/")
    if not (visit := headers.visit(request.remote or "", request.scheme, authority)):
        return _page(400, "the Host header is not a host and port")
    segments = segments_of(path.partition("?")[0])
    # With `..`, we and the backend could disagree on which path was asked for.
    if not path.startswith("/") or "#" in path or {".", ".."} & {*"/".join(segments).split("/")}:
        return _page(400, "a path must start with '/', and have no '.' or '..' in it")
    if not (backend := router.table().backend_for(visit.host, segments)):
        return _page(404, f'no Ingress has a rule for the host "{visit.host}" and this path')

    theirs = list(request.headers.items())
    ours = headers.for_backend(theirs, visit)
    send: Send = exchange.send
    if not request.body_exists and (protocol := headers.upgrade_of(theirs)):
        send, ours = tunnel, [*ours, ("Connection", "Upgrade"), ("Upgrade", protocol)]
    try:
        return await _try_in_turn(backends, backend, send, Outgoing(request, path, ours))
    except Unusable as why:
        return _page(503, str(why))
    except Exception:
        log.exception("cannot pass on a request for %s", backend.service)
        raise


async def _try_in_turn(
    backends: Backends, backend: Backend, send: Send, outgoing: Outgoing
) -> web.StreamResponse:
    tried: list[Target] = []
    while True:
        untried = backends.choose(backend, tried)
        target = untried or tried[0]  # It may just be slow to accept.
        tried.append(target)
        is_last = untried is None or len(tried) == MOST_ATTEMPTS
        try:
            return await send(outgoing, target, PATIENT_SECONDS if is_last else HASTY_SECONDS)
        except Failed as failure:
            if is_last or not failure.may_retry:
                return _page(502, f"{target} of the Service {backend.service} {failure}")


def _page(code: int, why: str) -> web.Response:
    text = f"{code} {HTTPStatus(code).phrase}: {why}\n"
    extra = {"Server": "wherry", "X-Content-Type-Options": "nosniff"}
    return web.Response(status=code, text=text, headers=extra)
