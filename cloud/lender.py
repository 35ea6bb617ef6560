"""Lends the host's images to nodes: `GET /images?reference=REF`.

200 streams what `docker save` writes, with the host's id of the image as its ETag; 304 says that
the node has that one already; 404 that the host lacks it. Nothing is ever pulled, and whoever may
not borrow an image does not learn whether the host has it.
"""

import asyncio
import logging
import ssl
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import Protocol

from aiohttp import web

from wherry.api.errors import ApiError, BadRequest, NotFound, Unavailable
from wherry.api.objects import encode
from wherry.client.asynchronous import Client
from wherry.failure import Failure
from wherry.rules.images import qualified

from .borrowers import Borrowers
from .engine import EngineError

log = logging.getLogger(__name__)


class Images(Protocol):
    async def image_id(self, reference: str) -> str | None: ...

    def saved(self, reference: str) -> AsyncGenerator[bytes]: ...


class Lender:
    def __init__(
        self, client: Client, images: Images, credentials: Path, address: str, port: int
    ) -> None:
        self._borrowers, self._images = Borrowers(client), images
        self._credentials, self._address, self._port = credentials, address, port

    async def run(self) -> None:
        app = web.Application()
        app.router.add_get("/images", self._answer, allow_head=False)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, self._address, self._port, ssl_context=self._tls()).start()
            await asyncio.Future()
        except OSError as error:
            raise Failure(f"cannot lend images on {self._address}:{self._port}: {error}") from error
        finally:
            await runner.cleanup()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        try:
            return await self._lend(request)
        except (ApiError, EngineError) as error:
            refusal = error if isinstance(error, ApiError) else Unavailable(str(error))
            body = encode(refusal.status())
            return web.Response(status=refusal.code, body=body, content_type="application/json")

    async def _lend(self, request: web.Request) -> web.StreamResponse:
        node = await self._borrowers.node_of(request.headers.get("authorization", ""))
        if not (reference := qualified(request.query.get("reference", ""))):
            raise BadRequest("the parameter `reference` is not an image's reference")
        await self._borrowers.check_use(node, reference)
        if not (image_id := await self._images.image_id(reference)):
            raise NotFound(f"the host's Docker has no image {reference}")
        headers = {"etag": f'"{image_id}"'}
        held = request.headers.get("if-none-match", "").split(",")
        if image_id in (each.strip().removeprefix("W/").strip('"') for each in held):
            return web.Response(status=304, headers=headers)
        # By name, or it would arrive without one. If it was rebuilt this instant, the ETag is the
        # older one, and the node will merely borrow it again.
        log.info("lending %s to %s", reference, node)
        async with aclosing(self._images.saved(reference)) as pieces:
            return await _stream(request, headers, pieces)

    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self._credentials / "tls.crt", self._credentials / "tls.key")
        return context


async def _stream(
    request: web.Request, headers: dict[str, str], pieces: AsyncGenerator[bytes]
) -> web.StreamResponse:
    first = await anext(pieces, b"")  # Until now, a failure can still be told as one.
    response = web.StreamResponse(headers={**headers, "content-type": "application/x-tar"})
    try:
        await response.prepare(request)
        await response.write(first)
        async for piece in pieces:
            await response.write(piece)
    except (EngineError, ConnectionError) as error:
        log.warning("an image was cut short: %s", error)
        if request.transport:
            request.transport.abort()  # A proper end would pass half an image for a whole one.
    return response
