"""The kubelet's routes that lead into pods: what each request means, and whether it can be had now.

A pod is found by its name, and its address is the one that we gave it. Callers name only ports.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from aiohttp import web

from wherry.api.channels import port_number
from wherry.api.errors import ApiError, BadRequest, Unavailable
from wherry.api.objects import key_of, name_of, uid_of
from wherry.client.links import Link, splice

from ..facts import containers_by_name
from ..kubelet import Kubelet
from ..runtime import RuntimeFailure
from ..worker import PodWorker
from . import carriers, forwarding, sessions
from .machine import Streams

LOOPBACK = ("127.0.0.1", "::1")


class StreamRoutes:
    def __init__(
        self,
        find_pod: Callable[[web.Request], tuple[Kubelet, PodWorker | None]],
        find_node: Callable[[], Kubelet],
        streams_of: Callable[[Kubelet], Streams],
    ) -> None:
        self._find_pod, self._find_node, self._streams_of = find_pod, find_node, streams_of

    def add_to(self, router: web.UrlDispatcher) -> None:
        for method in "GET", "POST":
            router.add_route(method, "/exec/{namespace}/{pod}/{container}", self._exec)
            router.add_route(method, "/attach/{namespace}/{pod}/{container}", self._attach)
            router.add_route(method, "/portForward/{namespace}/{pod}", self._port_forward)
        router.add_post("/dial/{namespace}/{pod}/{port}", self._dial_pod)
        router.add_post("/dial/{port}", self._dial_node)

    async def _exec(self, request: web.Request) -> web.StreamResponse:
        wanted, command = sessions.parse_wanted(request.query), request.query.getall("command", [])
        if not command:
            raise BadRequest("you must specify at least one command for the container")
        streams, run = self._running(request)
        return await sessions.serve(request, wanted, partial(streams.execute, run, command, wanted))

    async def _attach(self, request: web.Request) -> web.StreamResponse:
        wanted = sessions.parse_wanted(request.query)
        streams, run = self._running(request)
        return await sessions.serve(request, wanted, partial(streams.attach, run, wanted))

    async def _port_forward(self, request: web.Request) -> web.StreamResponse:
        streams, kubelet, worker = self._with_network(request)

        async def connect(port: int) -> Link:
            try:
                sandbox, address = _network_of(kubelet, worker)
                return await streams.connect(sandbox, [*LOOPBACK, address], port)
            except RuntimeFailure as error:
                pod = f"pod {key_of(worker.pod)}, uid {uid_of(worker.pod)}"
                raise RuntimeFailure(f"error forwarding port {port} to {pod}: {error}") from error

        return await forwarding.serve(request, connect)

    async def _dial_pod(self, request: web.Request) -> web.StreamResponse:
        """Its own address comes first: a server may trust what comes from its loopback."""
        streams, kubelet, worker = self._with_network(request)
        sandbox, address = _network_of(kubelet, worker)
        return await _dial(request, streams, sandbox, [address, *LOOPBACK])

    async def _dial_node(self, request: web.Request) -> web.StreamResponse:
        kubelet = self._find_node()
        return await _dial(request, self._streams_of(kubelet), None, [kubelet.settings.address])

    def _running(self, request: web.Request) -> tuple[Streams, str]:
        (kubelet, worker), name = self._find_pod(request), request.match_info["container"]
        streams = self._streams_of(kubelet)
        if worker and name not in containers_by_name(worker.pod):
            raise BadRequest(f"container {name} is not valid for pod {name_of(worker.pod)}")
        runs = worker.facts.runs.get(name) if worker else None
        if not runs or runs[0].exit:
            why = "it has ended" if runs else "it has not started yet"
            raise ApiError(f'container not found ("{name}"): {why}')
        return streams, runs[0].id

    def _with_network(self, request: web.Request) -> tuple[Streams, Kubelet, PodWorker]:
        kubelet, worker = self._find_pod(request)
        streams = self._streams_of(kubelet)
        if not (worker and worker.facts.sandbox and worker.facts.sandbox.ready):
            raise Unavailable(f"pod {request.match_info['pod']} is not running")
        return streams, kubelet, worker


def _network_of(kubelet: Kubelet, worker: PodWorker) -> tuple[str | None, str]:
    """The sandbox to connect from, and the pod's address. Both can change while a tunnel lasts."""
    if not (sandbox := worker.facts.sandbox) or not sandbox.ready:
        raise RuntimeFailure("the pod is not running")
    return (sandbox.id, sandbox.address) if sandbox.address else (None, kubelet.settings.address)


async def _dial(
    request: web.Request, streams: Streams, sandbox: str | None, hosts: list[str]
) -> web.StreamResponse:
    """One plain connection. We agree to the upgrade only once the port has answered."""
    protocol = carriers.upgrade_of(request, ["tcp"])
    if not (port := port_number(request.match_info["port"])):
        raise BadRequest(f"invalid port {request.match_info['port'][:100]!r}")
    try:
        backend = await streams.connect(sandbox, hosts, port)
    except RuntimeFailure as error:
        raise Unavailable(str(error)) from error
    with backend, suppress(OSError):
        async with carriers.accept_raw(request, protocol, {}) as caller:
            await splice(caller, backend)
    return web.Response()
