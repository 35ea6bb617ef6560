"""The pods behind a backend, and whose turn it is."""

import random
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import NamedTuple

from wherry.api.objects import Key, key_of
from wherry.api.types import EndpointSlice, Service
from wherry.client.cache import Cache
from wherry.rules.endpoints import is_ready, is_serving, service_of
from wherry.rules.ingresses import Backend, Unusable, service_port

from ..context import INGRESS_HTTP_PORT, INGRESS_HTTPS_PORT, POD_RANGE


class Target(NamedTuple):
    address: str
    port: int

    def __str__(self) -> str:
        return f"{self.address}:{self.port}"


def targets(port_name: str, slices: Iterable[EndpointSlice]) -> list[Target]:
    """The ready ones. If there are none, those that still serve while they are being deleted."""
    ready, serving = set(), set()
    for part in slices:
        for port in part.get("ports") or ():
            if (port["name"], port["protocol"]) == (port_name, "TCP"):
                for endpoint in part.get("endpoints") or ():
                    target = Target(endpoint["addresses"][0], port.get("port", 0))
                    if is_ready(endpoint):
                        ready.add(target)
                    elif is_serving(endpoint):
                        serving.add(target)
    return sorted(filter(_is_usable, ready or serving))


@dataclass
class _Rota:
    targets: Sequence[Target]
    turn: int


class Backends:
    def __init__(self, services: Cache[Service], slices: Cache[EndpointSlice]) -> None:
        self._services, self._slices_of = services, slices.index(lambda each: [service_of(each)])
        self._rotas: dict[Key, dict[str | int, _Rota]] = {}
        services.listen(lambda old, new: self._rotas.pop(key_of(old or new or {}), None))
        slices.listen(self._slice_changed)

    def choose(self, backend: Backend, tried: Container[Target]) -> Target | None:
        """The next in turn, or None if all were tried. Raises Unusable if there are none at all."""
        rota = self._rotas.get(backend.service, {}).get(backend.port) or self._new_rota(backend)
        if not rota.targets:
            raise Unusable(f"the Service {backend.service} has no ready endpoints")
        for _ in rota.targets:
            rota.turn = (rota.turn + 1) % len(rota.targets)
            if rota.targets[rota.turn] not in tried:
                return rota.targets[rota.turn]
        return None

    def _new_rota(self, backend: Backend) -> _Rota:
        port = service_port(backend, self._services.get(backend.service))
        found = targets(port.get("name", ""), self._slices_of[backend.service])
        rota = _Rota(found, random.randrange(len(found) or 1))
        self._rotas.setdefault(backend.service, {})[backend.port] = rota
        return rota

    def _slice_changed(self, old: EndpointSlice | None, new: EndpointSlice | None) -> None:
        for state in filter(None, (old, new)):
            self._rotas.pop(service_of(state), None)


def _is_usable(target: Target) -> bool:
    """A hand-made slice may hold a name, any number, or a node's Ingress: an endless loop."""
    with suppress(ValueError):
        is_pod = IPv4Address(target.address) in POD_RANGE
        is_loop = not is_pod and target.port in (INGRESS_HTTP_PORT, INGRESS_HTTPS_PORT)
        return 0 < target.port < 65536 and not is_loop
    return False
