"""The part of the table that enforces NetworkPolicy on this node's pods. Pure.

Pods are told apart by their interface, whose name follows from the pod's uid. So a pod's rules are
in place before it has an address, and an interface that has no entry yet is closed: a new pod is
never open for a moment, even if the proxy is late or down.

The node's own packets are not forwarded, meet none of these chains, and so always pass.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from wherry.rules.network_policy import (
    DIRECTIONS,
    Block,
    Direction,
    Party,
    PodPeers,
    Policy,
    Ports,
    Rule,
    decide,
)
from wherry.rules.pod_network import LINK_PREFIX, link_name

from .context import DNS_PORT, NODE_DNS_ADDRESS
from .node_rules import ESTABLISHED, INGRESS_SOURCES, TO_ITSELF
from .table import Chain, Element, Entry, Set, digest

_POD_LINKS = f'"{LINK_PREFIX}*"'


def gates() -> Iterator[Entry]:
    """Each direction has a hook of its own, because `accept` ends only the hook that it is in."""
    for order, (direction, link) in enumerate([("egress", "iifname"), ("ingress", "oifname")]):
        yield Set(f"{direction}-links", "ifname", "verdict")
        yield Chain(direction, (ESTABLISHED, f"{link} vmap @{direction}-links", "drop"))
        rules = (f"{TO_ITSELF} accept", f"{link} {_POD_LINKS} goto {direction}")
        yield Chain(f"check-{direction}", rules, f"type filter hook forward priority {order + 1}")
    # DNS and Ingress are on the node but count as pods. The latter's address is set at 100.
    to_dns = f"iifname {_POD_LINKS} ip daddr {NODE_DNS_ADDRESS} goto egress"
    yield Chain("check-dns", (to_dns,), "type filter hook input priority 1")
    from_ingress = f"oifname {_POD_LINKS} ip saddr @{INGRESS_SOURCES} goto ingress"
    yield Chain("check-own-ingress", (from_ingress,), "type filter hook postrouting priority 110")


@dataclass(frozen=True)
class Roster:
    """A set that rules refer to, and who belongs in it."""

    set: Set
    rule: Rule
    named_port: Ports | None = None  # With one, the set holds addresses and ports.

    def elements(self, party: Party) -> list[Element]:
        if not (party.address and self.rule.admits(party)):
            return []
        if not self.named_port:
            return [Element(self.set.name, str(party.address))]
        numbers = (number for number, _ in self.named_port.on(party))
        return [Element(self.set.name, f"{party.address} . {number}") for number in numbers]

    def namespaces(self) -> Collection[str]:
        """Where its members live. Empty if that may be anywhere."""
        peers = self.rule.peers or ()
        scopes = [each.namespaces for each in peers if isinstance(each, PodPeers)]
        names = [each for each in scopes if isinstance(each, str)]
        return frozenset(names if len(names) == len(peers) else ())


def guard_entries(
    policies: Mapping[str, Collection[Policy]], local: Collection[Party], dns: Party
) -> tuple[set[Entry], dict[str, Roster]]:
    """For the `local` pods, from the policies by namespace. The rosters' sets are left empty."""
    writer = _Writer()
    for pod in local:
        link = link_name(pod.uid)
        for direction in DIRECTIONS:
            verdict = "accept"
            nearby = policies[pod.namespace]
            if isolating := [each for each in nearby if each.isolates(pod, direction)]:
                chain = Chain(f"{direction}-{link}", writer.rules(isolating, direction, pod, dns))
                writer.entries.add(chain)
                verdict = f"goto {chain.name}"
            writer.entries.add(Element(f"{direction}-links", f'"{link}"', verdict))
    return writer.entries, writer.rosters


class _Writer:
    """Writes pods' rules, and collects the sets that they refer to."""

    def __init__(self) -> None:
        self.entries: set[Entry] = set()
        self.rosters: dict[str, Roster] = {}

    def rules(
        self, isolating: Sequence[Policy], direction: Direction, pod: Party, dns: Party
    ) -> tuple[str, ...]:
        rules = list(_dns_rules(isolating, pod, dns)) if direction == "egress" else []
        for policy in sorted(isolating, key=lambda each: each.key):
            for index, rule in enumerate(policy.rules[direction]):
                name = f"peers-{digest(policy.key, direction, index)}"
                rules += (
                    " ".join([*filter(None, match), "accept"])
                    for match in self._matches(name, rule, direction, pod)
                )
        return (*dict.fromkeys(rules), "drop")

    def _matches(
        self, name: str, rule: Rule, direction: Direction, pod: Party
    ) -> Iterator[tuple[str, ...]]:
        side = "ip saddr" if direction == "ingress" else "ip daddr"
        peers = list(self._peers(name, rule, side))
        if rule.ports is None:
            yield from ((each,) for each in peers)
        for ports in rule.ports or ():
            protocol = ports.protocol.lower()
            if ports.name and direction == "egress":
                yield (f"ip daddr . {protocol} dport @{self._targets(name, rule, ports)}",)
                continue
            for first, last in ports.on(pod):
                numbers = f"{first}-{last}" if first < last else str(first)
                yield from ((each, f"{protocol} dport {numbers}") for each in peers)

    def _peers(self, name: str, rule: Rule, side: str) -> Iterator[str]:
        if rule.peers is None:
            yield ""
            return
        for block in rule.peers:
            if isinstance(block, Block):
                holes = (f"{side} != {each}" for each in block.holes)
                yield " ".join([f"{side} {block.network}", *holes])
        if selectors := tuple(each for each in rule.peers if isinstance(each, PodPeers)):
            yield f"{side} @{self._refer(Roster(Set(name, 'ipv4_addr'), Rule(selectors, None)))}"

    def _targets(self, name: str, rule: Rule, ports: Ports) -> str:
        """A port's name can stand for another number on each pod."""
        targets = Set(f"named-{digest(name, ports)}", "ipv4_addr . inet_service")
        return self._refer(Roster(targets, rule, ports))

    def _refer(self, roster: Roster) -> str:
        self.entries.add(roster.set)
        self.rosters[roster.set.name] = roster
        return roster.set.name


def _dns_rules(isolating: Sequence[Policy], pod: Party, dns: Party) -> Iterator[str]:
    """By now a query has the node's address for DNS, which no policy's author had in mind."""
    for protocol in "UDP", "TCP":
        if decide(isolating, pod, dns, protocol, DNS_PORT).allowed:
            yield f"ip daddr {NODE_DNS_ADDRESS} {protocol.lower()} dport {DNS_PORT} accept"
    yield f"ip daddr {NODE_DNS_ADDRESS} drop"
