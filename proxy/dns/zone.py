"""The records of each name, by Kubernetes' DNS specification. No I/O, and no wire format.

Nothing is stored: a name is looked up in the caches when it is asked for.
"""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from wherry.api.objects import Key, Object, key_of
from wherry.api.types import Endpoint, EndpointSlice, Service
from wherry.client.cache import Cache
from wherry.rules.endpoints import is_ready, service_of

from ..context import POD_RANGE, SERVICE_RANGE

Name = tuple[str, ...]  # Labels in lower case, without the root's.

CLUSTER: Name = ("cluster", "local")
WHERRY: Name = ("wherry", "internal")
SPECIFICATION = "1.1.0"
TTL_SECONDS = 5  # Also for "no such name": a Service may be made a moment after the question.


class Record(NamedTuple):
    type: str
    data: str  # As a zone file has it.


class Found(NamedTuple):
    """`records` is None if there is no such name, and empty if it only has names below it."""

    apex: Name  # Of the zone that it is in.
    records: Sequence[Record] | None


class Zone:
    def __init__(
        self, services: Cache[Service], slices: Cache[EndpointSlice], host: IPv4Address | None
    ) -> None:
        self._services, self._host = services, host
        self._service_at = services.index(lambda each: [each["spec"].get("clusterIP")])
        self._slices_of = slices.index(lambda each: [service_of(each)])
        self._slices_with = slices.index(_addresses_in)

    def find(self, name: Name) -> Found | None:
        """None if the name is for the world outside to answer."""
        apex, rest = name[-2:], name[:-2]
        if apex in (CLUSTER, WHERRY) and not rest:
            return Found(apex, [authority(apex), Record("NS", f"{_NAME_SERVER}.")])
        if apex == CLUSTER:
            return Found(apex, self._in_cluster(rest))
        if apex == WHERRY:
            is_host = rest == ("host",) and self._host
            return Found(apex, [Record("A", str(self._host))] if is_host else None)
        if address := _reversed_address(name):
            records = list(dict.fromkeys(self._pointers(str(address))))
            if records or address in POD_RANGE or address in SERVICE_RANGE:
                return Found(apex, records or None)
        return None

    def _in_cluster(self, name: Name) -> Sequence[Record] | None:
        match name:
            case ("dns-version",):
                return [Record("TXT", SPECIFICATION)]
            case ("svc",) | ("pod",) | (_, "pod"):
                return []
            case (dashed, _, "pod"):
                return _pod(dashed)
            case (namespace, "svc"):
                return [] if self._services.in_namespace(namespace) else None
            case (*below, service_name, namespace, "svc"):
                service = self._services.get(Key(namespace, service_name))
                return self._of_service(service, below) if service else None
        return None

    def _of_service(self, service: Service, below: Sequence[str]) -> Sequence[Record] | None:
        spec = service["spec"]
        if spec.get("type") == "ExternalName":
            return None if below else [Record("CNAME", spec["externalName"].rstrip(".") + ".")]
        match below:
            case [] if _is_headless(service):
                records = [_address(each.address) for each in self._hosts(service)]
                return [*records, *self._offers(service)] or None
            case []:
                return [_address(spec["clusterIP"]), *self._offers(service)]
            case [protocol] if protocol.startswith("_"):
                return [] if self._offers(service, protocol) else None
            case [label]:
                hosts = self._hosts(service)
                return [_address(e.address) for e in hosts if label in e.labels] or None
            case [port, protocol]:
                return self._offers(service, protocol, port) or None
        return None

    def _offers(self, service: Service, protocol: str = "", port: str = "") -> list[Record]:
        """SRV records. The Service's own name has those of all ports: peers find each other so."""
        domain, offers = _domain(service), list[tuple[Object, str]]()
        if _is_headless(service):
            for host in self._hosts(service):
                offers += ((each, f"{host.labels[0]}.{domain}") for each in host.ports or [{}])
        else:
            offers += ((each, domain) for each in service["spec"].get("ports", ()))
        chosen = {
            (each.get("port", 0), target): None
            for each, target in offers
            if protocol in ("", f"_{each.get('protocol', '').lower()}")
            and port in ("", f"_{each.get('name') or '.'}")
        }
        weight = max(100 // max(len(chosen), 1), 1)
        return [Record("SRV", f"0 {weight} {number} {target}") for number, target in chosen]

    def _hosts(self, service: Service) -> Iterator["_Host"]:
        for part in self._slices_of[key_of(service)]:
            yield from _hosts_in(part)

    def _pointers(self, address: str) -> Iterator[Record]:
        for owner in self._service_at[address]:
            yield Record("PTR", _domain(owner))
        for part in self._slices_with[address]:
            service = self._services.get(service_of(part))
            if service and _is_headless(service):
                for host in _hosts_in(part):
                    if host.address == address:
                        yield Record("PTR", f"{host.labels[0]}.{_domain(service)}")


_NAME_SERVER = "kube-dns.kube-system.svc.cluster.local"


def authority(apex: Name) -> Record:
    contact = ".".join(("hostmaster", *apex))
    return Record("SOA", f"{_NAME_SERVER}. {contact}. 1 7200 1800 86400 {TTL_SECONDS}")


class _Host(NamedTuple):
    address: str
    labels: Sequence[str]  # What it is called below its Service, the best first.
    ports: Sequence[Object]


def _hosts_in(part: EndpointSlice) -> Iterator[_Host]:
    for endpoint in filter(is_ready, _endpoints_in(part)):
        for address in endpoint["addresses"]:
            dashed = address.replace(".", "-").replace(":", "-")
            labels = [endpoint["hostname"], dashed] if "hostname" in endpoint else [dashed]
            yield _Host(address, labels, part.get("ports") or ())


def _endpoints_in(part: EndpointSlice) -> Sequence[Endpoint]:
    return () if part["addressType"] == "FQDN" else part.get("endpoints") or ()


def _addresses_in(part: EndpointSlice) -> list[str]:
    return [address for each in _endpoints_in(part) for address in each["addresses"]]


def _address(text: str) -> Record:
    if "." not in text:
        return Record("AAAA", text)
    numbers = text.rpartition(":")[2].split(".")  # The API also takes `010.0.0.1`.
    return Record("A", ".".join(str(int(number)) for number in numbers))


def _pod(dashed: str) -> list[Record] | None:
    try:
        return [Record("A", str(IPv4Address(dashed.replace("-", "."))))]
    except ValueError:
        return None


def _reversed_address(name: Name) -> IPv4Address | IPv6Address | None:
    digits = name[-3::-1]
    try:
        if name[-2:] == ("in-addr", "arpa"):
            return IPv4Address(".".join(digits))
        if name[-2:] == ("ip6", "arpa") and list(map(len, digits)) == [1] * 32:
            return IPv6Address(bytes.fromhex("".join(digits)))
    except ValueError:
        pass
    return None


def _is_headless(service: Service) -> bool:
    return service["spec"].get("clusterIP") == "None"


def _domain(service: Service) -> str:
    namespace, name = key_of(service)
    return ".".join((name, namespace, "svc", *CLUSTER, ""))
