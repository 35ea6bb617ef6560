"""A component's own port, with `/metrics`, and the Endpoints object that says where it is.

The control plane has no pods, so that object is how Prometheus finds it, and how the API server
finds the metrics APIs. A component whose port cannot be opened does its work without it.
It is no EndpointSlice, since Prometheus before 2.35 cannot read those.
"""

import asyncio
import logging
import socket
import ssl
from collections.abc import Awaitable, Callable
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from wherry.api.errors import ApiError, Forbidden, Invalid, MethodNotAllowed, NotFound
from wherry.api.kinds import ENDPOINTS
from wherry.api.metrics import ADDRESS_ANNOTATION
from wherry.api.objects import Json, Key, Object, annotations_of, encode
from wherry.api.selectors import field_term

from .access import Access
from .asynchronous import Client
from .backoff import Backoff
from .informer import Informer
from .instruments import CONTENT_TYPE, own_metrics

if TYPE_CHECKING:
    from aiohttp import web

log = logging.getLogger(__name__)

COMPONENT_LABEL = "wherry.dev/component"
NAMESPACE = "kube-system"
RETRY = Backoff(first_seconds=0.05, most_seconds=2)

Api = Callable[["web.BaseRequest", Object], Awaitable[Object]]  # The second is the caller.


class MetricsPort:
    def __init__(self, client: Client, credentials: Path, component: str, port: int) -> None:
        self.api: Api | None = None  # Answers for the paths under /apis/.
        self._client, self._credentials = client, credentials
        self._component, self._port = component, port
        self._access = Access(client)

    async def run(self, identity: str = "", address: str = "") -> None:
        """With an identity, it is announced under that name."""
        address = address or await own_address(self._client.config.server)
        shared = ip_address(address).is_loopback  # By all clusters of local processes.
        try:
            listener = await asyncio.get_running_loop().create_server(
                lambda: self._http(),
                address,
                0 if shared else self._port,
                ssl=serving_tls(self._credentials),
            )
        except OSError as error:
            log.warning("no metrics are served, with the keys in %s: %s", self._credentials, error)
            return
        try:
            if identity:
                port = listener.sockets[0].getsockname()[1]
                await self._announce(announcement(self._component, identity, address, port))
            await asyncio.Event().wait()
        finally:
            listener.close()

    @cached_property
    def _http(self) -> "web.Server":
        """Made for the first connection: most components are never scraped."""
        from aiohttp import web

        async def handle(request: web.BaseRequest) -> web.Response:
            try:
                code, (body, media_type) = 200, await self._answer(request)
            except ApiError as error:
                code, body, media_type = error.code, encode(error.status()), "application/json"
            return web.Response(status=code, body=body, headers={"content-type": media_type})

        return web.Server(handle, access_log=None, handler_cancellation=True)

    async def _answer(self, request: "web.BaseRequest") -> tuple[bytes, str]:
        user = await self._access.authenticate(
            request.get_extra_info("peercert"), request.headers.get("authorization", "")
        )
        if request.method not in ("GET", "HEAD"):
            raise MethodNotAllowed(
                "the server does not allow this method on the requested resource"
            )
        if self.api and request.path.startswith("/apis/"):
            return encode(await self.api(request, user)), "application/json"
        if request.path != "/metrics":
            raise NotFound(f"{self._component} serves /metrics, and has no {request.path:.200}")
        await self._access.authorize_path(user, request.path)
        return own_metrics(), CONTENT_TYPE

    async def _announce(self, wanted: Json) -> None:
        """For as long as we run, whoever deletes it."""
        key = Key(NAMESPACE, wanted["metadata"]["name"])
        by_name = field_term("metadata.name", key.name)
        own = Informer(self._client, ENDPOINTS, namespace=NAMESPACE, fields=by_name)
        missing = asyncio.Event()
        own.listen(lambda _old, new: None if new else missing.set())
        if await self._publish(key, wanted):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(own.run(), name="own-endpoints")
                while await missing.wait():
                    missing.clear()
                    await self._publish(key, wanted)

    async def _publish(self, key: Key, wanted: Json) -> bool:
        failures = 0
        while True:
            try:
                await self._client.patch(
                    ENDPOINTS, key, wanted, "apply", manager=self._component, force=True
                )
                return True
            except (Forbidden, Invalid) as error:
                log.warning("our metrics at %s go unannounced: %s", address_in(wanted), error)
                return False
            except ApiError:
                failures += 1
                await asyncio.sleep(RETRY.delay(failures))


def announcement(component: str, identity: str, address: str, port: int) -> Json:
    """An endpoint cannot be on loopback, so the annotation has the address as well."""
    subset = {"addresses": [{"ip": address}], "ports": [{"name": "metrics", "port": port}]}
    return {
        "apiVersion": ENDPOINTS.api_version,
        "kind": ENDPOINTS.name,
        "metadata": {
            "namespace": NAMESPACE,
            "name": identity,
            "labels": {COMPONENT_LABEL: component},
            "annotations": {ADDRESS_ANNOTATION: f"{address}:{port}"},
        },
        "subsets": [] if ip_address(address).is_loopback else [subset],
    }


def address_in(announced: Object) -> str:
    return annotations_of(announced).get(ADDRESS_ANNOTATION, "")


def serving_tls(credentials: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(credentials / "tls.crt", credentials / "tls.key")
    context.load_verify_locations(credentials / "ca.crt")
    context.verify_mode = ssl.CERT_OPTIONAL  # A caller may bring a token instead.
    return context


async def own_address(server: str) -> str:
    """Connecting a UDP socket sends nothing, but makes the kernel choose a source address."""
    url = urlsplit(server)
    while True:
        try:
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
                probe.connect((url.hostname, url.port or 443))
                return str(probe.getsockname()[0])
        except OSError:  # Its name resolves only once its container runs.
            await asyncio.sleep(0.2)
