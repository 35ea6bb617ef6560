"""Reaching a node's kubelet, and through it the ports of its pods.

The API server is outside the pod network, and reaches it only through kubelets. Each must show the
certificate of its own Node, whatever address that Node gives. A pod is asked for by name, and its
kubelet knows where it is. So no address in a Pod or a Node can lead to etcd, or back to us.
"""

import asyncio
import ssl
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote

from wherry.api.errors import Unavailable
from wherry.api.extensions import kubelet_host_name
from wherry.api.objects import Key, dig, name_of
from wherry.api.types import Node
from wherry.client.links import Link

from .streams.exchange import Exchange

CONNECT_SECONDS = 10
DIAL_SECONDS = 30


class Kubelets:
    def __init__(self, credentials: Path) -> None:
        self._credentials = credentials

    async def connect(self, node: Node) -> Link:
        host, port = kubelet_address(node)
        return await self.open(host, port, kubelet_host_name(name_of(node)), _kubelet_of(node))

    async def open(self, host: str, port: int, name: str, whom: str) -> Link:
        """To a component that has a certificate for `name`."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return Link(
                    *await asyncio.open_connection(host, port, ssl=self._tls, server_hostname=name)
                )
        except (OSError, ValueError) as error:
            raise _unreachable(whom, error) from error

    async def dial(self, node: Node, pod: Key | None, port: int) -> Link:
        """A TCP connection to a port of the pod, or without one, of the node itself."""
        link = await self.connect(node)
        try:
            async with asyncio.timeout(DIAL_SECONDS):
                await Exchange(link).upgrade(kubelet_path("dial", *(pod or ()), str(port)), "tcp")
        except BaseException as error:
            link.close()
            if isinstance(error, OSError):
                raise _unreachable(_kubelet_of(node), error) from error
            raise
        return link

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        folder = self._credentials
        context = ssl.create_default_context(cafile=folder / "ca.crt")
        context.load_cert_chain(folder / "kubelet-client.crt", folder / "kubelet-client.key")
        return context


def kubelet_path(*steps: str) -> str:
    return "".join(f"/{quote(step, safe='')}" for step in steps)


def kubelet_address(node: Node) -> tuple[str, int]:
    addresses = node.get("status", {}).get("addresses", ())
    host = next((each["address"] for each in addresses if each["type"] == "InternalIP"), "")
    port = dig(node, "status.daemonEndpoints.kubeletEndpoint.Port", 0)
    try:
        if 0 < port < 1 << 16:
            return str(ip_address(host)), port
    except ValueError:
        pass
    raise Unavailable(f"the node {name_of(node)} has not said where its kubelet listens")


def _kubelet_of(node: Node) -> str:
    return f"the kubelet of {name_of(node)}"


def _unreachable(whom: str, error: Exception) -> Unavailable:
    why = "timed out" if isinstance(error, TimeoutError) else str(error) or "it hung up"
    return Unavailable(f"cannot reach {whom}: {why}")
