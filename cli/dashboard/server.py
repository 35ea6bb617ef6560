"""The dashboard's web server: the page's files, the board's news, and details on request."""

import asyncio
import logging
import os
import secrets
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler

from wherry.api.errors import ApiError, BadRequest
from wherry.api.kinds import PODS
from wherry.api.objects import encode
from wherry.client import informer, protocol
from wherry.client.asynchronous import Client
from wherry.failure import Failure

from ..connection import Connection
from ..terminal import say
from . import details, guard
from .board import Board

PAGE = Path(__file__).with_name("page")
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
MOST_NAMES, LOG_LINES = 12, 300


async def serve(connection: Connection, port: int, browser: bool) -> None:
    async with Client(connection.config, "wherry-dashboard") as client:
        board = Board(client, connection.namespace)
        await board.find_rights()
        site = Site(connection, client, board)
        runner = web.AppRunner(site.app(), shutdown_timeout=0.1, handler_cancellation=True)
        await runner.setup()
        try:
            await _listen(runner, port)
            site.port = runner.addresses[0][1]
            root = f"http://127.0.0.1:{site.port}"
            say(f"The dashboard is at {root}/{site.token}/\nPress Ctrl-C to stop it.")
            if browser:
                link = f"{root}/{site.new_ticket()}"
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            informer.log.setLevel(logging.ERROR)  # The page tells when the server is away.
            await board.run()
        finally:
            await runner.cleanup()


async def _listen(runner: web.AppRunner, port: int) -> None:
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise Failure(
            f"cannot listen on 127.0.0.1:{port}: {cause}. Choose another --port."
        ) from error


class Site:
    def __init__(self, connection: Connection, client: Client, board: Board) -> None:
        self.token, self.port = secrets.token_urlsafe(24), 0
        self._connection, self._client, self._board = connection, client, board
        self._ticket = ""
        self._files = {each.name: each for each in PAGE.iterdir() if each.suffix in TYPES}

    def new_ticket(self) -> str:
        """Leads to the page once. A browser's command line is open to the machine's other users."""
        self._ticket = secrets.token_urlsafe(24)
        return self._ticket

    def app(self) -> web.Application:
        @web.middleware
        async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
            refusal = self._turned_away(request)
            return await _worded(request, handler) if refusal is None else refusal

        async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
            response.headers.update(guard.HEADERS)

        app = web.Application(middlewares=[guarded])
        app.on_response_prepare.append(add_headers)
        for each in self.news, self.plots, self.why, self.trace, self.yaml, self.log:
            app.router.add_get(f"/{self.token}/api/{each.__name__}", each)
        app.router.add_get(f"/{self.token}/{{file:[^/]*}}", self.file)
        return app

    def _turned_away(self, request: web.Request) -> web.Response | None:
        if objection := guard.objection(request.headers, self.port):
            return web.Response(status=403, text=objection)
        if guard.begins_with(request.path, self._ticket):
            self._ticket = ""
        elif not guard.begins_with(request.path, self.token):
            return web.Response(status=403, text="Open the link that 'wherry dashboard' printed.")
        elif request.path != f"/{self.token}":
            return None
        return web.Response(status=303, headers={"location": f"/{self.token}/"})

    async def file(self, request: web.Request) -> web.Response:
        if not (path := self._files.get(request.match_info["file"] or "index.html")):
            raise web.HTTPNotFound
        return web.Response(
            body=path.read_bytes(), content_type=TYPES[path.suffix], charset="utf-8"
        )

    async def news(self, request: web.Request) -> web.StreamResponse:
        await self._board.filled.wait()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        context = {"server": self._client.config.server, "begin": self._connection.chosen_namespace}
        with self._board.subscription() as news, suppress(ConnectionError):
            await response.write(b"retry: 500\ndata: %b\n\n" % encode(context))
            while data := await news.get():
                await response.write(b"data: %b\n\n" % data)
        return response

    async def plots(self, request: web.Request) -> web.Response:
        return _json(self._board.plots.of(request.query.get("uid", "")))

    async def why(self, request: web.Request) -> web.Response:
        return _json(await asyncio.to_thread(details.why, self._connection.client, _names(request)))

    async def trace(self, request: web.Request) -> web.Response:
        name = _names(request)[0]
        return _json(await asyncio.to_thread(details.trace, self._connection.client, name))

    async def yaml(self, request: web.Request) -> web.Response:
        name = _names(request)[0]
        return _json(await asyncio.to_thread(details.yaml, self._connection.client, name))

    async def log(self, request: web.Request) -> web.StreamResponse:
        pod, previous = _names(request)[0], request.query.get("previous") == "true"
        query = {"container": request.query.get("container"), "tailLines": LOG_LINES}
        query |= {"previous": previous, "follow": not previous}
        asked = protocol.Request("GET", protocol.path(PODS, pod.namespace, pod.name, "log"), query)
        async with self._client.open(asked, aiohttp.ClientTimeout(connect=10)) as source:
            response = web.StreamResponse(headers={"content-type": "text/plain; charset=utf-8"})
            await response.prepare(request)
            with suppress(ConnectionError, aiohttp.ClientError):
                async for piece in source.content.iter_any():
                    await response.write(piece)
            return response


async def _worded(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ApiError as error:
        return web.Response(status=error.code, text=error.message)
    except Failure as error:
        return web.Response(status=400, text=str(error))


def _names(request: web.Request) -> list[details.Name]:
    """The query repeats its four parameters for each object."""
    columns = [request.query.getall(key, []) for key in ("apiVersion", "kind", "namespace", "name")]
    if len({len(each) for each in columns}) > 1 or not 0 < len(columns[0]) <= MOST_NAMES:
        raise BadRequest(f"name 1 to {MOST_NAMES} objects by apiVersion, kind, namespace and name")
    return [details.Name(*each) for each in zip(*columns, strict=True)]


def _json(content: Any) -> web.Response:
    return web.Response(body=encode(content), content_type="application/json")
