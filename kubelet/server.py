"""The kubelet's port, through which the API server reaches into pods.

Every request is authenticated and authorized before anything is looked up for it. A new route is a
method and a line in `listen`. Simulated nodes share one port.
"""

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

from aiohttp import web

from wherry.api import times
from wherry.api.errors import (
    ApiError,
    BadRequest,
    MethodNotAllowed,
    NotFound,
    Unavailable,
    not_found,
)
from wherry.api.extensions import kubelet_host_name
from wherry.api.kinds import PODS
from wherry.api.objects import Key, encode, uid_of
from wherry.client.access import Access
from wherry.client.monitoring import serving_tls
from wherry.failure import Failure

from .kubelet import Kubelet
from .logs import parse_request, run_to_read
from .runtime import RuntimeFailure
from .scraping import Scraper
from .stats_routes import StatsRoutes
from .streams.machine import Streams
from .streams.routes import StreamRoutes
from .worker import PodWorker

VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
SUBRESOURCES = {"metrics": "metrics", "stats": "stats"}  # By a path's first step. Else `proxy`.
MOST_LINE_BYTES = 256 << 10  # A command is in the URL, and may be a whole script.
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Server:
    def __init__(self, access: Access, kubelets: Sequence[Kubelet], scraper: Scraper) -> None:
        self._access, self._kubelets, self._scraper = access, kubelets, scraper
        self._server_names = WeakKeyDictionary[object, str | None]()  # By TLS connection.

    @asynccontextmanager
    async def listen(self, address: str, port: int, credentials: Path) -> AsyncIterator[int]:
        """Yields the port, which the system chooses if it is 0."""

        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await self._guard(request, handler)

        app = web.Application(middlewares=[guard])
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/pods", self._pods)
        app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._logs)
        StreamRoutes(self._find_pod, self._find_node, self._streams_of).add_to(app.router)
        StatsRoutes(self._kubelets, self._scraper, self._node_asked_for).add_to(app.router)
        runner = web.AppRunner(
            app,
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=0.1,
            max_line_size=MOST_LINE_BYTES,
        )
        await runner.setup()
        try:
            try:
                tls = serving_tls(credentials)
                tls.sni_callback = self._note_server_name
                await web.TCPSite(runner, address, port, ssl_context=tls).start()
            except OSError as error:
                raise Failure(
                    f"cannot serve on {address}:{port} with the keys in {credentials}: {error}"
                ) from error
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()

    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            user = await self._access.authenticate(
                request.get_extra_info("peercert"), request.headers.get("authorization", "")
            )
            subresource = SUBRESOURCES.get(request.path[1:].partition("/")[0], "proxy")
            kubelet = self._kubelets[0] if len(self._kubelets) == 1 else self._host_of(request)
            node = kubelet.settings.name if kubelet else ""
            # A WebSocket begins with a GET, but the right to read must not give a shell.
            verb = "create" if "upgrade" in request.headers else VERBS.get(request.method, "get")
            await self._access.authorize(user, verb, node, subresource)
            return await handler(request)
        except web.HTTPNotFound:
            return _refusal(NotFound(f"the kubelet has no {request.path}"))
        except web.HTTPMethodNotAllowed:
            return _refusal(MethodNotAllowed(f"{request.path} does not take {request.method}"))
        except RuntimeFailure as error:
            return _refusal(ApiError(str(error)))
        except ApiError as error:
            return _refusal(error)

    def _note_server_name(self, connection: object, name: str | None, _: ssl.SSLContext) -> None:
        self._server_names[connection] = name

    def _node_asked_for(self, request: web.Request) -> Kubelet | None:
        """Of simulated nodes, the one whose certificate the caller expected."""
        if len(self._kubelets) == 1:
            return self._kubelets[0]
        name = self._server_names.get(request.get_extra_info("ssl_object", self))
        named = (each for each in self._kubelets if kubelet_host_name(each.settings.name) == name)
        return next(named, None)

    def _host_of(self, request: web.Request) -> Kubelet | None:
        return next((each for each in self._kubelets if each.pods.get(_pod_key(request))), None)

    def _find_pod(self, request: web.Request) -> tuple[Kubelet, PodWorker | None]:
        """A pod has no worker until it is admitted."""
        kubelet = self._host_of(request)
        if not kubelet or not (pod := kubelet.pods.get(_pod_key(request))):
            raise not_found(PODS, request.match_info["pod"])
        return kubelet, kubelet.workers.get(uid_of(pod))

    def _find_node(self) -> Kubelet:
        if not self._kubelets:
            raise Unavailable("the kubelet is starting")
        return self._kubelets[0]

    def _streams_of(self, kubelet: Kubelet) -> Streams:
        if kubelet.runtime.simulated:
            raise BadRequest(
                "the node is simulated: its pods run no program and have no network to connect to"
            )
        return self._real_streams

    @cached_property
    def _real_streams(self) -> Streams:
        from .linux.streams import DockerStreams  # Simulated nodes need neither Linux nor the SDK.

        return DockerStreams()

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def _pods(self, _: web.Request) -> web.Response:
        workers = [worker for kubelet in self._kubelets for worker in kubelet.workers.values()]
        items = [{**worker.pod, "status": worker.status} for worker in workers]
        listing = {"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": items}
        return web.Response(body=encode(listing), content_type="application/json")

    async def _logs(self, request: web.Request) -> web.StreamResponse:
        wanted, name = parse_request(request.query, times.now()), request.match_info["container"]
        kubelet, worker = self._find_pod(request)
        if not worker:
            pod = request.match_info["pod"]
            raise BadRequest(f'container "{name}" in pod "{pod}" is waiting to start')
        runs = worker.facts.runs.get(name, ())
        run = run_to_read(worker.pod, worker.status, name, runs, wanted.previous)
        response, left = (
            web.StreamResponse(headers={"content-type": "text/plain"}),
            wanted.limit_bytes,
        )
        async with aclosing(kubelet.runtime.logs(run.id, wanted.query)) as pieces:
            piece: bytes | None = await anext(pieces, b"")  # A refusal must come before the 200.
            await response.prepare(request)
            with suppress(ConnectionError, RuntimeFailure):
                while piece is not None:
                    await response.write(piece[:left])
                    if left is not None and (left := left - len(piece)) <= 0:
                        break
                    piece = await anext(pieces, None)
        return response


def _pod_key(request: web.Request) -> Key:
    return Key(request.match_info.get("namespace", ""), request.match_info.get("pod", ""))


def _refusal(error: ApiError) -> web.Response:
    body = encode(error.status())
    return web.Response(status=error.code, body=body, content_type="application/json")
