"""What every request passes first: who is calling, and may they do this?

Both answers come from memory. Only a refusal waits for etcd, so that a right that was granted a
moment ago, or a pod that was bound a moment ago, already counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wherry.api.errors import Forbidden, Unauthorized, not_found
from wherry.api.kinds import PODS

from ..call import User
from ..settings import Settings
from ..target import Target
from . import front_proxy, nodes
from .account_tokens import ISSUER, AccountTokens
from .credentials import ClientCertificates, StaticTokens, bearer_token, websocket_token
from .impersonation import IMPERSONATE_PREFIX, impersonation
from .policy import Policy
from .users import ANONYMOUS, MASTERS, UNAUTHENTICATED

if TYPE_CHECKING:
    from ..store.store import Store

# Open whatever the roles say: a probe must get its answer before any role has been read.
PUBLIC_PATHS = frozenset(["/healthz", "/livez", "/readyz", "/version", "/version/"])


@dataclass(slots=True)
class Identity:
    caller: User  # Whose credentials came.
    user: User  # Whose rights count: another, under impersonation.


@dataclass(frozen=True)
class Verdict:
    allowed: bool
    reason: str = ""


_ALLOWED = Verdict(True)


class ImpersonationRefused(Forbidden):
    """Carries who tried, for the audit log."""

    caller: User


class Gate:
    def __init__(self, store: "Store", settings: Settings) -> None:
        self._store = store
        self._certificates = ClientCertificates()
        self._proxies = front_proxy.FrontProxies(settings.credentials)
        self._static_tokens = StaticTokens(settings.credentials / "tokens.csv")
        self.account_tokens = AccountTokens(store, settings.credentials / "service-account.key")
        self.policy = Policy(store)

    async def identify(
        self, headers: Sequence[tuple[bytes, bytes]], certificate: bytes | None
    ) -> Identity:
        """`certificate` is one that TLS has verified. With no credentials, it is anonymous."""
        token = ""
        disguise = []
        for name, value in headers:
            if name == b"authorization":
                token = token or bearer_token(value)
            elif name == b"sec-websocket-protocol":
                token = token or websocket_token(value)
            elif name.startswith(IMPERSONATE_PREFIX):
                disguise.append((name, value))
        try:
            caller = await self._authenticate(token, certificate, headers)
        except Unauthorized as error:  # Why a credential failed is not for a stranger to learn.
            raise Unauthorized("Unauthorized") from error
        return Identity(caller, await self._impersonate(caller, disguise) if disguise else caller)

    async def authorize(self, user: User, target: Target) -> None:
        if MASTERS in user.groups or (verdict := await self.decide(user, target)).allowed:
            return
        if nodes.asks_for_missing_pod(self._store, user, target):
            raise not_found(PODS, target.name)  # A kubelet must be able to tell that it is gone.
        raise refusal_of(user, target, verdict.reason)

    async def decide(self, user: User, target: Target) -> Verdict:
        verdict = self.decide_from_cache(user, target)
        if verdict.allowed or UNAUTHENTICATED in user.groups:  # Strangers cost etcd nothing.
            return verdict
        await self._store.sync()
        return self.decide_from_cache(user, target)

    async def review_token(self, token: str, audiences: Sequence[str]) -> tuple[User, list[str]]:
        """Its user, and those of `audiences` that it is good for. Unauthorized says why not."""
        if user := self._static_tokens.user(token):
            meant_for: Sequence[str] = (ISSUER,)
        else:
            user, meant_for = await self.account_tokens.verify(token)
        if not (shared := [each for each in audiences if each in meant_for]):
            raise Unauthorized(
                f"token audiences {_listed(meant_for)} is invalid for the target audiences "
                f"{_listed(audiences)}"
            )
        return user, shared

    async def _authenticate(
        self, token: str, certificate: bytes | None, headers: Sequence[tuple[bytes, bytes]]
    ) -> User:
        if certificate and (holder := self._certificates.user(certificate)):
            if not self._proxies.issued(certificate):
                return holder
            if holder.name == front_proxy.CLIENT and (user := front_proxy.user_in(headers)):
                return user
        if token:
            return (await self.review_token(token, (ISSUER,)))[0]
        if certificate:
            raise Unauthorized("the certificate has expired, or is not one for a client")
        return ANONYMOUS

    async def _impersonate(self, caller: User, headers: Sequence[tuple[bytes, bytes]]) -> User:
        user, needed = impersonation(headers)
        try:
            for target in needed:
                await self.authorize(caller, target)
        except Forbidden as error:
            refused = ImpersonationRefused(error.message, **error.details)
            refused.caller = caller
            raise refused from error
        return user or caller

    def decide_from_cache(self, user: User, target: Target) -> Verdict:
        if MASTERS in user.groups:
            return _ALLOWED
        if not target.plural and target.verb in ("get", "head") and target.path in PUBLIC_PATHS:
            return _ALLOWED
        objection = ""
        for grant in self.policy.grants_allowing(user, target):
            if nodes.is_confined(user, grant) and (
                against := nodes.objection(self._store, user, grant, target)
            ):
                objection = against
                continue
            return Verdict(True, f"RBAC: allowed by {grant.origin}")
        if not objection and (missing := self.policy.missing_roles(user, target.namespace)):
            objection = f"RBAC: {missing}"
        return Verdict(False, objection)


def refusal_of(user: User, target: Target, reason: str) -> Forbidden:
    cannot = f'User "{user.name}" cannot {target.verb}'
    because = f": {reason}" if reason else ""
    if not target.plural:
        return Forbidden(f'forbidden: {cannot} path "{target.path}"{because}')
    subject = f"{target.plural}.{target.group}" if target.group else target.plural
    subject += f' "{target.name}"' if target.name else ""
    resource = f"{target.plural}/{target.subresource}" if target.subresource else target.plural
    scope = f'in the namespace "{target.namespace}"' if target.namespace else "at the cluster scope"
    return Forbidden(
        f'{subject} is forbidden: {cannot} resource "{resource}" in API group "{target.group}" '
        f"{scope}{because}",
        name=target.name,
        group=target.group,
        kind=target.plural,
    )


def _listed(audiences: Sequence[str]) -> str:
    return "[" + " ".join(f'"{each}"' for each in audiences) + "]"
