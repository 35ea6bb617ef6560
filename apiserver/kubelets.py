"""Reaching a pod's kubelet, which is where its logs are."""

import ssl
from collections.abc import AsyncGenerator, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from starlette.types import ASGIApp

from wherry.api.errors import BadRequest, Unavailable, not_found
from wherry.api.extensions import kubelet_host_name
from wherry.api.kinds import NODES, PODS, Kind
from wherry.api.objects import Key, dig, name_of
from wherry.api.times import parse_time
from wherry.api.types import Node, Pod
from wherry.client.protocol import error_from
from wherry.rules.pods import node_name

from .call import Call
from .field_errors import FieldError, invalid, not_allowed, refusal
from .options import integer
from .replies import Reply, Streamed
from .resource import Stream
from .target import is_true

CONNECT_SECONDS = 5
LOG_FLAGS = ("follow", "previous", "timestamps")
LOG_NUMBERS = {"sinceSeconds": 1, "tailLines": 0, "limitBytes": 1}  # And the least of each.


async def _open_log(call: Call) -> ASGIApp:
    store, key = call.server.store, call.target.key
    if faults := list(_log_faults(call.query)):
        raise refusal(Kind("v1", "PodLogOptions", ""), key.name, faults)
    if not (pod := await store.get(PODS, key)):
        raise not_found(PODS, key.name)
    container = chosen_container(pod, call.query.get("container"))
    if not node_name(pod):
        return Reply(b"", 204)
    if not (node := store.peek(NODES, Key("", node_name(pod)))):
        raise not_found(NODES, node_name(pod))
    query = {name: "true" for name in LOG_FLAGS if is_true(call.query.get(name))}
    query |= {
        name: call.query[name] for name in (*LOG_NUMBERS, "sinceTime") if call.query.get(name)
    }
    path = "/".join(quote(step, safe="") for step in ("containerLogs", *key, container))
    return Streamed(await call.server.kubelets.read(node, f"/{path}", query), "text/plain")


LOG = Stream("log", _open_log)


def chosen_container(pod: Pod, asked: str | None) -> str:
    spec = pod["spec"]
    main = [each["name"] for each in spec["containers"]]
    others = [*spec.get("initContainers", ()), *spec.get("ephemeralContainers", ())]
    names = main + [each["name"] for each in others]
    if not asked and len(main) > 1:
        raise BadRequest(
            f"a container name must be specified for pod {name_of(pod)}, "
            f"choose one of: [{' '.join(names)}]"
        )
    if asked and asked not in names:
        raise BadRequest(f"container {asked:.100} is not valid for pod {name_of(pod)}")
    return asked or main[0]


def _log_faults(query: Mapping[str, str]) -> Iterator[FieldError]:
    for name, least in LOG_NUMBERS.items():
        if (number := integer(query, name)) is not None and number < least:
            bound = "greater than 0" if least else "greater than or equal to 0"
            yield invalid(name, number, f"must be {bound}")
    if since := query.get("sinceTime"):
        try:
            parse_time(since)
        except ValueError:
            raise BadRequest(f"sinceTime must be an RFC 3339 time, not {since[:100]!r}") from None
        if query.get("sinceSeconds"):
            yield not_allowed("", "at most one of `sinceTime` or `sinceSeconds` may be specified")


class Kubelets:
    """A kubelet must show the certificate of its own Node, whatever address that Node gives."""

    def __init__(self, credentials: Path) -> None:
        self._credentials = credentials

    async def read(self, node: Node, path: str, query: Mapping[str, str]) -> AsyncGenerator[bytes]:
        """The body of a GET. A refusal is raised before the first piece."""
        pieces = self._read(node, path, query)
        await anext(pieces)
        return pieces

    async def _read(self, node: Node, path: str, query: Mapping[str, str]) -> AsyncGenerator[bytes]:
        import aiohttp  # Here, since it costs a seventh of the start time.
        from yarl import URL

        host, port = kubelet_address(node)
        limits = aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS)
        try:
            url = URL.build(scheme="https", host=host, port=port, path=path, query=query)
            async with (
                aiohttp.ClientSession(timeout=limits) as session,
                session.get(
                    url,
                    ssl=self._tls,
                    server_hostname=kubelet_host_name(name_of(node)),
                    allow_redirects=False,
                ) as response,
            ):
                if response.status != 200:
                    raise error_from(response.status, await response.content.read(1 << 16))
                yield b""
                async for piece in response.content.iter_any():
                    yield piece
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            why = str(error) or "timed out"
            raise Unavailable(f"cannot reach the kubelet of {name_of(node)}: {why}") from error

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        folder = self._credentials
        context = ssl.create_default_context(cafile=folder / "ca.crt")
        context.load_cert_chain(folder / "kubelet-client.crt", folder / "kubelet-client.key")
        return context


def kubelet_address(node: Node) -> tuple[str, int]:
    addresses = node.get("status", {}).get("addresses", ())
    host = next((each["address"] for each in addresses if each["type"] == "InternalIP"), None)
    port = dig(node, "status.daemonEndpoints.kubeletEndpoint.Port")
    if not (host and port):
        raise Unavailable(f"the node {name_of(node)} has not said where its kubelet listens")
    return host, port
