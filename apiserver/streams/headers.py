"""Which headers pass through the API server, in each direction. Pure.

Nothing that proves who the caller is may go on: whoever runs the pod could use it in their name.
"""

import re
from collections.abc import Iterator
from urllib.parse import urljoin, urlsplit

from .exchange import SWITCHING, Head, Headers

# They are about one connection, not about the message. So is whatever `connection` names.
# fmt: off
_OF_ONE_HOP = frozenset([
    b"connection", b"expect", b"keep-alive", b"proxy-authenticate", b"proxy-connection", b"te",
    b"trailer", b"transfer-encoding", b"upgrade",
])
# fmt: on
_CREDENTIALS = (b"authorization", b"proxy-authorization", b"impersonate-", b"x-remote-")
_OFFERS = b"sec-websocket-protocol"
_TOKEN_OFFER = b"base64url.bearer.authorization.k8s.io."  # A browser has no other way to send one.
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")


def upgrade_of(headers: Headers) -> bytes:
    """The protocol that a request asks to switch to, if any."""
    asks = b"upgrade" in (each.lower() for each in _listed(headers, b"connection"))
    return dict(headers).get(b"upgrade", b"") if asks else b""


def has_body(headers: Headers) -> bool:
    given = dict(headers)
    return b"transfer-encoding" in given or int(given.get(b"content-length", 0)) > 0


def for_backend(headers: Headers) -> Headers:
    """Of a caller's request. Each has a connection of its own, which closes after it."""
    given, ours = dict(headers), (b"host", b"content-length", _OFFERS, *_CREDENTIALS)
    passed = [(b"host", given.get(b"host", b"localhost"))]
    # Some servers read an underscore in a name as a hyphen.
    passed += [p for p in _end_to_end(headers) if not p[0].replace(b"_", b"-").startswith(ours)]
    if offers := [each for each in _listed(headers, _OFFERS) if not each.startswith(_TOKEN_OFFER)]:
        passed.append((_OFFERS, b", ".join(offers)))
    if b"transfer-encoding" in given:
        passed.append((b"transfer-encoding", b"chunked"))
    elif b"content-length" in given:
        passed.append((b"content-length", given[b"content-length"]))
    if protocol := upgrade_of(headers):
        return [*passed, (b"connection", b"Upgrade"), (b"upgrade", protocol)]
    return [*passed, (b"connection", b"close")]


def for_caller(reply: Head) -> Headers:
    given = dict(reply.headers)
    passed = [pair for pair in _end_to_end(reply.headers) if not _CONTROL.search(pair[1])]
    if reply.code in (SWITCHING, 204, 304) or b"transfer-encoding" in given:
        passed = [pair for pair in passed if pair[0] != b"content-length"]
    if reply.code == SWITCHING:
        passed += [(b"connection", b"Upgrade"), (b"upgrade", given.get(b"upgrade", b""))]
    return passed


def redirected(location: str, prefix: str, asked: str, host: str) -> str:
    """A backend believes that it is at the root, but it is under `prefix`, and must stay there.

    Else it could send the caller, credentials and all, to any other path of the API.
    """
    try:
        url = urlsplit(urljoin(f"https://{host}{asked}", location))
        if url.netloc.lower() != host.lower():
            return location
    except ValueError:
        return f"{prefix}/"
    path = urljoin("https://host/", "./" + url.path.lstrip("/")).removeprefix("https://host")
    return url._replace(scheme="", netloc="", path=prefix + path).geturl()


def _end_to_end(headers: Headers) -> Iterator[tuple[bytes, bytes]]:
    dropped = _OF_ONE_HOP | {each.lower() for each in _listed(headers, b"connection")}
    return ((name, value) for name, value in headers if name not in dropped)


def _listed(headers: Headers, wanted: bytes) -> list[bytes]:
    values = (value for name, value in headers if name == wanted)
    return [word for value in values for each in value.split(b",") if (word := each.strip())]
