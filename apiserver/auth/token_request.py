"""`serviceaccounts/NAME/token`: issues a token. Nothing of it is stored."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from wherry.api.errors import BadRequest, conflict, not_found
from wherry.api.kinds import NODES, PODS, SERVICE_ACCOUNTS, Kind
from wherry.api.objects import Json, Key, Object, dig, key_of, name_of, uid_of
from wherry.api.times import format_time

from ..call import Call
from ..field_errors import FieldError, invalid, refusal, too_long
from ..resource import Command
from .account_tokens import BINDABLE, ISSUER, claims_for, reference

if TYPE_CHECKING:
    from ..store.store import Store

TOKEN_REQUESTS = Kind[Object]("authentication.k8s.io/v1", "TokenRequest", "tokenrequests")
DEFAULT_SECONDS = 3600
# Every pod's mounted token asks for just this long. Many programs read it only once, so it is
# honoured for a year, though still no longer than its pod lives.
MOUNTED_SECONDS, MOUNTED_HONOURED_SECONDS = 3607, 365 * 86400
WRONG_UID = (
    "the UID in the bound object reference ({}) does not match the UID in record. "
    "The object might have been deleted and then recreated"
)
MOST_AUDIENCE_BYTES = 16384  # So that every token that is issued is short enough to be read.


async def issue(call: Call, request: Json) -> Object:
    store, key = call.server.store, call.target.key
    spec = request.get("spec") or {}
    spec["audiences"] = spec.get("audiences") or [ISSUER]
    spec["expirationSeconds"] = dig(spec, "expirationSeconds", DEFAULT_SECONDS)
    if faults := list(_validate(spec)):
        raise refusal(TOKEN_REQUESTS, "", faults)

    account = await _find(store, SERVICE_ACCOUNTS, key)
    if (uid := dig(request, "metadata.uid")) and uid != uid_of(account):
        why = f"the UID in the token request ({uid}) does not match the UID of the service account"
        raise conflict(SERVICE_ACCOUNTS, key.name, f"{why} ({uid_of(account)})")
    bound = spec.get("boundObjectRef")
    named = {} if bound is None else await _bind(store, account, bound)
    now, seconds = int(time.time()), spec["expirationSeconds"]
    claims = claims_for(account, named, spec["audiences"], now, seconds)
    if "pod" in named and (seconds, spec["audiences"]) == (MOUNTED_SECONDS, [ISSUER]):
        claims["exp"] = now + MOUNTED_HONOURED_SECONDS
        claims["kubernetes.io"]["warnafter"] = now + seconds
    return {
        "kind": TOKEN_REQUESTS.name,
        "apiVersion": TOKEN_REQUESTS.api_version,
        "metadata": {**key._asdict(), "uid": uid_of(account), "creationTimestamp": _time(now)},
        "spec": {"boundObjectRef": None, **spec},
        "status": {
            "token": "" if call.dry_run else call.server.gate.account_tokens.sign(claims),
            "expirationTimestamp": _time(now + seconds),
        },
    }


TOKEN = Command("token", TOKEN_REQUESTS, issue)


def _validate(spec: Object) -> Iterator[FieldError]:
    field, seconds = "spec.expirationSeconds", spec["expirationSeconds"]
    if seconds < 600:
        yield invalid(field, seconds, "may not specify a duration less than 10 minutes")
    if seconds > 2**32:
        yield invalid(field, seconds, "may not specify a duration larger than 2^32 seconds")
    if len(ascii(spec["audiences"])) > MOST_AUDIENCE_BYTES:
        yield too_long("spec.audiences", MOST_AUDIENCE_BYTES)


async def _bind(store: "Store", account: Object, bound: Object) -> dict[str, Json]:
    """The claims that name the object to which the token is bound."""
    version, kind_name = bound.get("apiVersion", ""), bound.get("kind", "")
    claim = kind_name.lower()
    kind = BINDABLE.get(claim)
    if kind is None or kind.name != kind_name or "/" in version:
        shown = version if "/" in version else f"/{version}"
        raise BadRequest(f"cannot bind token to object of type {shown}, Kind={kind_name}")
    if not (name := bound.get("name")):
        raise BadRequest("spec.boundObjectRef.name is required")
    key = Key(key_of(account).namespace if kind.namespaced else "", name)
    thing = await _find(store, kind, key)
    if (uid := bound.get("uid")) and uid != uid_of(thing):
        raise conflict(kind, name, WRONG_UID.format(uid))
    named = {claim: reference(thing)}
    if kind is PODS:
        if dig(thing, "spec.serviceAccountName") != name_of(account):
            raise BadRequest(
                f'cannot bind token for serviceaccount "{name_of(account)}" to pod running with '
                "different serviceaccount name."
            )
        if node_name := dig(thing, "spec.nodeName"):
            node = store.peek(NODES, Key("", node_name))
            named["node"] = reference(node) if node else {"name": node_name}
    return named


async def _find(store: "Store", kind: Kind[Object], key: Key) -> Object:
    if (thing := await store.get(kind, key)) is None:
        raise not_found(kind, key.name)
    return thing


def _time(seconds: int) -> str:
    return format_time(datetime.fromtimestamp(seconds, UTC))
