"""What a LoadBalancer Service asks of its forwarder, and what its status then says. Pure.

The status has the forwarder's own address, never `localhost`, which a pod would take for itself.
Nodes route that address straight to the Service's pods, and a condition names the host's ports.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from ipaddress import IPv4Address, IPv4Network

from wherry.api.objects import Json, conditions_of, dig, is_deleting, labels_of, with_condition
from wherry.api.types import EndpointSlice, Node, Service
from wherry.rules.endpoints import is_ready, is_serving
from wherry.rules.nodes import readiness
from wherry.rules.pod_network import is_port, parse_address, parse_network

from .routes import Route, Table, Transport

FINALIZER = "service.kubernetes.io/load-balancer-cleanup"
CONDITION = "wherry.dev/OnHost"
EXCLUDED_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"
TRANSPORTS: dict[str, Transport] = {"TCP": "tcp", "UDP": "udp"}
LOOPBACK = IPv4Address("127.0.0.1")

Addresses = dict[str, str]  # Of nodes, by name.


def is_ours(service: Service) -> bool:
    """One that names a class is another controller's, with its finalizer and status."""
    return "loadBalancerClass" not in service["spec"]


def wants_balancer(service: Service) -> bool:
    is_balanced = service["spec"].get("type") == "LoadBalancer"
    return is_balanced and is_ours(service) and not is_deleting(service)


def is_local(service: Service) -> bool:
    return service["spec"].get("externalTrafficPolicy") == "Local"


def live_nodes(nodes: Iterable[Node], network: IPv4Network, own: IPv4Address) -> Addresses:
    """Those that are Ready, or failing that all: the fault may be the control plane's.

    A kubelet writes its own address, so one outside the nodes' network is not believed.
    """
    found, ready = {}, {}
    for node in nodes:
        reported = dig(node, "status.addresses", ())
        internal = (each["address"] for each in reported if each["type"] == "InternalIP")
        address = parse_address(next(internal, ""))
        is_a_nodes = address and address in network and address > own  # Below: the host's, too.
        if is_a_nodes and dig(node, "spec.providerID") and EXCLUDED_LABEL not in labels_of(node):
            found[name := node["metadata"]["name"]] = str(address)
            if readiness(node) == "True":
                ready[name] = str(address)
    return ready or found


def table_for(
    service: Service, slices: Sequence[EndpointSlice], nodes: Addresses, hosts: Sequence[str]
) -> Table:
    """`hosts` are the addresses that connections from the host's loopback appear to come from."""
    names = _with_endpoints(slices, nodes) if is_local(service) else nodes
    routes = (
        Route(
            TRANSPORTS[port.get("protocol", "TCP")],
            port["port"],
            port["nodePort"],
            nodes=tuple(sorted(nodes[name] for name in names)),
            sticky=service["spec"].get("sessionAffinity") == "ClientIP",
            sources=_sources(service, hosts),
        )
        for port in service["spec"].get("ports", ())
        if port.get("protocol", "TCP") in TRANSPORTS and is_port(port.get("nodePort"))
    )
    return Table(tuple(routes), tuple(sorted(nodes.values())))


def shortcomings(service: Service) -> Iterator[str]:
    for port in service["spec"].get("ports", ()):
        if (protocol := port.get("protocol", "TCP")) not in TRANSPORTS:
            yield f"port {port['port']} is left out, as {protocol} is not forwarded"
        elif not is_port(port.get("nodePort")):
            yield f"port {port['port']} is left out, as it has no node port to forward to"
    if service["spec"].get("loadBalancerIP"):
        yield "spec.loadBalancerIP is ignored, as Docker chooses the address"


def host_ports(table: Table) -> str:
    return ", ".join(f"{LOOPBACK}:{each.port}/{each.transport.upper()}" for each in table.routes)


def status_patch(service: Service, address: str, message: str, now: datetime) -> Json | None:
    """With no address, `message` says why. With neither, we have nothing more to say."""
    ingress = [{"ip": address, "ipMode": "VIP"}] if address else None
    conditions = [each for each in conditions_of(service) if each["type"] != CONDITION]
    if message:
        verdict = ("True", "Published") if address else ("False", "NotPublished")
        new = {"type": CONDITION, "status": verdict[0], "reason": verdict[1], "message": message}
        conditions = [*with_condition(conditions_of(service), new, now)]
    old = dig(service, "status.loadBalancer.ingress") or None, list(conditions_of(service))
    if old == (ingress, conditions):
        return None
    status = {"loadBalancer": {"ingress": ingress}, "conditions": conditions or None}
    return {"metadata": _unchanged(service), "status": status}


def finalizer_patch(service: Service, wanted: bool) -> Json | None:
    finalizers = service["metadata"].get("finalizers", ())
    if (FINALIZER in finalizers) == wanted:
        return None
    new = [*finalizers, FINALIZER] if wanted else [f for f in finalizers if f != FINALIZER]
    return {"metadata": {**_unchanged(service), "finalizers": new or None}}


def _with_endpoints(slices: Sequence[EndpointSlice], nodes: Addresses) -> set[str]:
    """Failing ready ones, a pod that is shutting down is better than none."""
    endpoints = [each for part in slices for each in part.get("endpoints") or ()]
    ready = {each.get("nodeName", "") for each in endpoints if is_ready(each)}
    serving = {each.get("nodeName", "") for each in endpoints if is_serving(each)}
    return (ready & nodes.keys()) or (serving & nodes.keys())


def _sources(service: Service, hosts: Sequence[str]) -> tuple[str, ...] | None:
    if not (given := service["spec"].get("loadBalancerSourceRanges")):
        return None
    networks = list(filter(None, map(parse_network, given)))
    return *map(str, networks), *(hosts if any(LOOPBACK in each for each in networks) else ())


def _unchanged(service: Service) -> Json:
    return {"resourceVersion": service["metadata"]["resourceVersion"]}
