"""The part of the table that guards the cluster's edge, and chooses senders' addresses. Pure.

Between pods nothing is translated. A sender is replaced by the node only where the answer would
not come back through this node otherwise.
"""

from collections.abc import Iterator
from ipaddress import IPv4Network

from wherry.rules.pod_network import LINK_PREFIX, ingress_source

from .context import NODE_DNS_ADDRESS, POD_RANGE, SERVICE_RANGE
from .peers import TUNNEL, TUNNEL_PORT, Mesh
from .route_rules import MASQUERADE_MARK, REFUSE
from .table import Chain, Element, Entry, Set

# The proxy's process runs in this group, which tells the Ingress's connections from the kubelet's.
PROXY_GROUP = 10080
INGRESS_SOURCES = "own-ingress"
ESTABLISHED = "ct state established,related accept"
TO_ITSELF = "ip saddr . ip daddr @hairpins"


def node_entries(mesh: Mesh) -> Iterator[Entry]:
    yield from _tunnel(mesh)
    yield from _senders(mesh.own_range)
    yield from _edge()


def _tunnel(mesh: Mesh) -> Iterator[Entry]:
    """Whoever can send to the tunnel's port can pose as any pod, so only nodes may."""
    yield Set("nodes", "ipv4_addr")
    yield from (Element("nodes", str(peer.address)) for peer in mesh.peers)
    port = f"udp dport {TUNNEL_PORT}"
    # A pod's packet would arrive with its node's address.
    for hook, stranger in ("input", "ip saddr != @nodes"), ("forward", "ip daddr @nodes"):
        rule = f"{port} {stranger} drop"
        yield Chain(f"tunnel-{hook}", (rule,), f"type filter hook {hook} priority 0")
    # Untracked, the envelopes are out of the reach of any Service.
    for hook, side in ("prerouting", "saddr"), ("output", "daddr"):
        rule = f"{port} ip {side} @nodes notrack"
        yield Chain(f"tunnel-{hook}", (rule,), f"type filter hook {hook} priority -300")


def _senders(own_range: IPv4Network | None) -> Iterator[Entry]:
    yield Set("hairpins", "ipv4_addr . ipv4_addr")
    yield Set(INGRESS_SOURCES, "ipv4_addr")
    marked = f"meta mark & {MASQUERADE_MARK} != 0 meta mark set meta mark ^ {MASQUERADE_MARK}"
    masqueraded = [
        marked,
        TO_ITSELF,  # A pod drops a packet that arrives with its own address as the sender.
        f'ip saddr != {POD_RANGE} oifname "{TUNNEL}"',
        f'ip saddr {POD_RANGE} ip daddr != {POD_RANGE} oifname != "lo"',
    ]
    # With ports in sequence, two connections can race for one, and the loser waits a second.
    rules = [f"{each} masquerade fully-random" for each in masqueraded]
    if own_range:
        # nft cannot compare two fields, so list each address that a pod here can have.
        yield from (Element("hairpins", f"{each} . {each}") for each in list(own_range)[2:])
        source = ingress_source(own_range)
        yield Element(INGRESS_SOURCES, str(source))
        rules.insert(0, f"ip daddr {POD_RANGE} meta skgid {PROXY_GROUP} snat to {source}")
    yield Chain("senders", tuple(rules), "type nat hook postrouting priority 100")


def _edge() -> Iterator[Entry]:
    """What still has a Service's address after the routing chains is claimed by none."""
    unclaimed = f"ip daddr {SERVICE_RANGE} goto {REFUSE.name}"
    invalid = "ct state invalid drop"  # It would pass untranslated.
    yield Chain("edge-forward", (invalid, unclaimed), "type filter hook forward priority 0")
    yield Chain("edge-output", (unclaimed,), "type filter hook output priority 0")
    leaving = " ".join(f'oifname != "{each}"' for each in (f"{LINK_PREFIX}*", TUNNEL, "lo"))
    rules = tuple(f"ip daddr {each} {leaving} drop" for each in (POD_RANGE, SERVICE_RANGE))
    yield Chain("edge-last", rules, "type filter hook postrouting priority 120")


def offline_entries(node_network: IPv4Network) -> Iterator[Entry]:
    """Docker's network has no way out either. This holds even if someone gives the node one."""
    inside = POD_RANGE, node_network, NODE_DNS_ADDRESS, "127.0.0.0/8"
    rules = (ESTABLISHED, *(f"ip daddr {each} accept" for each in inside), f"goto {REFUSE.name}")
    for hook in "forward", "output":
        yield Chain(f"offline-{hook}", rules, f"type filter hook {hook} priority 10")
