"""The front proxy: a server that has authenticated a caller names it to the next one, in headers.

The next one believes them only from a holder of the front-proxy certificate. That has an authority
of its own, since users can get certificates from the cluster's. We are such a proxy for extension
servers, and believe one in turn.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from wherry.api.objects import Json

from ..call import User
from ..settings import Settings
from .credentials import MOST_CERTIFICATES
from .memo import Memo
from .users import signed_in

AUTHORITY = "front-proxy-ca.crt"
CLIENT = "front-proxy-client"  # The certificate's common name, and the stem of its files.
_USER, _UID, _GROUP, _EXTRA = "X-Remote-User", "X-Remote-Uid", "X-Remote-Group", "X-Remote-Extra-"


def headers_for(user: User) -> list[tuple[bytes, bytes]]:
    pairs = [(_USER, user.name), (_UID, user.uid), *((_GROUP, group) for group in user.groups)]
    pairs += [(_EXTRA + quote(key, safe=""), each) for key, values in user.extra for each in values]
    return [(name.lower().encode(), value.encode()) for name, value in pairs if value]


def user_in(headers: Sequence[tuple[bytes, bytes]]) -> User | None:
    given: dict[str, list[str]] = {}
    for name, value in headers:
        if text := value.decode(errors="replace").strip():
            given.setdefault(name.decode("latin-1"), []).append(text)
    if not (names := given.get(_USER.lower())):
        return None
    extra = tuple(
        (unquote(name[len(_EXTRA) :]), tuple(values))
        for name, values in given.items()
        if name.startswith(_EXTRA.lower())
    )
    groups = signed_in(tuple(given.get(_GROUP.lower(), ())))
    return User(names[0], groups, given.get(_UID.lower(), [""])[0], extra)


class FrontProxies:
    def __init__(self, credentials: Path) -> None:
        path = credentials / AUTHORITY
        self._authority = path.read_bytes() if path.exists() else b""
        self._issued = Memo[bytes, bool](MOST_CERTIFICATES)

    def issued(self, der: bytes) -> bool:
        """Such a certificate never names a user itself."""
        if (known := self._issued.get(der)) is not None:
            return known
        return self._issued.keep(der, bool(self._authority) and _is_signed(der, self._authority))


def authentication_config_map(settings: Settings) -> Iterator[Json]:
    """Where extension servers read whom to believe."""
    lists = {
        "allowed-names": CLIENT,
        "username-headers": _USER,
        "uid-headers": _UID,
        "group-headers": _GROUP,
        "extra-headers-prefix": _EXTRA,
    }
    folder, data = settings.credentials, {}
    if (folder / "ca.crt").exists():
        data["client-ca-file"] = (folder / "ca.crt").read_text()
    if (folder / AUTHORITY).exists():
        data["requestheader-client-ca-file"] = (folder / AUTHORITY).read_text()
        data |= {f"requestheader-{key}": json.dumps([value]) for key, value in lists.items()}
    metadata = {"name": "extension-apiserver-authentication", "namespace": "kube-system"}
    yield {"metadata": metadata, "data": data}


def _is_signed(der: bytes, authority: bytes) -> bool:
    from cryptography import x509
    from cryptography.exceptions import InvalidSignature

    try:
        issuer = x509.load_pem_x509_certificate(authority)
        x509.load_der_x509_certificate(der).verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, x509.InvalidVersion):
        return False
    return True
