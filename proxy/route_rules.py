"""The part of the table that sends a connection to a backend. Pure.

A Service is elements of maps, not rules. Its frontend leads to the chain `any-of-N`, which all
frontends with N backends share, and that chain draws a number below N and looks the backend up:

    any-frontends   10.96.0.7 . tcp . 80      : goto any-of-2
    any-backends    10.96.0.7 . tcp . 80 . 0  : 10.244.1.5 . 8080
                    10.96.0.7 . tcp . 80 . 1  : 10.244.2.9 . 8080

So neither a packet nor a change costs more with many Services than with one. Only a connection's
first packet comes this way: a change never moves a TCP connection that is open.
"""

from collections.abc import Iterator

from .context import POD_RANGE
from .routes import Affinity, Backend, Frontend, Route
from .table import Chain, Element, Entry, Set, digest

MASQUERADE_MARK = "0x4000"
REFUSE = Chain("refuse", ("meta l4proto tcp reject with tcp reset", "reject"))

_FRONTEND = "ip daddr . meta l4proto . th dport"
_FRONTEND_TYPE = "ipv4_addr . inet_proto . inet_service"
_ANY, _OUTSIDE = "any", "outside"  # Which clients a pair of maps is for.


def dispatch() -> Iterator[Entry]:
    """The maps, and the chains that look packets up in them."""
    yield REFUSE
    yield Set("guarded", _FRONTEND_TYPE, "verdict")
    yield Set("masqueraded", _FRONTEND_TYPE)
    for clients in _ANY, _OUTSIDE:
        yield Set(f"{clients}-frontends", _FRONTEND_TYPE, "verdict")
        yield Set(f"{clients}-backends", f"{_FRONTEND_TYPE} . mark", "ipv4_addr . inet_service")
    guard, look_up = f"{_FRONTEND} vmap @guarded", f"{_FRONTEND} vmap @{_ANY}-frontends"
    from_outside = f"ip saddr != {POD_RANGE} {_FRONTEND}"
    arriving = (
        guard,
        f"{from_outside} @masqueraded meta mark set meta mark | {MASQUERADE_MARK}",
        f"{from_outside} vmap @{_OUTSIDE}-frontends",
        look_up,
    )
    yield Chain("route-arriving", arriving, "type nat hook prerouting priority -100")
    yield Chain("route-own", (guard, look_up), "type nat hook output priority -100")


def route_entries(frontend: Frontend, route: Route) -> Iterator[Entry]:
    yield from _choice(_ANY, frontend, route.backends, route)
    if route.outside_backends is not None:
        yield from _choice(_OUTSIDE, frontend, route.outside_backends, route)
    if route.masquerade:
        yield Element("masqueraded", _key(frontend))
    if route.sources is not None:
        rules = (*(f"ip saddr {each} return" for each in route.sources), "drop")
        yield (guard := Chain(f"sources-{digest(rules)}", rules))
        yield Element("guarded", _key(frontend), f"jump {guard.name}")


def _choice(
    clients: str, frontend: Frontend, backends: tuple[Backend, ...], route: Route
) -> Iterator[Entry]:
    key = _key(frontend)
    if not backends:
        verdict = f"goto {REFUSE.name}" if route.refuses else "drop"
        yield Element(f"{clients}-frontends", key, verdict)
        return
    if route.affinity:
        rules = tuple(_sticky_rules(frontend.protocol, backends, route.affinity))
        chain = Chain(f"sticky-{digest(rules)}", rules)
        yield from (_clients_of(each, route.affinity) for each in backends)
    else:
        chain = _one_of(clients, len(backends))
        for slot, (address, port) in enumerate(backends):
            yield Element(f"{clients}-backends", f"{key} . {slot}", f"{address} . {port}")
    yield chain
    yield Element(f"{clients}-frontends", key, f"goto {chain.name}")


def _one_of(clients: str, count: int) -> Chain:
    # The number goes through the connection's mark, since nft cannot name the type of `numgen`.
    draw = f"ct mark set numgen random mod {count}"
    send = f"dnat ip to {_FRONTEND} . ct mark map @{clients}-backends"
    # A packet that is between the two maps as they change is dropped, and TCP sends it again.
    return Chain(f"{clients}-of-{count}", (f"{draw} {send}", "drop"))


def _sticky_rules(
    protocol: str, backends: tuple[Backend, ...], affinity: Affinity
) -> Iterator[str]:
    """Each backend has a set of its recent clients, which goes when the backend does."""

    def send(backend: Backend) -> str:
        return f"meta l4proto {protocol} dnat to {backend.address}:{backend.port}"

    def remember(backend: Backend) -> str:
        name = _clients_of(backend, affinity).name
        return f"update @{name} {{ ip saddr timeout {affinity.seconds}s }}"

    for each in backends:
        yield f"ip saddr @{_clients_of(each, affinity).name} {remember(each)} {send(each)}"
    for passed, each in enumerate(backends):  # Of three: 1/3, then 1/2 of the rest, then all.
        yield f"numgen random mod {len(backends) - passed} == 0 {remember(each)} {send(each)}"
    yield send(backends[-1])  # Its set is full.


def _clients_of(backend: Backend, affinity: Affinity) -> Set:
    name = f"clients-{affinity.group}-{backend.address}-{backend.port}"
    return Set(name, "ipv4_addr", learned=True)


def _key(frontend: Frontend) -> str:
    # By number, because nft takes the names of protocols from a file that may be missing.
    number = {"tcp": 6, "udp": 17, "sctp": 132}[frontend.protocol]
    return f"{frontend.address} . {number} . {frontend.port}"
