"""The built-in Ingress controller: an HTTP proxy on each node, straight to the pods' addresses.

Until there is an Ingress to serve, it holds no port and has not loaded the HTTP server.
"""

import asyncio

from wherry.api.kinds import ENDPOINT_SLICES, INGRESS_CLASSES, INGRESSES, SERVICES

from ..context import INGRESS_HTTP_PORT, INGRESS_HTTPS_PORT, Loop, NodeContext
from .backends import Backends
from .routing import Router


class IngressController:
    def __init__(self, node: NodeContext, ports: tuple[int, int]) -> None:
        self._node, self._ports = node, ports
        of = node.informers.of
        self._router = Router(of(INGRESSES), of(INGRESS_CLASSES))
        self._backends = Backends(of(SERVICES), of(ENDPOINT_SLICES))
        self._synced = [of(INGRESSES).synced, of(INGRESS_CLASSES).synced]
        self._synced += of(SERVICES).synced, of(ENDPOINT_SLICES).synced

    async def run(self) -> None:
        for cache in self._synced:
            await cache.wait()
        while not self._router.served():
            await self._router.next_change()

        from .certificates import Certificates
        from .server import serve

        certificates = Certificates(self._node.client, self._node.events, self._router)
        address = str(self._node.settings.address)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(certificates.run(), name="ingress/certificates")
            await serve(self._router, self._backends, certificates, address, self._ports)


def setup(node: NodeContext) -> Loop:
    return IngressController(node, (INGRESS_HTTP_PORT, INGRESS_HTTPS_PORT))
