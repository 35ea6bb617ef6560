"""The host's proxies and certificate authorities, which a node's Docker needs to pull images.

They go in files beside the node's credentials: a proxy's URL can hold a password, and neither the
kubelet nor any pod should be sent through it.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from .definition import POD_RANGE, SERVICE_RANGE
from .layout import HOST_NAME, PLACES
from .settings import Settings

PROXIES = ("http_proxy", "https_proxy", "no_proxy")
ENVIRONMENT_FILE, AUTHORITIES_FILE = "docker.env", "host-ca.crt"
OWN_NAMES = ("localhost", "127.0.0.1", ".svc", ".cluster.local", ".wherry.internal")
_LOOPBACK = re.compile(r"(^|//|@)(localhost|127\.[0-9.]+|\[::1\])(?=(:[0-9]+)?/?$)")


def node_files(settings: Settings, environment: Mapping[str, str]) -> dict[str, bytes]:
    """Always both, so that they replace those of an earlier start."""
    if settings.offline:
        return {ENVIRONMENT_FILE: b"", AUTHORITIES_FILE: b""}
    variables = {name.upper(): value for name, value in host_proxies(environment).items()}
    direct = variables.pop("NO_PROXY", "")
    variables = {name: _LOOPBACK.sub(rf"\1{HOST_NAME}", url) for name, url in variables.items()}
    if variables:
        ours = *OWN_NAMES, f"{settings.network}.0.0/22", POD_RANGE, SERVICE_RANGE
        variables["NO_PROXY"] = "*" if direct == "*" else ",".join(filter(None, [direct, *ours]))
    if authorities := host_authorities(environment):  # Docker still trusts the image's own too.
        variables["SSL_CERT_FILE"] = f"{PLACES.credentials}/{AUTHORITIES_FILE}"
    lines = "".join(f"{name}={' '.join(value.split())}\n" for name, value in variables.items())
    return {ENVIRONMENT_FILE: lines.encode(), AUTHORITIES_FILE: authorities}


def host_proxies(environment: Mapping[str, str]) -> dict[str, str]:
    found = {name: environment.get(name) or environment.get(name.upper()) for name in PROXIES}
    return {name: value for name, value in found.items() if value}


def host_authorities(environment: Mapping[str, str], first_choice: str | None = None) -> bytes:
    """A company's proxy signs with an authority that only the host knows."""
    candidates = [
        first_choice,
        environment.get("REQUESTS_CA_BUNDLE"),
        environment.get("SSL_CERT_FILE"),
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt",
    ]
    bundles = (Path(each) for each in candidates if each)
    return next((each.read_bytes() for each in bundles if each.is_file()), b"")
