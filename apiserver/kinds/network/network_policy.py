"""NetworkPolicy: who may connect to some pods, and where they may connect to."""

from collections.abc import Iterator
from datetime import datetime

from wherry.api.kinds import NETWORK_POLICIES
from wherry.api.objects import Json, Object
from wherry.api.selectors import Selector
from wherry.api.types import NetworkPolicy

from ...field_errors import FieldError, invalid, not_allowed, required
from ...resource import AGE, NAME, Column, Resource
from ..addresses import is_network, is_port, is_port_number, parse_network
from ..checks import each, fields, one_of
from ..metadata import check_selector
from ..reading import NONE
from .notation import odd_network

_PEERS = {"ingress": "from", "egress": "to"}


def default(policy: Json) -> None:
    spec = policy["spec"]
    for direction in _PEERS:
        for rule in spec.get(direction, ()):
            for port in rule.get("ports", ()):
                port.setdefault("protocol", "TCP")
    spec.setdefault("policyTypes", ["Ingress", "Egress"] if "egress" in spec else ["Ingress"])


def validate(policy: NetworkPolicy, old: NetworkPolicy | None) -> Iterator[FieldError]:
    yield from _check_spec(policy["spec"], "spec")
    types, at = policy["spec"]["policyTypes"], "spec.policyTypes"
    if len(types) > 2:
        yield invalid(at, types, "may not specify more than two policyTypes")
    else:
        yield from each(one_of("Ingress", "Egress"))(types, at)


def warn(policy: Object) -> Iterator[str]:
    for direction, peers in _PEERS.items():
        for index, rule in enumerate(policy["spec"].get(direction, ())):
            for place, peer in enumerate(rule.get(peers, ())):
                if block := peer.get("ipBlock"):
                    at = f"spec.{direction}[{index}].{peers}[{place}].ipBlock"
                    yield from odd_network(block["cidr"], f"{at}.cidr")
                    for number, text in enumerate(block.get("except", ())):
                        yield from odd_network(text, f"{at}.except[{number}]")


def _port(port: Object, at: str) -> Iterator[FieldError]:
    yield from _check_port(port, at)
    if "endPort" not in port:
        return
    first, last, at = port.get("port"), port["endPort"], f"{at}.endPort"
    if first is None:
        yield invalid(at, last, "may not be specified when `port` is not specified")
    elif isinstance(first, str):
        yield invalid(at, last, "may not be specified when `port` is non-numeric")
    else:
        if last < first:
            yield invalid(at, first, "must be greater than or equal to `port`")
        yield from is_port_number(last, at)


def _peer(peer: Object, at: str) -> Iterator[FieldError]:
    yield from _check_peer(peer, at)
    if not peer:
        yield required(at, "must specify a peer")
    elif "ipBlock" in peer and len(peer) > 1:
        yield not_allowed(at, "may not specify both ipBlock and another peer")


def _block(block: Object, at: str) -> Iterator[FieldError]:
    if (whole := parse_network(text := block["cidr"])) is None:
        yield from is_network(text, f"{at}.cidr") if text else [required(f"{at}.cidr")]
        return
    for index, text in enumerate(block.get("except", ())):
        if (part := parse_network(text)) is None:
            yield from is_network(text, f"{at}.except[{index}]")
        elif part.network_address not in whole or part.prefixlen <= whole.prefixlen:
            yield invalid(f"{at}.except[{index}]", text, "must be a strict subset of `cidr`")


def _selector(policy: NetworkPolicy, now: datetime) -> str:
    return str(Selector.of(policy["spec"]["podSelector"])) or NONE


_check_port = fields(protocol=one_of("TCP", "UDP", "SCTP"), port=is_port)
_check_peer = fields(podSelector=check_selector, namespaceSelector=check_selector, ipBlock=_block)
_check_spec = fields(
    podSelector=check_selector,
    **{
        direction: each(fields(ports=each(_port), **{peers: each(_peer)}))
        for direction, peers in _PEERS.items()
    },
)

NETWORK_POLICY = Resource[NetworkPolicy](
    NETWORK_POLICIES,
    short_names=["netpol"],
    default=default,
    validate=validate,
    warn=warn,
    generation=lambda policy: policy["spec"],
    columns=[NAME, Column("Pod-Selector", _selector), AGE],
)
