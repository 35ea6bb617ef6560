"""Endpoints: the older list of a Service's addresses, all in one object."""

from collections.abc import Iterator
from datetime import datetime

from wherry.api.kinds import ENDPOINTS
from wherry.api.objects import Json
from wherry.api.types import Endpoints, EndpointSubset
from wherry.rules.endpoints import SKIP_MIRROR_LABEL

from ...field_errors import FieldError, invalid, required
from ...resource import AGE, NAME, Column, Resource
from ...settings import Settings
from ..addresses import is_ordinary_ip, is_port_number, is_protocol, is_routable_ip, parse_ip
from ..checks import each, fields, is_dns_label, is_dns_subdomain, is_qualified_name
from ..reading import NONE
from .notation import abridged, odd_address

_LISTS = ("addresses", "notReadyAddresses")


def default(endpoints: Json) -> None:
    for subset in endpoints.get("subsets", ()):
        for port in subset.get("ports", ()):
            port.setdefault("protocol", "TCP")


def validate(endpoints: Endpoints, old: Endpoints | None) -> Iterator[FieldError]:
    for index, subset in enumerate(endpoints.get("subsets", ())):
        yield from _subset(subset, f"subsets[{index}]")


def warn(endpoints: Endpoints) -> Iterator[str]:
    yield "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice"
    for index, subset in enumerate(endpoints.get("subsets", ())):
        lists = subset.get("addresses", ()), subset.get("notReadyAddresses", ())
        for name, addresses in zip(_LISTS, lists, strict=True):
            for place, address in enumerate(addresses):
                yield from odd_address(address["ip"], f"subsets[{index}].{name}[{place}].ip")


def built_in(settings: Settings) -> Iterator[Json]:
    if settings.advertise_address:
        labels = {SKIP_MIRROR_LABEL: "true"}
        yield {
            "metadata": {"name": "kubernetes", "namespace": "default", "labels": labels},
            "subsets": [
                {
                    "addresses": [{"ip": str(settings.advertise_address)}],
                    "ports": [{"name": "https", "port": settings.port}],
                }
            ],
        }


def _subset(subset: EndpointSubset, at: str) -> Iterator[FieldError]:
    if not any(name in subset for name in _LISTS):
        yield required(at, "must specify `addresses` or `notReadyAddresses`")
    yield from _check_addresses(subset, at)
    ports = subset.get("ports", ())
    for index, port in enumerate(ports):
        if len(ports) > 1 and "name" not in port:
            yield required(f"{at}.ports[{index}].name")
        yield from _check_port(port, f"{at}.ports[{index}]")


def _ip(text: str, at: str) -> Iterator[FieldError]:
    if is_ordinary_ip(text):
        return
    yield from is_routable_ip(text, at)
    if parse_ip(text) is None:
        yield invalid(at, text, "must be a valid IP address")


def _shown(endpoints: Endpoints, now: datetime) -> str:
    if "subsets" not in endpoints:
        return NONE
    shown = [
        _joined(address["ip"], number)
        for subset in endpoints["subsets"]
        for number in [port["port"] for port in subset.get("ports", ())] or [0]
        for address in subset.get("addresses", ())
    ]
    return abridged(shown, "")


def _joined(ip: str, port: int) -> str:
    if not port:
        return ip
    return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"


_addresses = each(fields(hostname=is_dns_label, nodeName=is_dns_subdomain, ip=_ip))
_check_addresses = fields(addresses=_addresses, notReadyAddresses=_addresses)
_check_port = fields(
    name=is_dns_label, port=is_port_number, protocol=is_protocol, appProtocol=is_qualified_name
)

ENDPOINTS_RESOURCE = Resource[Endpoints](
    ENDPOINTS,
    short_names=["ep"],
    default=default,
    validate=validate,
    warn=warn,
    create_on_update=True,
    columns=[NAME, Column("Endpoints", _shown), AGE],
    built_in=built_in,
)
