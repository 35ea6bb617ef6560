"""The subresource `proxy`: any HTTP request, passed on to a pod, a Service or a node.

The name in the URL is `[SCHEME:]NAME[:PORT]`. As in Kubernetes, an `https` backend's certificate is
not checked. Unlike there, links inside a page are not rewritten: only redirects are.
"""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from starlette.types import ASGIApp, Receive, Scope, Send

from wherry.api.channels import port_number
from wherry.api.errors import BadRequest, Unavailable, not_found
from wherry.api.kinds import NODES, PODS
from wherry.api.objects import Key, dig
from wherry.api.types import Pod
from wherry.client.links import Link

from ..call import Call
from ..kubelets import kubelet_address
from ..replies import Reply
from ..resource import Stream
from ..target import Target
from .dial import backend_of, dial
from .headers import redirected
from .pods import authorize_as_create, wants_upgrade
from .relay import Relay

Connect = Callable[[], Awaitable[Link]]
TROUBLE = "error trying to reach service"
HANDSHAKE_SECONDS = 10


class Address(NamedTuple):
    scheme: str
    name: str
    port: str


async def _to_pod(call: Call) -> ASGIApp:
    address = parse_address(call.target.name, "pod")
    if not (pod := await call.server.store.get(PODS, Key(call.target.namespace, address.name))):
        raise not_found(PODS, address.name)
    return Proxy(call, partial(dial, call.server, pod, pod_port(pod, address)), address.scheme)


async def _to_service(call: Call) -> ASGIApp:
    address = parse_address(call.target.name, "service")
    key, port = Key(call.target.namespace, address.name), port_number(address.port) or address.port
    backend = await backend_of(call.server.store, key, port)
    return Proxy(call, partial(dial, call.server, *backend), address.scheme)


async def _to_node(call: Call) -> ASGIApp:
    address, kubelets = parse_address(call.target.name, "node"), call.server.kubelets
    if not (node := await call.server.store.get(NODES, Key("", address.name))):
        raise not_found(NODES, address.name)
    if address.port and (port := _number(address.port)) != kubelet_address(node)[1]:
        return Proxy(call, partial(kubelets.dial, node, None, port), address.scheme)
    if wants_upgrade(call):  # The kubelet sees our certificate, and would run any command.
        await authorize_as_create(call)
    return Proxy(call, partial(kubelets.connect, node))


_METHODS = ("create", "delete", "get", "options", "patch", "update")
POD_PROXY = Stream("proxy", _to_pod, _METHODS, "PodProxyOptions")
SERVICE_PROXY = Stream("proxy", _to_service, _METHODS, "ServiceProxyOptions")
NODE_PROXY = Stream("proxy", _to_node, _METHODS, "NodeProxyOptions")


@dataclass(frozen=True)
class Proxy:
    call: Call
    dial: Connect
    scheme: str = ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = self.call
        prefix, path = split_path(scope["raw_path"].decode(), call.target)
        query = "?" + scope["query_string"].decode("latin-1") if scope["query_string"] else ""
        if not path and call.target.verb == "get" and not wants_upgrade(call):
            # Without the slash, a browser would look for a page's relative links beside `proxy`.
            onward = (b"location", f"{prefix}/{query}".encode("latin-1"))
            return await Reply(b"", 301, "text/plain", [onward])(scope, receive, send)
        host, path = call.headers.get("host", ""), path or "/"
        earlier = call.headers.get("x-forwarded-for")
        forwarded = {
            b"x-forwarded-for": ", ".join(filter(None, [earlier, (scope["client"] or [""])[0]])),
            b"x-forwarded-host": host,
            b"x-forwarded-proto": "https",
            b"x-forwarded-uri": prefix + path,
        }
        headers = [(name, value.encode("latin-1")) for name, value in forwarded.items()]
        relocate = partial(redirected, prefix=prefix, asked=path, host=host)
        relay = Relay(self._connect, path + query, TROUBLE, headers, relocate)
        return await relay(scope, receive, send)

    async def _connect(self) -> Link:
        try:
            link = await self.dial()
        except Unavailable as error:
            raise Unavailable(f"{TROUBLE}: {error}") from error
        if self.scheme == "https":
            try:
                async with asyncio.timeout(HANDSHAKE_SECONDS):
                    await link.start_tls(_unverified_tls())
            except OSError as error:
                link.close()
                why = str(error) or "no answer"
                raise Unavailable(f"{TROUBLE}: the TLS handshake failed: {why}") from error
        return link


def parse_address(text: str, noun: str) -> Address:
    match text.split(":"):
        case [name] if name:
            return Address("", name, "")
        case [name, port] if name:
            return Address("", name, port)
        case ["" | "http" | "https" as scheme, name, port] if name:
            return Address(scheme, name, port)
    raise BadRequest(f'invalid {noun} request "{text:.300}"')


def pod_port(pod: Pod, address: Address) -> int:
    """The one asked for, else the first that the pod declares, else the scheme's."""
    declared = [port for each in pod["spec"]["containers"] for port in each.get("ports", ())]
    for port in declared:
        if address.port in ("", dig(port, "name")):
            return port["containerPort"]
    return _number(address.port or ("443" if address.scheme == "https" else "80"))


def split_path(raw_path: str, target: Target) -> tuple[str, str]:
    """The URL up to `proxy`, and the rest with its escapes and its last slash.

    Only slashes are unescaped, as in Kubernetes: the official Python client escapes every one.
    """
    path = raw_path.replace("%2F", "/").replace("%2f", "/")
    depth = target.path.removesuffix(target.rest).rstrip("/").count("/")
    prefix = "/".join(path.split("/")[: depth + 1])
    return prefix, path[len(prefix) :]


def _number(port: str) -> int:
    if not (number := port_number(port)):
        raise BadRequest(f'invalid port "{port:.100}"')
    return number


@cache
def _unverified_tls() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
