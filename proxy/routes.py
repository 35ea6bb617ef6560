"""Where connections to each address and port should go, from Services and pods. Pure.

This is where API objects become parsed values. Whatever does not parse is left out, so later steps
see only addresses, numbers and our own words.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple

from wherry.api.objects import Object, dig, key_of, labels_of
from wherry.api.types import EndpointSlice, Pod, Service, ServicePort
from wherry.rules.host_ports import ANY_ADDRESS
from wherry.rules.pod_network import (
    CLUSTER_DNS_ADDRESS,
    PROTOCOLS,
    is_port,
    parse_address,
    parse_network,
)
from wherry.rules.pods import is_finished, is_sidecar

from .context import DNS_PORT, NODE_DNS_ADDRESS
from .table import digest

OTHER_PROXY_LABEL = "service.kubernetes.io/service-proxy-name"
DEFAULT_AFFINITY_SECONDS = 10800


class Here(NamedTuple):
    """The node that the routes are for."""

    name: str
    address: IPv4Address
    zone: str = ""


class Frontend(NamedTuple):
    address: IPv4Address
    protocol: str  # In lower case, as nft and conntrack have it.
    port: int

    def __str__(self) -> str:
        return f"{self.address}:{self.port}/{self.protocol.upper()}"


class Backend(NamedTuple):
    address: IPv4Address
    port: int


class Affinity(NamedTuple):
    group: str  # The same for all frontends of a Service's port.
    seconds: int


@dataclass(frozen=True, slots=True)
class Route:
    backends: tuple[Backend, ...]
    # Those for clients that are neither a pod nor this node, if they differ.
    outside_backends: tuple[Backend, ...] | None = None
    masquerade: bool = False  # Whether such clients appear as this node.
    refuses: bool = False  # There is no endpoint on any node. Else a client with none gets silence.
    affinity: Affinity | None = None
    sources: tuple[IPv4Network, ...] | None = None  # Who may connect. None is anyone.


class Rank(IntEnum):
    """Of two claims to one frontend the lower wins: what is allocated, before what users write."""

    DNS = 0
    CLUSTER_IP = 1
    NODE_PORT = 2
    HOST_PORT = 3
    LOAD_BALANCER = 4
    EXTERNAL_IP = 5


@dataclass(frozen=True, slots=True)
class Claim:
    frontend: Frontend
    route: Route
    rank: Rank
    claimant: Object = field(default_factory=dict, compare=False)


class Endpoint(NamedTuple):
    backend: Backend
    local: bool
    ready: bool
    draining: bool  # It is terminating, but still answers.
    # Whether its hints name this node, and this zone. None if it has none of that kind.
    hinted: tuple[bool | None, bool | None]


def service_claims(service: Service, slices: Sequence[EndpointSlice], here: Here) -> list[Claim]:
    cluster_ip = parse_address(dig(service, "spec.clusterIP", ""))
    if cluster_ip is None or OTHER_PROXY_LABEL in labels_of(service):
        return []
    claims = []
    for port in service["spec"].get("ports") or ():
        if (protocol := port.get("protocol", "TCP")) not in PROTOCOLS:
            continue
        internal, external = _routes(service, port, list(endpoints(slices, port, here)))
        balanced = replace(external, sources=_source_ranges(service))
        number = port.get("port", 0)
        places = [
            (cluster_ip, number, internal, Rank.CLUSTER_IP),
            (here.address, port.get("nodePort", 0), external, Rank.NODE_PORT),
            *((each, number, balanced, Rank.LOAD_BALANCER) for each in _balancers(service)),
            *(
                (each, number, external, Rank.EXTERNAL_IP)
                for each in _routable(dig(service, "spec.externalIPs", ()))
            ),
        ]
        claims += [
            Claim(Frontend(address, protocol.lower(), at), route, rank, service)
            for address, at, route, rank in places
            if is_port(at)
        ]
    return claims


def _routes(service: Service, port: ServicePort, found: list[Endpoint]) -> tuple[Route, Route]:
    """For the cluster IP, and for the ways in from outside."""
    spec = service["spec"]
    anywhere = _usable(found, follow_hints=True)
    local = _usable([each for each in found if each.local], follow_hints=False)
    route = Route(anywhere, refuses=not anywhere, affinity=_affinity(service, port))
    internal = (
        replace(route, backends=local) if spec.get("internalTrafficPolicy") == "Local" else route
    )
    if spec.get("externalTrafficPolicy") == "Local":
        return internal, replace(route, outside_backends=local)
    return internal, replace(route, masquerade=True)


def _usable(found: list[Endpoint], follow_hints: bool) -> tuple[Backend, ...]:
    """The ready ones. Failing those, one that is shutting down is better than none."""
    ready = [each for each in found if each.ready]
    chosen = (_preferred(ready) if follow_hints else ready) or [x for x in found if x.draining]
    return tuple(sorted({each.backend for each in chosen}))


def _preferred(ready: list[Endpoint]) -> list[Endpoint]:
    """Hints count only when every endpoint has them, and some point here."""
    for kind in range(2):
        hints = [each.hinted[kind] for each in ready]
        if None not in hints and any(hints):
            return [each for each in ready if each.hinted[kind]]
    return ready


def endpoints(slices: Iterable[EndpointSlice], port: ServicePort, here: Here) -> Iterator[Endpoint]:
    """A slice gives a port's number under the Service port's name, so named targets need no pod."""
    wanted = port.get("name") or "", port.get("protocol", "TCP")
    for part in slices:
        numbers = [
            each["port"]
            for each in part.get("ports") or ()
            if (each.get("name") or "", each.get("protocol", "TCP")) == wanted
            and is_port(each.get("port"))
        ]
        if not numbers or part.get("addressType") != "IPv4":
            continue
        for each in part.get("endpoints") or ():
            for address in _routable(dig(each, "addresses", ())[:1]):  # The rest mean nothing.
                serving = dig(each, "conditions.serving", True)
                yield Endpoint(
                    Backend(address, numbers[0]),
                    local=each.get("nodeName") == here.name,
                    ready=dig(each, "conditions.ready", True),
                    draining=serving and dig(each, "conditions.terminating", False),
                    hinted=(_hint(each, "forNodes", here.name), _hint(each, "forZones", here.zone)),
                )


def _hint(endpoint: Object, kind: str, name: str) -> bool | None:
    hints = dig(endpoint, f"hints.{kind}")
    return any(each.get("name") == name for each in hints) if hints else None


def _affinity(service: Service, port: ServicePort) -> Affinity | None:
    if service["spec"].get("sessionAffinity") != "ClientIP":
        return None
    path = "spec.sessionAffinityConfig.clientIP.timeoutSeconds"
    group = digest(key_of(service), port.get("name", ""))
    return Affinity(group, max(1, int(dig(service, path, DEFAULT_AFFINITY_SECONDS))))


def _balancers(service: Service) -> list[IPv4Address]:
    """A balancer in `Proxy` mode does work of its own, and must not be passed by."""
    if service["spec"].get("type") != "LoadBalancer":
        return []
    published = dig(service, "status.loadBalancer.ingress", ())
    return _routable(each.get("ip", "") for each in published if each.get("ipMode") != "Proxy")


def _source_ranges(service: Service) -> tuple[IPv4Network, ...] | None:
    given = service["spec"].get("loadBalancerSourceRanges")
    return tuple(filter(None, map(parse_network, given))) if given else None


def _routable(texts: Iterable[str]) -> list[IPv4Address]:
    """Loopback and link-local addresses mean the node itself, whoever wrote them."""
    return [
        each
        for each in filter(None, map(parse_address, texts))
        if not (each.is_loopback or each.is_link_local or each.is_unspecified or each.is_multicast)
    ]


def host_port_claims(pod: Pod, here: Here) -> list[Claim]:
    """On the node's one address. A pod on the node's network listens there by itself."""
    address = parse_address(dig(pod, "status.podIP", ""))
    if address is None or is_finished(pod):
        return []
    return [
        Claim(
            Frontend(here.address, port.get("protocol", "TCP").lower(), port["hostPort"]),
            Route((Backend(address, port["containerPort"]),)),
            Rank.HOST_PORT,
            pod,
        )
        for port in mapped_ports(pod)
        if is_offered(port, here)
    ]


def mapped_ports(pod: Pod) -> list[Object]:
    spec = pod["spec"]
    if spec.get("hostNetwork"):
        return []
    return [
        port
        for container in (*filter(is_sidecar, spec.get("initContainers", ())), *spec["containers"])
        for port in container.get("ports", ())
        if is_port(port.get("hostPort"))
        and is_port(port.get("containerPort"))
        and port.get("protocol", "TCP") in PROTOCOLS
    ]


def is_offered(port: Object, here: Here) -> bool:
    return (port.get("hostIP") or ANY_ADDRESS) in (ANY_ADDRESS, str(here.address))


def dns_claims() -> list[Claim]:
    """Each node answers its own pods, whatever becomes of the Service kube-dns."""
    route = Route((Backend(NODE_DNS_ADDRESS, DNS_PORT),))
    return [
        Claim(Frontend(CLUSTER_DNS_ADDRESS, protocol, DNS_PORT), route, Rank.DNS)
        for protocol in ("udp", "tcp")
    ]
