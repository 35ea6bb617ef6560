"""May this pod reach that one, and which NetworkPolicy decides? Pure.

A pod is open in a direction until a policy selects it for that direction. From then on a connection
needs a rule of one such policy. It must pass twice: out of its source, and into its target.

The cluster's DNS and Ingress are no pods here, but policies are written as if they were. So they
count as pods of kube-system that any rule can name and no policy isolates.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network
from typing import Literal, NamedTuple

from wherry.api.objects import Key, Object, dig, key_of, labels_of, namespace_of, uid_of
from wherry.api.selectors import EVERYTHING, Selector
from wherry.api.types import NetworkPolicy, Pod

from .pod_network import LAST_PORT, PROTOCOLS, is_port, parse_address, parse_network
from .pods import all_containers, is_finished, node_name

Direction = Literal["ingress", "egress"]
DIRECTIONS: tuple[Direction, ...] = ("ingress", "egress")

SYSTEM_NAMESPACE = "kube-system"
DNS_LABELS = {"k8s-app": "kube-dns"}
INGRESS_LABELS = {"k8s-app": "wherry-ingress"}


class NamedPort(NamedTuple):
    name: str
    protocol: str
    number: int


@dataclass(frozen=True, slots=True)
class Party:
    """One end of a connection. With no namespace it is a node, or lies outside the cluster."""

    address: IPv4Address | None
    node: str = ""
    namespace: str = ""
    namespace_labels: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    ports: tuple[NamedPort, ...] = ()
    uid: str = ""  # Only of a pod with a network of its own, which a policy can isolate.


@dataclass(frozen=True, slots=True)
class Block:
    """An `ipBlock`. It also matches the pods whose addresses lie in it."""

    network: IPv4Network
    holes: tuple[IPv4Network, ...] = ()

    def matches(self, party: Party) -> bool:
        if party.address is None or party.address not in self.network:
            return False
        return not any(party.address in hole for hole in self.holes)


@dataclass(frozen=True, slots=True)
class PodPeers:
    pods: Selector
    namespaces: Selector | str  # A name when the peer has no namespaceSelector: the policy's own.

    def matches(self, party: Party) -> bool:
        if isinstance(self.namespaces, str):
            inside = party.namespace == self.namespaces
        else:
            inside = bool(party.namespace) and self.namespaces.matches(party.namespace_labels)
        return inside and self.pods.matches(party.labels)


@dataclass(frozen=True, slots=True)
class Ports:
    """A range of one protocol, or whatever number the target gives a name."""

    protocol: str
    first: int = 0
    last: int = LAST_PORT
    name: str = ""

    def on(self, target: Party) -> list[tuple[int, int]]:
        """The first and last number of each range that this means for that target."""
        if not self.name:
            return [(self.first, self.last)]
        return [
            (each.number, each.number)
            for each in target.ports
            if (each.name, each.protocol) == (self.name, self.protocol)
        ]


@dataclass(frozen=True, slots=True)
class Rule:
    peers: tuple[Block | PodPeers, ...] | None  # None is anyone.
    ports: tuple[Ports, ...] | None  # None is any port of any protocol.

    def admits(self, peer: Party) -> bool:
        return self.peers is None or any(each.matches(peer) for each in self.peers)

    def covers(self, target: Party, protocol: str, port: int) -> bool:
        return self.ports is None or any(
            first <= port <= last
            for each in self.ports
            if each.protocol == protocol
            for first, last in each.on(target)
        )


@dataclass(frozen=True, slots=True)
class Policy:
    key: Key
    pods: Selector
    rules: Mapping[Direction, tuple[Rule, ...]]  # Only for the directions that it isolates.

    def isolates(self, party: Party, direction: Direction) -> bool:
        if not party.uid or party.namespace != self.key.namespace:
            return False
        return direction in self.rules and self.pods.matches(party.labels)


@dataclass(frozen=True, slots=True)
class Ruling:
    """On one direction."""

    isolated_by: tuple[Key, ...] = ()
    allowed_by: tuple[Key, ...] = ()

    @property
    def allowed(self) -> bool:
        return bool(self.allowed_by) or not self.isolated_by


@dataclass(frozen=True, slots=True)
class Decision:
    egress: Ruling = Ruling()  # Out of the source.
    ingress: Ruling = Ruling()  # Into the target.

    @property
    def allowed(self) -> bool:
        return self.egress.allowed and self.ingress.allowed


def decide(
    policies: Iterable[Policy], source: Party, target: Party, protocol: str, port: int
) -> Decision:
    """For a connection through a Service, the target and port are those of the endpoint."""
    if _is_exempt(source, target):
        return Decision()
    ordered = sorted(policies, key=lambda policy: policy.key)

    def ruling(direction: Direction, subject: Party, peer: Party) -> Ruling:
        isolating = [each for each in ordered if each.isolates(subject, direction)]
        allowing = [
            each.key
            for each in isolating
            if any(
                rule.admits(peer) and rule.covers(target, protocol, port)
                for rule in each.rules[direction]
            )
        ]
        return Ruling(tuple(each.key for each in isolating), tuple(allowing))

    return Decision(ruling("egress", source, target), ruling("ingress", target, source))


def _is_exempt(source: Party, target: Party) -> bool:
    """No policy stands between a pod and itself, or between a pod and its own node."""
    if source.uid and source.uid == target.uid:
        return True
    one_is_a_node = not (source.namespace and target.namespace)
    return one_is_a_node and bool(source.node) and source.node == target.node


def pod_party(pod: Pod, namespace_labels: Mapping[str, str]) -> Party:
    """A pod on its node's network is that node. A finished pod's address may be another's now."""
    address = None if is_finished(pod) else parse_address(dig(pod, "status.podIP", ""))
    if pod["spec"].get("hostNetwork"):
        return Party(address, node_name(pod))
    ports = tuple(
        NamedPort(port["name"], port.get("protocol", "TCP"), port["containerPort"])
        for container in all_containers(pod["spec"])
        for port in container.get("ports", ())
        if port.get("name") and is_port(port.get("containerPort"))
    )
    namespace, labels = namespace_of(pod), labels_of(pod)
    return Party(address, node_name(pod), namespace, namespace_labels, labels, ports, uid_of(pod))


