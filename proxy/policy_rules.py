"""The part of the table that enforces NetworkPolicy on this node's pods. Pure.

Pods are told apart by their interface, whose name follows from the pod's uid. So a pod's rules are
in place before it has an address, and an interface that has no entry yet is closed: a new pod is
never open for a moment, even if the proxy is late or down.

The node's own packets are not forwarded, meet none of these chains, and so always pass.
"""

from collections.abc import Collection, Iterator, Sequence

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


def policy_entries(
    policies: Collection[Policy], local: Collection[Party], everyone: Collection[Party], dns: Party
) -> set[Entry]:
    """`local` are the pods to guard, and `everyone` is whom a selector can mean."""
    writer = _Writer(everyone)
    for pod in local:
        link = link_name(pod.uid)
        for direction in DIRECTIONS:
            verdict = "accept"
            if isolating := [each for each in policies if each.isolates(pod, direction)]:
                chain = Chain(f"{direction}-{link}", writer.rules(isolating, direction, pod, dns))
                writer.entries.add(chain)
                verdict = f"goto {chain.name}"
            writer.entries.add(Element(f"{direction}-links", f'"{link}"', verdict))
    return writer.entries


class _Writer:
    """Writes pods' rules, and collects the sets that they refer to, each worked out once."""

    def __init__(self, everyone: Collection[Party]) -> None:
        self.entries: set[Entry] = set()
        self._everyone = everyone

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
        if selectors := [each for each in rule.peers if isinstance(each, PodPeers)]:
            members = (
                str(party.address)
                for party in self._everyone
                if party.address and any(each.matches(party) for each in selectors)
            )
            self._fill(Set(name, "ipv4_addr"), members)
            yield f"{side} @{name}"

    def _targets(self, name: str, rule: Rule, ports: Ports) -> str:
        """A port's name can stand for another number on each pod."""
        targets = Set(f"named-{digest(name, ports)}", "ipv4_addr . inet_service")
        members = (
            f"{party.address} . {number}"
            for party in self._everyone
            if party.address and rule.admits(party)
            for number, _ in ports.on(party)
        )
        self._fill(targets, members)
        return targets.name

    def _fill(self, members: Set, keys: Iterator[str]) -> None:
        if members not in self.entries:
            self.entries.add(members)
            self.entries.update(Element(members.name, key) for key in keys)


def _dns_rules(isolating: Sequence[Policy], pod: Party, dns: Party) -> Iterator[str]:
    """By now a query has the node's address for DNS, which no policy's author had in mind."""
    for protocol in "UDP", "TCP":
        if decide(isolating, pod, dns, protocol, DNS_PORT).allowed:
            yield f"ip daddr {NODE_DNS_ADDRESS} {protocol.lower()} dport {DNS_PORT} accept"
    yield f"ip daddr {NODE_DNS_ADDRESS} drop"
