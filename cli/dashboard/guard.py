"""Who may speak to the dashboard. It holds the caller's credentials, so this is all its defence.

The token is the first step of every path: a cookie would go to each other port of 127.0.0.1 too.
Host is checked against a name that another site has pointed at 127.0.0.1, and Origin against
that site's scripts.
"""

import secrets
from collections.abc import Mapping

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


def objection(headers: Mapping[str, str], port: int) -> str | None:
    host = headers.get("Host", "")
    names = ("127.0.0.1", "localhost")
    if host not in [f"{name}:{port}" for name in names] + [*names] * (port == 80):
        return f"The dashboard answers only as 127.0.0.1:{port} and localhost:{port}."
    if headers.get("Origin", f"http://{host}") != f"http://{host}":
        return "The dashboard answers only its own page."
    return None


def begins_with(path: str, token: str) -> bool:
    first = path.removeprefix("/").partition("/")[0]
    return bool(token) and secrets.compare_digest(first.encode(errors="replace"), token.encode())