def dns_party(service_address: IPv4Address, system_labels: Mapping[str, str]) -> Party:
    """`system_labels` are those of the namespace kube-system."""
    ports = NamedPort("dns", "UDP", 53), NamedPort("dns-tcp", "TCP", 53)
    return Party(service_address, "", SYSTEM_NAMESPACE, system_labels, DNS_LABELS, ports)


def ingress_party(address: IPv4Address, system_labels: Mapping[str, str]) -> Party:
    """Each node's has an address of its own: see `pod_network.ingress_source`."""
    return Party(address, "", SYSTEM_NAMESPACE, system_labels, INGRESS_LABELS)


def parse_policy(policy: NetworkPolicy) -> Policy:
    """A peer or port that means nothing here (IPv6, say) matches nothing: it never opens a pod."""
    spec: Object = policy.get("spec", {})
    types = spec.get("policyTypes") or ["Ingress", *(["Egress"] if spec.get("egress") else [])]
    namespace = namespace_of(policy)
    rules = {
        direction: tuple(_rule(each, direction, namespace) for each in spec.get(direction) or ())
        for direction in DIRECTIONS
        if direction.capitalize() in types
    }
    return Policy(key_of(policy), Selector.of(spec.get("podSelector") or {}), rules)


def _rule(rule: Object, direction: Direction, namespace: str) -> Rule:
    peers, ports = rule.get("from" if direction == "ingress" else "to"), rule.get("ports")
    return Rule(
        tuple(filter(None, (_peer(each, namespace) for each in peers))) if peers else None,
        tuple(filter(None, map(_ports, ports))) if ports else None,
    )


def _peer(peer: Object, namespace: str) -> Block | PodPeers | None:
    if (block := peer.get("ipBlock")) is not None:
        network = parse_network(block.get("cidr", ""))
        holes = [parse_network(each) for each in block.get("except") or ()]
        return Block(network, tuple(filter(None, holes))) if network and all(holes) else None
    pods, namespaces = peer.get("podSelector"), peer.get("namespaceSelector")
    if namespaces is None:
        return PodPeers(Selector.of(pods), namespace)
    return PodPeers(EVERYTHING if pods is None else Selector.of(pods), Selector.of(namespaces))


def _ports(ports: Object) -> Ports | None:
    protocol, port = ports.get("protocol") or "TCP", ports.get("port")
    if protocol not in PROTOCOLS:
        return None
    if port is None:
        return Ports(protocol)
    if isinstance(port, str):
        return Ports(protocol, name=port) if port else None
    last = ports.get("endPort") or port
    return Ports(protocol, port, last) if is_port(port) and is_port(last) and port <= last else None
