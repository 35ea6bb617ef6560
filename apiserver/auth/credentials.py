"""Credentials that need no lookup in the cluster: the file of tokens, and client certificates."""

import base64
import csv
import hashlib
import logging
import time
from pathlib import Path
from typing import NamedTuple

from ..call import User
from .memo import Memo
from .users import CREDENTIAL_ID, signed_in

log = logging.getLogger(__name__)

MOST_CERTIFICATES = 4096
_WEBSOCKET_PREFIX = b"base64url.bearer.authorization.k8s.io."
_UID_ATTRIBUTE = "1.3.6.1.4.1.57683.2"  # Where in a subject Kubernetes looks for the user's UID.


def bearer_token(authorization: bytes) -> str:
    """Empty for any other scheme."""
    scheme, _, token = authorization.strip().partition(b" ")
    return token.decode(errors="replace") if scheme.lower() == b"bearer" else ""


def websocket_token(protocols: bytes) -> str:
    """A browser cannot set a header on a WebSocket, so it offers its token as a subprotocol."""
    for protocol in map(bytes.strip, protocols.split(b",")):
        if protocol.startswith(_WEBSOCKET_PREFIX):
            try:
                encoded = protocol.removeprefix(_WEBSOCKET_PREFIX)
                return base64.urlsafe_b64decode(encoded + b"==").decode()
            except ValueError:
                return protocol.decode(errors="replace")  # It fails as any wrong token does.
    return ""


class StaticTokens:
    """The lines `token,user,uid,"group,group"` of a file. An edit counts from the next request."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._version: tuple[int, ...] | None = None
        self._users: dict[str, User] = {}

    def user(self, token: str) -> User | None:
        try:
            status = self._path.stat()
            version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if version != self._version:
                self._users = parse_tokens(self._path.read_text("utf-8-sig", errors="replace"))
                self._version = version
        except OSError as error:
            if self._version != ():
                log.warning("no static token is accepted: cannot read %s: %s", self._path, error)
            self._users, self._version = {}, ()
        return self._users.get(token)


def parse_tokens(text: str) -> dict[str, User]:
    """A bad line is left out, so that one slip does not lock everybody out."""
    users = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            columns = [each.strip() for each in next(csv.reader([line], skipinitialspace=True))]
        except csv.Error:
            columns = []
        # Bytes that are not UTF-8 all decode alike, so such a token would match many others.
        if len(columns) < 3 or not all(columns[:2]) or "\N{REPLACEMENT CHARACTER}" in line:
            log.warning('tokens.csv line %d is ignored: expected token,user,uid,"groups"', number)
            continue
        token, name, uid, listed, *_ = *columns, ""
        groups = tuple(filter(None, map(str.strip, listed.split(","))))
        users[token] = User(name, signed_in(groups), uid)
    return users


class _Holder(NamedTuple):
    user: User | None
    until: float = 0


class ClientCertificates:
    """The common name is the user, and the organizations are the groups."""

    def __init__(self) -> None:
        self._holders = Memo[bytes, _Holder](MOST_CERTIFICATES)

    def user(self, der: bytes) -> User | None:
        """TLS checked the dates once, but a connection can outlive its certificate."""
        holder = self._holders.get(der) or self._holders.keep(der, _read_certificate(der))
        return holder.user if time.time() <= holder.until else None


def _read_certificate(der: bytes) -> _Holder:
    from cryptography import x509
    from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

    try:
        certificate = x509.load_der_x509_certificate(der)
        subject, extensions = certificate.subject, certificate.extensions
    except (ValueError, TypeError, x509.InvalidVersion, x509.DuplicateExtension):
        return _Holder(None)

    def values(attribute: x509.ObjectIdentifier) -> tuple[str, ...]:
        return tuple(str(each.value) for each in subject.get_attributes_for_oid(attribute))

    for_clients = {ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
    usages = [each.value for each in extensions if isinstance(each.value, x509.ExtendedKeyUsage)]
    names, uids = values(NameOID.COMMON_NAME), values(x509.ObjectIdentifier(_UID_ATTRIBUTE))
    if any(map(for_clients.isdisjoint, usages)) or not names or not names[-1] or len(uids) > 1:
        return _Holder(None)
    extra = ((CREDENTIAL_ID, (f"X509SHA256={hashlib.sha256(der).hexdigest()}",)),)
    user = User(names[-1], signed_in(values(NameOID.ORGANIZATION_NAME)), "".join(uids), extra)
    return _Holder(user, certificate.not_valid_after_utc.timestamp())
