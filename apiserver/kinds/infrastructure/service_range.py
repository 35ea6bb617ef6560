"""ServiceCIDR and IPAddress. The ServiceCIDR `kubernetes` tells clients where cluster IPs come
from. Unlike Kubernetes, Wherry records who holds an address in the Service's own transaction."""

from collections.abc import Container, Iterator, Sequence

from wherry.api import times
from wherry.api.kinds import IP_ADDRESSES, SERVICE_CIDRS
from wherry.api.names import path_segment
from wherry.api.objects import Json, Object, dig, with_condition
from wherry.api.types import IPAddress, ServiceCIDR

from ...field_errors import FieldError, invalid, required
from ...resource import AGE, NAME, Claim, Column, Part, Resource
from ...settings import Settings
from ..addresses import is_ip, is_network, parse_ip, parse_network
from ..checks import Needed, fields, immutable, is_dns_subdomain, obeys
from .lists import unchanged
from .unused import unused_in

BUILT_IN = "kubernetes"
_READY = {
    "type": "Ready",
    "status": "True",
    "reason": "",
    "message": "Kubernetes Service CIDR is ready",
}
_is_segment = obeys(path_segment)
_check_parent = fields(
    group=is_dns_subdomain,
    resource=Needed(_is_segment),
    name=Needed(_is_segment),
    namespace=_is_segment,
)


def _is_built_in(thing: Object) -> bool:
    return bool(thing["metadata"].get("name") == BUILT_IN)


def prepare_range(new: Json, old: ServiceCIDR | None) -> None:
    if old is None and _is_built_in(new):
        new["status"] = {"conditions": with_condition((), _READY, times.now())}


def keep_true(
    new: Json, old: ServiceCIDR | None, _: Container[Claim], settings: Settings
) -> Iterator[FieldError]:
    """The built-in one changes only when the server is started with another range."""
    if _is_built_in(new):
        yield from immutable(new["spec"].get("cidrs"), [str(settings.service_range)], "spec.cidrs")


def validate_range(new: ServiceCIDR, old: ServiceCIDR | None) -> Iterator[FieldError]:
    at, ranges = "spec.cidrs", new["spec"].get("cidrs", ())
    if not ranges:
        yield required(at, "at least one CIDR required")
    elif len(ranges) > 2:
        yield invalid(at, new["spec"], "may only hold up to 2 values")
    else:
        yield from _ranges(ranges, at)
    if old and not _is_built_in(new):  # A second family may be added, and that is all.
        before = old["spec"]["cidrs"]
        if len(ranges) < len(before):
            yield invalid(at, ranges, "field is immutable")
        for index, (text, was) in enumerate(zip(ranges, before, strict=False)):
            yield from immutable(text, was, f"{at}[{index}]")


def _ranges(ranges: Sequence[str], at: str) -> Iterator[FieldError]:
    networks = [parse_network(text) for text in ranges]
    for index, (text, network) in enumerate(zip(ranges, networks, strict=True)):
        yield from is_network(text, f"{at}[{index}]")
        if network and str(network) != text:
            yield invalid(f"{at}[{index}]", text, f'must be in canonical form ("{network}")')
    if [network.version for network in networks if network] in ([4, 4], [6, 6]):
        why = "may specify no more than one IP for each IP family"
        yield invalid(at, ranges, f"{why}, i.e 192.168.0.0/24 and 2001:db8::/64")


def address_name(text: str) -> list[str]:
    if (address := parse_ip(text)) is None:
        return [fault.message.partition('": ')[2] for fault in is_ip(text, "")]
    return [] if str(address) == text else [f'must be in canonical form ("{address}")']


def validate_address(new: IPAddress, old: IPAddress | None) -> Iterator[FieldError]:
    yield from fields(parentRef=Needed(_check_parent))(new["spec"], "spec")
    yield from unchanged(new["spec"], dig(old, "spec"), "parentRef", at="spec.")


def _parent(address: IPAddress) -> str:
    parent = address["spec"]["parentRef"]
    resource = ".".join(filter(None, (parent["resource"], parent.get("group")))).lower()
    return "/".join(filter(None, (resource, parent.get("namespace"), parent["name"])))


SERVICE_CIDR = Resource[ServiceCIDR](
    SERVICE_CIDRS,
    subresources=[Part("status", ["status", "metadata"])],
    prepare=prepare_range,
    allocate=keep_true,
    validate=validate_range,
    warn=lambda each: () if _is_built_in(each) else unused_in(each),
    built_in=lambda settings: [
        {"metadata": {"name": BUILT_IN}, "spec": {"cidrs": [str(settings.service_range)]}}
    ],
    columns=[NAME, Column("CIDRs", lambda each, _: ",".join(each["spec"]["cidrs"])), AGE],
)
IP_ADDRESS = Resource[IPAddress](
    IP_ADDRESSES,
    short_names=["ip"],
    name_rule=address_name,
    validate=validate_address,
    warn=unused_in,
    columns=[NAME, Column("ParentRef", lambda each, _: _parent(each))],
)
