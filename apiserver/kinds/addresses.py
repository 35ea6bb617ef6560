"""Checks of IP addresses, networks and ports."""

import re
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from ..field_errors import invalid
from .checks import Faults, between, obeys, one_of

_LEADING_ZEROS = re.compile(r"(?<![0-9a-fA-F:])0+(?=[0-9]+(?:[./]|$))")
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"

# Nearly every endpoint: IPv4 as it is usually written, and clear of all that has a rule of its own.
# Each write of a Service's endpoints checks them all, and to parse one takes far longer.
is_ordinary_ip = re.compile(rf"(?!(?:0|127|169|224)\.){_OCTET}(?:\.{_OCTET}){{3}}").fullmatch
is_port_number = between(1, 65535)
is_protocol = one_of("SCTP", "TCP", "UDP")


def parse_ip(text: str) -> IPv4Address | IPv6Address | None:
    """As Kubernetes does, it reads `010.0.0.1` as `10.0.0.1`, and takes no zone."""
    try:
        address = ip_address(_LEADING_ZEROS.sub("", text))
    except ValueError:
        return None
    if isinstance(address, IPv6Address):
        return None if address.scope_id else address.ipv4_mapped or address
    return address


def parse_network(text: str) -> IPv4Network | IPv6Network | None:
    if "%" in text or not text.partition("/")[2].isdigit():
        return None
    try:
        return ip_network(_LEADING_ZEROS.sub("", text), strict=False)
    except ValueError:
        return None


def is_ip(text: str, at: str) -> Faults:
    wording = "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)"
    return () if parse_ip(text) else [invalid(at, text, wording)]


def is_routable_ip(text: str, at: str) -> Faults:
    if is_ordinary_ip(text):
        return
    if (address := parse_ip(text)) is None:
        yield from is_ip(text, at)
    elif address.is_unspecified:
        yield invalid(at, text, f"may not be unspecified ({text})")
    elif address.is_loopback:
        yield invalid(at, text, "may not be in the loopback range (127.0.0.0/8, ::1/128)")
    elif address.is_link_local:
        yield invalid(at, text, "may not be in the link-local range (169.254.0.0/16, fe80::/10)")
    elif str(address).startswith(("224.0.0.", "ff02:")):
        why = "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)"
        yield invalid(at, text, why)


def is_network(text: str, at: str) -> Faults:
    wording = "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)"
    return () if parse_network(text) else [invalid(at, text, wording)]


def port_name(text: str) -> list[str]:
    tests = (
        (len(text) > 15, "must be no more than 15 characters"),
        (
            not re.fullmatch("[-a-z0-9]+", text),
            "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)",
        ),
        (not re.search("[a-z]", text), "must contain at least one letter (a-z)"),
        ("--" in text, "must not contain consecutive hyphens"),
        ("-" in (text[:1], text[-1:]), "must not begin or end with a hyphen"),
    )
    return [problem for broken, problem in tests if broken]


is_port_name = obeys(port_name)


def is_port(port: int | str, at: str) -> Faults:
    """A port given by its number or by its name."""
    return is_port_name(port, at) if isinstance(port, str) else is_port_number(port, at)
