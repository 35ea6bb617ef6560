"""Which headers pass through, and those that tell a backend about the client.

Nothing of an Ingress, its names or its annotations, ever goes into a header.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

Headers = Sequence[tuple[str, str]]

HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"}
    | {"te", "trailer", "transfer-encoding", "upgrade", "http2-settings"}
)
# `Proxy` would become HTTP_PROXY in a CGI program. `Expect` has been answered by now.
_NOT_THE_CLIENTS = frozenset({"host", "forwarded", "x-real-ip", "x-forwarded", "proxy", "expect"})
_AUTHORITY = re.compile(
    r"(?P<host>[-\w.~]*|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{0,5}))?", re.A | re.I
)


class Visit(NamedTuple):
    client: str
    scheme: str
    authority: str  # As the client wrote it.
    host: str
    port: str


def visit(client: str, scheme: str, authority: str) -> Visit | None:
    """None if the authority is no host and port."""
    if not (parts := _AUTHORITY.fullmatch(authority)):
        return None
    port = parts["port"] or ("443" if scheme == "https" else "80")
    return Visit(client, scheme, authority, parts["host"], port)


def for_backend(headers: Headers, visit: Visit) -> list[tuple[str, str]]:
    return [
        ("Host", visit.authority),
        *((name, value) for name, value in end_to_end(headers) if not _is_ours_to_set(name)),
        ("X-Forwarded-For", visit.client),
        ("X-Forwarded-Host", visit.authority),
        ("X-Forwarded-Port", visit.port),
        ("X-Forwarded-Proto", visit.scheme),
        ("X-Real-IP", visit.client),
    ]


def end_to_end(headers: Headers) -> list[tuple[str, str]]:
    """`Connection` can name further headers to drop, but not the one that frames the body."""
    dropped = (HOP_BY_HOP | _tokens(headers, "connection")) - {"content-length"}
    return [(name, value) for name, value in headers if name.lower() not in dropped]


def upgrade_of(headers: Headers) -> str | None:
    """The protocol asked for. Never h2c, whose later requests would bring their own headers."""
    if "upgrade" not in _tokens(headers, "connection") or "h2c" in _tokens(headers, "upgrade"):
        return None
    return ", ".join(value for name, value in headers if name.lower() == "upgrade") or None


def _tokens(headers: Headers, wanted: str) -> set[str]:
    values = (value for name, value in headers if name.lower() == wanted)
    return {token.strip().lower() for value in values for token in value.split(",")}


def _is_ours_to_set(name: str) -> bool:
    name = name.lower().replace("_", "-")  # Many frameworks read the two alike.
    return name in _NOT_THE_CLIENTS or name.startswith("x-forwarded-")
