"""Who is calling a component's port, and whether they may. The API server decides both.

A client certificate from the cluster's CA names its holder, and a token is sent for review. Answers
are kept briefly, refusals more briefly.
"""

import hashlib
import time
from collections.abc import Hashable
from typing import Any

from wherry.api.errors import Forbidden, Unauthorized
from wherry.api.kinds import SUBJECT_ACCESS_REVIEWS, TOKEN_REVIEWS, Kind
from wherry.api.objects import Json, Object, encode

from .asynchronous import Client

YES_SECONDS, NO_SECONDS = 10, 2
MOST_REMEMBERED = 1024


class Access:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._answers: dict[Hashable, tuple[float, Object]] = {}

    async def authenticate(self, certificate: Object | None, authorization: str) -> Object:
        """`certificate` is as `ssl` gives it, once it has verified the chain."""
        subject = [pair for part in (certificate or {}).get("subject", ()) for pair in part]
        if name := dict(subject).get("commonName"):
            groups = [value for key, value in subject if key == "organizationName"]
            return {"username": name, "groups": [*groups, "system:authenticated"]}
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() == "bearer" and token.strip() and token.isascii():
            review = await self._review(TOKEN_REVIEWS, {"token": token.strip()}, "authenticated")
            if review.get("authenticated"):
                user: Object = review["user"]
                return user
        raise Unauthorized("Unauthorized")

    async def authorize(self, user: Object, verb: str, node: str, subresource: str) -> None:
        what = {"verb": verb, "version": "v1", "resource": "nodes", "subresource": subresource}
        if not await self._may(user, resourceAttributes=what | {"name": node}):
            raise Forbidden(
                f"Forbidden (user={user['username']}, verb={verb}, resource=nodes, "
                f"subresource={subresource})"
            )

    async def authorize_path(self, user: Object, path: str) -> None:
        if not await self._may(user, nonResourceAttributes={"verb": "get", "path": path}):
            raise Forbidden(f'forbidden: User "{user["username"]}" cannot get path "{path}"')

    async def _may(self, user: Object, **attributes: Object) -> bool:
        spec: Json = {key: user[key] for key in ("uid", "groups", "extra") if user.get(key)}
        spec |= {"user": user["username"], **attributes}
        return bool((await self._review(SUBJECT_ACCESS_REVIEWS, spec, "allowed")).get("allowed"))

    async def _review(self, kind: Kind[Any], spec: Json, verdict: str) -> Object:
        key, now = hashlib.sha256(encode(spec)).digest(), time.monotonic()
        if (known := self._answers.get(key)) and now < known[0]:
            return known[1]
        review = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {}, "spec": spec}
        status: Object = (await self._client.create(kind, review)).get("status", {})
        if len(self._answers) >= MOST_REMEMBERED:
            del self._answers[next(iter(self._answers))]
        self._answers[key] = now + (YES_SECONDS if status.get(verdict) else NO_SECONDS), status
        return status
