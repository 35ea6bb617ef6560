"""How addresses are written: warnings of odd spellings, and short lists for tables."""

from collections.abc import Iterator, Sequence
from ipaddress import IPv6Address

from ..addresses import is_ordinary_ip, parse_ip, parse_network

MOST_SHOWN = 3
_DOOMED = "will be considered invalid in a future Kubernetes release"


def odd_address(text: str, at: str) -> Iterator[str]:
    address = None if is_ordinary_ip(text) else parse_ip(text)
    if address is None or str(address) == text:
        return
    if isinstance(address, IPv6Address):
        yield f'{at}: IPv6 address "{text}" should be in RFC 5952 canonical format ("{address}")'
    else:
        yield f'{at}: non-standard IP address "{text}" {_DOOMED}: use "{address}"'


def odd_network(text: str, at: str) -> Iterator[str]:
    network, address = parse_network(text), parse_ip(text.partition("/")[0])
    if network is None or address is None or str(network) == text:
        return
    if address.version == network.version and address != network.network_address:
        choices = f'"{network}" or "{address}/{address.max_prefixlen}"'
        yield f'{at}: CIDR value "{text}" is ambiguous in this context (should be {choices}?)'
    elif address.version == 6:
        canonical = f'RFC 5952 canonical format ("{network}")'
        yield f'{at}: IPv6 CIDR value "{text}" should be in {canonical}'
    else:
        yield f'{at}: non-standard CIDR value "{text}" {_DOOMED}: use "{network}"'


def abridged(items: Sequence[str], if_empty: str) -> str:
    more = len(items) - MOST_SHOWN
    return (",".join(items[:MOST_SHOWN]) + (f" + {more} more..." if more > 0 else "")) or if_empty
