"""Asking kubelets, over connections that stay open.

We show a certificate, not our token, which a node could use again. Each kubelet must show that of
its own Node, whatever address that Node gives.
"""

import asyncio
import ssl
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import aiohttp
import msgspec
from yarl import URL

from wherry.api.errors import Unavailable
from wherry.api.extensions import SIMULATED_LABEL, kubelet_host_name
from wherry.api.objects import dig, labels_of, name_of
from wherry.api.types import Node
from wherry.client.protocol import error_from

T = TypeVar("T")

ANSWER_SECONDS = 4
MOST_BYTES = 64 << 20
SIMULATOR = kubelet_host_name("simulated")  # Its certificate is for any node's name.


class Endpoint(NamedTuple):
    """Simulated nodes share one, so a thousand of them cost one request."""

    address: str
    port: int
    host_name: str


def endpoint_of(node: Node | None) -> Endpoint | None:
    addresses = dig(node, "status.addresses", ())
    address = next((each["address"] for each in addresses if each["type"] == "InternalIP"), "")
    port = dig(node, "status.daemonEndpoints.kubeletEndpoint.Port", 0)
    if not node or not 0 < port < 1 << 16:
        return None
    simulated = labels_of(node).get(SIMULATED_LABEL) == "true"
    host_name = SIMULATOR if simulated else kubelet_host_name(name_of(node))
    try:
        return Endpoint(str(ip_address(address)), port, host_name)
    except ValueError:
        return None


class Kubelets:
    def __init__(self, credentials: Path) -> None:
        self._tls = ssl.create_default_context(cafile=credentials / "ca.crt")
        self._tls.load_cert_chain(credentials / "tls.crt", credentials / "tls.key")

    async def __aenter__(self) -> Self:
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def get(
        self, at: Endpoint, path: str, shape: type[T], query: Mapping[str, str] | None = None
    ) -> T:
        """Raises an `ApiError`."""
        url = URL.build(scheme="https", host=at.address, port=at.port, path=path, query=query)
        try:
            async with (
                asyncio.timeout(ANSWER_SECONDS),  # aiohttp's own can swallow a cancellation.
                self._http.get(url, server_hostname=at.host_name, allow_redirects=False) as reply,
            ):
                if reply.content_length is None or reply.content_length > MOST_BYTES:
                    raise Unavailable("its answer is too long")
                body = await reply.read()
            if reply.status != 200:
                raise error_from(reply.status, body)
            return msgspec.json.decode(body, type=shape)
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise Unavailable(str(error) or "timed out") from error
