"""EndpointSlice: some of a Service's addresses, which all have the same ports.

As in Kubernetes, `endpoints` and `ports` are null when they are empty.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime

from wherry.api.kinds import ENDPOINT_SLICES
from wherry.api.objects import Json, Object, labels_of
from wherry.api.types import Endpoint, EndpointSlice
from wherry.rules.endpoints import SERVICE_NAME_LABEL

from ...field_errors import FieldError, duplicate, invalid, required, too_many
from ...resource import AGE, NAME, Column, Resource
from ...settings import Settings
from ..addresses import is_ip, is_ordinary_ip, is_protocol, is_routable_ip, parse_ip
from ..checks import (
    Check,
    chosen_from,
    fields,
    immutable,
    is_dns_label,
    is_dns_subdomain,
    is_qualified_name,
    repeats,
)
from ..metadata import is_label_value
from ..reading import text_column
from .notation import abridged, odd_address

MOST_ENDPOINTS = 1000
MOST_ADDRESSES = 100
MOST_PORTS = 20_000
MOST_HINTS = 8
UNSET = "<unset>"


def default(slice_: Json) -> None:
    for port in slice_["ports"] or ():
        port.setdefault("name", "")
        port.setdefault("protocol", "TCP")


def prepare(slice_: Json, old: EndpointSlice | None) -> None:
    for endpoint in slice_["endpoints"] or ():
        endpoint.pop("deprecatedTopology", None)


def validate(slice_: EndpointSlice, old: EndpointSlice | None) -> Iterator[FieldError]:
    family, endpoints = slice_["addressType"], slice_["endpoints"] or ()
    yield from chosen_from("FQDN", "IPv4", "IPv6")(family, "addressType")
    yield from _ports(slice_["ports"] or ())
    if len(endpoints) > MOST_ENDPOINTS:
        yield too_many("endpoints", len(endpoints), MOST_ENDPOINTS)
    else:
        for index, endpoint in enumerate(endpoints):
            yield from _addresses(endpoint, family, f"endpoints[{index}].addresses")
            yield from _check_endpoint(endpoint, f"endpoints[{index}]")
    if old is not None:
        yield from immutable(family, old["addressType"], "addressType")


def warn(slice_: EndpointSlice) -> Iterator[str]:
    if slice_["addressType"] == "FQDN":
        yield "spec.addressType: FQDN endpoints are deprecated"
        return
    for index, endpoint in enumerate(slice_["endpoints"] or ()):
        for place, address in enumerate(endpoint["addresses"]):
            yield from odd_address(address, f"endpoints[{index}].addresses[{place}]")


def built_in(settings: Settings) -> Iterator[Json]:
    if settings.advertise_address:
        labels = {SERVICE_NAME_LABEL: "kubernetes"}
        yield {
            "metadata": {"name": "kubernetes", "namespace": "default", "labels": labels},
            "addressType": "IPv4",
            "endpoints": [
                {"addresses": [str(settings.advertise_address)], "conditions": {"ready": True}}
            ],
            "ports": [{"name": "https", "port": settings.port}],
        }


def _ports(ports: Sequence[Object]) -> Iterator[FieldError]:
    if len(ports) > MOST_PORTS:
        yield too_many("ports", len(ports), MOST_PORTS)
        return
    seen = set()
    for index, port in enumerate(ports):
        name, at = port["name"], f"ports[{index}]"
        if name:
            yield from is_dns_label(name, f"{at}.name")
        if name in seen:
            yield duplicate(f"{at}.name", name)
        seen.add(name)
        yield from _check_port(port, at)


def _addresses(endpoint: Endpoint, family: str, at: str) -> Iterator[FieldError]:
    addresses = endpoint["addresses"] or ()
    if not addresses:
        yield required(at, "must contain at least 1 address")
    elif len(addresses) > MOST_ADDRESSES:
        yield too_many(at, len(addresses), MOST_ADDRESSES)
    for index, text in enumerate(addresses):
        if family == "IPv4" and is_ordinary_ip(text):
            continue
        here = f"{at}[{index}]"
        if family == "FQDN":
            yield from _domain(text, here)
        elif family not in ("IPv4", "IPv6"):
            return
        elif (address := parse_ip(text)) is None:
            yield from is_ip(text, here)
        elif family != f"IPv{address.version}":
            yield invalid(at, text, f"must be an {family} address")
        elif family == "IPv6" and str(address) != text:
            yield invalid(here, text, f'must be in canonical form ("{address}")')
        else:
            yield from is_routable_ip(text, here)


def _domain(text: str, at: str) -> Iterator[FieldError]:
    name = text.removesuffix(".")
    if not text:
        yield required(at)
    elif faults := list(is_dns_subdomain(name, at)):
        yield from faults
    elif "." not in name:
        yield invalid(at, name, "should be a domain with at least two segments separated by dots")
    else:
        for label in name.split("."):
            yield from is_dns_label(label, at)


def _hints(is_name: Check) -> Check:
    def check(hints: Sequence[Object], at: str) -> Iterator[FieldError]:
        if len(hints) > MOST_HINTS:
            yield too_many(at, len(hints), MOST_HINTS)
            return
        for index, name in repeats(hint["name"] for hint in hints):
            yield duplicate(f"{at}[{index}].name", name)
        for index, hint in enumerate(hints):
            yield from is_name(hint["name"], f"{at}[{index}].name")

    return check


def _shown_ports(slice_: EndpointSlice, now: datetime) -> str:
    shown = [str(port.get("port", port.get("name", "*"))) for port in slice_["ports"] or ()]
    return abridged(shown, UNSET)


def _shown_addresses(slice_: EndpointSlice, now: datetime) -> str:
    endpoints = slice_["endpoints"] or ()
    return abridged([text for each in endpoints for text in each["addresses"]], UNSET)


_check_port = fields(protocol=is_protocol, appProtocol=is_qualified_name)
_check_endpoint = fields(
    nodeName=is_dns_subdomain,
    hostname=is_dns_label,
    hints=fields(forZones=_hints(is_label_value), forNodes=_hints(is_dns_subdomain)),
)

ENDPOINT_SLICE = Resource[EndpointSlice](
    ENDPOINT_SLICES,
    default=default,
    prepare=prepare,
    validate=validate,
    warn=warn,
    generation=lambda slice_: (slice_["endpoints"], slice_["ports"], labels_of(slice_)),
    columns=[
        NAME,
        text_column("AddressType", "addressType"),
        Column("Ports", _shown_ports),
        Column("Endpoints", _shown_addresses),
        AGE,
    ],
    built_in=built_in,
)
