"""URLs, IP addresses and ranges of them."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import parse_qs, quote, urlsplit

from ..overloads import function, same, scan

_URL_START = re.compile(r"/|[a-zA-Z][-+.a-zA-Z0-9]*:|\*\Z")
_HOST = re.compile(r"(\[[^\]]*\]|[^ \\^`{|}\[\]]*?)(?::([0-9]*))?")
_BAD_ESCAPE = re.compile("%(?![0-9a-fA-F]{2})")
_BROADCAST = ipaddress.ip_address("255.255.255.255")


@dataclass(frozen=True)
class Url:
    cel_type: ClassVar[str] = "kubernetes.URL"
    scheme: str
    host: str
    hostname: str
    port: str
    path: str
    query: str


@dataclass(frozen=True)
class Ip:
    cel_type: ClassVar[str] = "net.IP"
    address: ipaddress.IPv4Address | ipaddress.IPv6Address


@dataclass(frozen=True)
class Cidr:
    cel_type: ClassVar[str] = "net.CIDR"
    ip: Ip
    length: int

    @property
    def network(self) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
        return ipaddress.ip_network(f"{self.ip.address}/{self.length}", strict=False)


def accepts(parse: Callable[..., object]) -> Callable[..., bool]:
    def test(*args: object) -> bool:
        try:
            parse(*args)
        except ValueError:
            return False
        return True

    return test


def parse_url(text: str) -> Url:
    """An absolute URL, or an absolute path."""
    problem = f'URL parse error during conversion from string: parse "{text}": '
    if not _URL_START.match(text) or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(problem + ("invalid URI for request" if text else "empty url"))
    parts = urlsplit(text)
    host = parts.netloc.rpartition("@")[2]
    split = _HOST.fullmatch(host) if len(host) < 2000 else None
    if not split or (":" in split[1] and not split[1].startswith("[")):
        raise ValueError(problem + "invalid host or port")
    if _BAD_ESCAPE.search(parts.path):
        raise ValueError(problem + "invalid URL escape")
    path = parts.path if parts.path.startswith("/") else ""
    return Url(parts.scheme, host, split[1].strip("[]"), split[2] or "", path, parts.query)


def _parse_ip(text: str) -> Ip:
    try:
        address = ipaddress.ip_address(text[:100])
    except ValueError:
        why = f'ParseAddr("{text}"): unable to parse IP'
        raise ValueError(
            f'IP Address "{text}" parse error during conversion from string: {why}'
        ) from None
    if "%" in text:
        raise ValueError(f'IP address "{text}" with zone value is not allowed')
    if address.version == 6 and address.ipv4_mapped:
        raise ValueError(f'IPv4-mapped IPv6 address "{text}" is not allowed')
    return Ip(address)


def _parse_cidr(text: str) -> Cidr:
    address, _, length = text.partition("/")
    if re.fullmatch("0|[1-9][0-9]{0,2}", length) and accepts(_parse_ip)(address):
        ip = _parse_ip(address)
        if int(length) <= ip.address.max_prefixlen:
            return Cidr(ip, int(length))
    raise ValueError(f'network address parse error during conversion from string: "{text}"')


def _is_link_local_multicast(ip: Ip) -> bool:
    octets = ip.address.packed
    if ip.address.version == 4:
        return octets[:3] == bytes([224, 0, 0])
    return octets[0] == 0xFF and octets[1] & 0x0F == 2


def _is_global_unicast(ip: Ip) -> bool:
    it = ip.address
    is_special = it.is_unspecified or it.is_loopback or it.is_multicast or it.is_link_local
    return not is_special and it != _BROADCAST


def _has_ip(cidr: Cidr, ip: Ip | str) -> bool:
    return (_parse_ip(ip) if isinstance(ip, str) else ip).address in cidr.network


def _has_cidr(cidr: Cidr, other: Cidr | str) -> bool:
    other = _parse_cidr(other) if isinstance(other, str) else other
    return cidr.length <= other.length and _has_ip(cidr, other.ip)


function("url(string) -> kubernetes.URL", parse_url, scan, same)
function("isURL(string) -> bool", accepts(parse_url))
function("kubernetes.URL:getScheme() -> string", lambda url: url.scheme)
function("kubernetes.URL:getHost() -> string", lambda url: url.host)
function("kubernetes.URL:getHostname() -> string", lambda url: url.hostname)
function("kubernetes.URL:getPort() -> string", lambda url: url.port)
function(
    "kubernetes.URL:getEscapedPath() -> string", lambda url: quote(url.path, "/%!$&'()*+,;=:@[]")
)
function(
    "kubernetes.URL:getQuery() -> map[string, list[string]]",
    lambda url: parse_qs(url.query, keep_blank_values=True, max_num_fields=10_000),
)

function("ip(string) -> net.IP", _parse_ip, scan)
function("isIP(string) -> bool", accepts(_parse_ip), scan)
function(
    "ip.isCanonical(string) -> bool",
    lambda text: str(_parse_ip(text).address) == text,
    lambda size: scan(2 * size),
)
function("string(net.IP) -> string", lambda ip: str(ip.address))
function("net.IP:family() -> int", lambda ip: ip.address.version)
function("net.IP:isUnspecified() -> bool", lambda ip: ip.address.is_unspecified)
function("net.IP:isLoopback() -> bool", lambda ip: ip.address.is_loopback)
function("net.IP:isLinkLocalUnicast() -> bool", lambda ip: ip.address.is_link_local)
function("net.IP:isLinkLocalMulticast() -> bool", _is_link_local_multicast)
function("net.IP:isGlobalUnicast() -> bool", _is_global_unicast)

function("cidr(string) -> net.CIDR", _parse_cidr, scan)
function("isCIDR(string) -> bool", accepts(_parse_cidr), scan)
function("string(net.CIDR) -> string", lambda cidr: f"{cidr.ip.address}/{cidr.length}")
function("net.CIDR:ip() -> net.IP", lambda cidr: cidr.ip)
function("net.CIDR:prefixLength() -> int", lambda cidr: cidr.length)
function("net.CIDR:masked() -> net.CIDR", lambda c: Cidr(Ip(c.network.network_address), c.length))
function("net.CIDR:containsIP(net.IP) -> bool", _has_ip, lambda *_: 4)
function("net.CIDR:containsIP(string) -> bool", _has_ip, lambda _, text: 4 + scan(text))
function("net.CIDR:containsCIDR(net.CIDR) -> bool", _has_cidr, lambda *_: 7)
function("net.CIDR:containsCIDR(string) -> bool", _has_cidr, lambda _, text: 7 + scan(text))
