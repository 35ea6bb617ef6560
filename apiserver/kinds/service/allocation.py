"""Choosing a Service's address and node ports.

Nothing is remembered here. What is held is what stored Services claim, and a claim is taken in the
transaction that stores its Service. Choices are random, so that two writers seldom pick the same.
"""

import random
from collections.abc import Callable, Container, Iterable, Iterator
from ipaddress import IPv4Address
from itertools import chain

from wherry.api.objects import Json
from wherry.api.types import Service

from ...field_errors import FieldError, invalid
from ...resource import Claim
from ...settings import Settings
from ..addresses import parse_ip
from .defaults import has_address, has_health_check, has_node_ports, node_ports

ADDRESSES, NODE_PORTS = "cluster-ips", "node-ports"
# The lowest values are left to those who ask for them by number, as DNS does for `.10`.
RESERVED_ADDRESSES = 16
RESERVED_PORTS = 86


def allocate(
    service: Json, old: Service | None, taken: Container[Claim], settings: Settings
) -> list[FieldError]:
    spec, own = service["spec"], set(claims(old)) if old else set()
    faults: list[FieldError] = []
    # An address that is held cannot change: validation says so.
    if has_address(spec) and not (old and has_address(old["spec"])):
        faults += _address(spec, taken, settings)
    if has_node_ports(spec):
        faults += _ports(
            spec, lambda claim: claim in taken and claim not in own, settings.node_ports
        )
    return faults


def claims(service: Service) -> Iterator[Claim]:
    spec = service["spec"]
    if address := parse_ip(spec.get("clusterIP", "")):
        yield Claim(ADDRESSES, str(address))
    for port in sorted({*node_ports(spec), spec.get("healthCheckNodePort", 0)} - {0}):
        yield Claim(NODE_PORTS, str(port))


def _address(spec: Json, taken: Container[Claim], settings: Settings) -> Iterator[FieldError]:
    network = settings.service_range
    usable = range(int(network.network_address) + 1, int(network.broadcast_address))
    if "clusterIPs" not in spec:
        automatic = usable[min(RESERVED_ADDRESSES, len(usable) // 2) :]
        for address in map(str, map(IPv4Address, _from_anywhere(automatic))):
            if Claim(ADDRESSES, address) not in taken:
                spec["clusterIP"], spec["clusterIPs"] = address, [address]
                return
        why = f"failed to allocate a serviceIP: range is full ({network})"
        yield invalid("spec.clusterIPs", None, why)
    elif isinstance(asked := parse_ip(spec["clusterIPs"][0]), IPv4Address):
        if int(asked) not in usable:
            why = f"the provided IP ({asked}) is not in the valid range. "
            why += f"The range of valid IPs is {network}"
        elif Claim(ADDRESSES, str(asked)) in taken:
            why = "provided IP is already allocated"
        else:
            return
        yield invalid(
            "spec.clusterIPs", spec["clusterIPs"], f"failed to allocate IP {asked}: {why}"
        )


def _ports(spec: Json, is_taken: Callable[[Claim], bool], allowed: range) -> Iterator[FieldError]:
    """TCP and UDP on one port share a node port."""
    asked = {*node_ports(spec), spec.get("healthCheckNodePort")}
    order = chain(_from_anywhere(allowed[RESERVED_PORTS:]), allowed[:RESERVED_PORTS])
    free = (n for n in order if n not in asked and not is_taken(Claim(NODE_PORTS, str(n))))
    span = f"{allowed.start}-{allowed.stop - 1}"

    def settle(holder: Json, field: str, at: str) -> Iterator[FieldError]:
        if (number := holder.get(field) or next(free, None)) is None:
            yield invalid(at, 0, f"failed to allocate a nodePort: range is full ({span})")
        elif number not in allowed:
            why = f"provided port is not in the valid range. The range of valid ports is {span}"
            yield invalid(at, number, why)
        elif is_taken(Claim(NODE_PORTS, str(number))):
            yield invalid(at, number, "provided port is already allocated")
        else:
            holder[field] = number

    ports = spec.get("ports", ())
    shared = {port["port"]: port["nodePort"] for port in reversed(ports) if "nodePort" in port}
    automatic = spec["type"] == "NodePort" or spec["allocateLoadBalancerNodePorts"]
    for index, port in enumerate(ports):
        if automatic and port["port"] in shared:
            port.setdefault("nodePort", shared[port["port"]])
        if automatic or "nodePort" in port:
            yield from settle(port, "nodePort", f"spec.ports[{index}].nodePort")
        if "nodePort" in port:
            shared.setdefault(port["port"], port["nodePort"])
    if has_health_check(spec):
        at = "spec.healthCheckNodePort"
        yield from settle(spec, "healthCheckNodePort", at)
        if (number := spec.get("healthCheckNodePort")) in node_ports(spec):
            yield invalid(at, number, "provided port is already allocated")


def _from_anywhere(values: range) -> Iterable[int]:
    start = random.randrange(len(values)) if values else 0
    return chain(values[start:], values[:start])
