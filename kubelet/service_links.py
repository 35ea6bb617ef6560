"""The variables that tell a container of Services, such as `REDIS_SERVICE_HOST`.

They come from a list made after the pod arrived, where Kubernetes reads a cache, so a Service that
is older than the pod is never missing. While the API server is away, the last list serves.
"""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping

from wherry.api.errors import ApiError
from wherry.api.kinds import SERVICES
from wherry.api.objects import Object, dig, name_of, namespace_of
from wherry.api.types import Pod

from .context import NodeContext
from .environment import ConfigError

READ_AHEAD_HOLDS_SECONDS = 2
REREAD_SECONDS = 1  # The most that a silent API server delays a restart.


def link_variables(services: Iterable[Object], api_address: str) -> dict[str, str]:
    """The API server's own Service is in every pod, unless its namespace has one of that name."""
    api = {"clusterIP": api_address, "ports": [{"name": "https", "port": 443}]}
    specs = {"kubernetes": api} | {
        name_of(each): each["spec"]
        for each in services
        if dig(each, "spec.clusterIP", "") not in ("", "None") and dig(each, "spec.ports")
    }
    return dict(pair for name, spec in specs.items() for pair in _variables_of(name, spec))


class ServiceLinks:
    """Of one pod."""

    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._known: Mapping[str, str] | None = None
        self._fresh_until = 0.0

    async def read_ahead(self, pod: Pod) -> None:
        """For the first container, while its sandbox is being made."""
        await self.variables(pod)
        self._fresh_until = time.monotonic() + READ_AHEAD_HOLDS_SECONDS

    async def variables(self, pod: Pod) -> Mapping[str, str]:
        api_address = self._context.settings.api_service_address
        if not pod["spec"].get("enableServiceLinks", True):
            return link_variables((), api_address)
        fresh, self._fresh_until = time.monotonic() < self._fresh_until, 0
        if self._known and fresh:
            return self._known
        try:
            async with asyncio.timeout(REREAD_SECONDS if self._known else None):
                listing = await self._context.client.list(SERVICES, namespace=namespace_of(pod))
            self._known = link_variables(listing.items, api_address)
        except (ApiError, TimeoutError) as error:
            if not self._known:
                raise ConfigError(f"cannot list the Services for variables: {error}") from error
        return self._known


def _variables_of(name: str, spec: Object) -> Iterator[tuple[str, str]]:
    """Kubernetes' own, then those that imitate Docker's links."""
    prefix, address, ports = _shout(name), spec["clusterIP"], spec["ports"]
    yield f"{prefix}_SERVICE_HOST", address
    yield f"{prefix}_SERVICE_PORT", str(ports[0]["port"])
    for port in ports:
        number, protocol = str(port["port"]), port.get("protocol", "TCP")
        url, link = f"{protocol.lower()}://{address}:{number}", f"{prefix}_PORT_{number}_{protocol}"
        if port.get("name"):
            yield f"{prefix}_SERVICE_PORT_{_shout(port['name'])}", number
        if port is ports[0]:
            yield f"{prefix}_PORT", url
        yield link, url
        yield f"{link}_PROTO", protocol.lower()
        yield f"{link}_PORT", number
        yield f"{link}_ADDR", address


def _shout(name: str) -> str:
    return name.upper().replace("-", "_")
