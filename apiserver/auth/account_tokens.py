"""Service-account tokens: JWTs that name an account, and perhaps a pod, Secret or Node.

A token is good only while each object that it names exists with the same UID. Its signature is
checked once; the objects are looked at again whenever anything of their kind has changed.
"""

import base64
import hashlib
import math
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from wherry.api.errors import Unauthorized
from wherry.api.kinds import NODES, PODS, SECRETS, SERVICE_ACCOUNTS, Kind
from wherry.api.objects import Json, Key, Object, key_of, name_of, uid_of
from wherry.api.times import parse_time

from ..call import User
from .memo import Memo
from .users import CREDENTIAL_ID, account_groups, account_user_name, signed_in

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

    from ..store.store import Store

ISSUER = "https://kubernetes.default.svc.cluster.local"  # Also the API server's own audience.
ALGORITHM = "ES256"
BINDABLE: Mapping[str, Kind[Object]] = {"pod": PODS, "secret": SECRETS, "node": NODES}
LEEWAY_SECONDS = 60  # For clocks that differ, and for a pod to finish after its deletion.
MOST_TOKENS = 8192
MOST_KEPT_TOKEN_BYTES = 4096
MOST_TOKEN_BYTES = 65536


class Anchor(NamedTuple):
    """An object that a token dies with."""

    kind: Kind[Object]
    key: Key
    uid: str


@dataclass(slots=True)
class _Signed:
    """A token whose signature is good."""

    user: User
    audiences: Sequence[str]
    not_before: float
    expires: float
    anchors: Sequence[Anchor]
    checked_at: list[int] | None = None  # The revisions of the anchors' kinds, at the last look.
    deleted_at: float = math.inf  # The earliest deletionTimestamp among them.


class AccountTokens:
    def __init__(self, store: "Store", key_file: Path) -> None:
        self._store = store
        self._key_file = key_file
        self._signed = Memo[str, _Signed](MOST_TOKENS)

    async def verify(self, token: str) -> tuple[User, Sequence[str]]:
        """Its user and its audiences. Unauthorized says what is wrong with it."""
        signed = self._signed.get(token) or self._read(token)
        now = time.time()
        if now > signed.expires + LEEWAY_SECONDS:
            raise Unauthorized("service account token has expired")
        if now < signed.not_before - LEEWAY_SECONDS:
            raise Unauthorized("service account token is not valid yet")
        revisions = [self._store.changed_at(anchor.kind) for anchor in signed.anchors]
        if revisions != signed.checked_at:
            signed.deleted_at = min([await self._deletion_time(each) for each in signed.anchors])
            signed.checked_at = revisions
        if now > signed.deleted_at + LEEWAY_SECONDS:
            raise Unauthorized("service account token has been invalidated")
        return signed.user, signed.audiences

    def sign(self, claims: Json) -> str:
        import jwt

        return jwt.encode(claims, self._key, ALGORITHM, {"kid": self.public_key["kid"]})

    @cached_property
    def public_key(self) -> Json:
        """As a JSON Web Key."""
        from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
        from jwt.algorithms import ECAlgorithm

        key = self._key.public_key()
        digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
        key_id = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
        numbers = ECAlgorithm.to_jwk(key, as_dict=True)
        return {"use": "sig", "kid": key_id, "alg": ALGORITHM, **numbers}

    @cached_property
    def _key(self) -> "EllipticCurvePrivateKey":
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        key = load_pem_private_key(self._key_file.read_bytes(), password=None)
        return cast("EllipticCurvePrivateKey", key)

    def _read(self, token: str) -> _Signed:
        if len(token) > MOST_TOKEN_BYTES or token.count(".") != 2 or not token.isascii():
            raise Unauthorized("invalid bearer token")
        import jwt

        try:
            claims = jwt.decode(
                token,
                self._key.public_key(),
                [ALGORITHM],
                # `verify` and its caller check these at every use.
                {
                    "verify_aud": False,
                    "verify_exp": False,
                    "verify_nbf": False,
                    "verify_iat": False,
                },
                issuer=ISSUER,
            )
            signed = _interpret(claims)
        except (jwt.PyJWTError, RecursionError, KeyError, TypeError, ValueError) as error:
            raise Unauthorized("invalid bearer token") from error
        return self._signed.keep(token, signed) if len(token) <= MOST_KEPT_TOKEN_BYTES else signed

    async def _deletion_time(self, anchor: Anchor) -> float:
        thing = self._store.peek(anchor.kind, anchor.key)
        if thing is None or uid_of(thing) != anchor.uid:  # The cache may be behind the token.
            thing = await self._store.get(anchor.kind, anchor.key)
        if thing is None or uid_of(thing) != anchor.uid:
            return -math.inf
        deleted = thing["metadata"].get("deletionTimestamp")
        return parse_time(deleted).timestamp() if deleted else math.inf


def claims_for(
    account: Object, named: Mapping[str, Json], audiences: Sequence[str], now: int, seconds: int
) -> Json:
    """`named` has a `reference` under each key of BINDABLE that applies."""
    return {
        "aud": list(audiences),
        "exp": now + seconds,
        "iat": now,
        "iss": ISSUER,
        "jti": str(uuid.uuid4()),
        "kubernetes.io": {
            "namespace": key_of(account).namespace,
            **named,
            "serviceaccount": reference(account),
        },
        "nbf": now,
        "sub": account_user_name(key_of(account)),
    }


def reference(thing: Object) -> Json:
    return {"name": name_of(thing), "uid": uid_of(thing)}


def _interpret(claims: Object) -> _Signed:
    ours = claims["kubernetes.io"]

    def anchor(claim: str, kind: Kind[Object]) -> Anchor:
        key = Key(ours["namespace"] if kind.namespaced else "", ours[claim]["name"])
        return Anchor(kind, key, ours[claim]["uid"])

    account = anchor("serviceaccount", SERVICE_ACCOUNTS)
    # Only the first counts: a pod's token also names its node, but outlives it.
    bound = next((claim for claim in BINDABLE if claim in ours), None)
    extra = [(CREDENTIAL_ID, (f"JTI={claims['jti']}",))]
    extra += [
        (f"authentication.kubernetes.io/{claim}-{field}", (value,))
        for claim in ("node", "pod")
        for field, value in ours.get(claim, {}).items()
    ]
    groups = signed_in(account_groups(account.key))
    return _Signed(
        User(account_user_name(account.key), groups, account.uid, tuple(extra)),
        tuple(claims["aud"]),
        float(claims["nbf"]),
        float(claims["exp"]),
        [account, anchor(bound, BINDABLE[bound])] if bound else [account],
    )
