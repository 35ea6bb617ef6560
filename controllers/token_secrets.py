"""Fills each Secret of the type `kubernetes.io/service-account-token` for the account it names.

The token is bound to the Secret, so deleting the Secret revokes it. The Secret goes when its
account does.
"""

import base64
from dataclasses import dataclass

from wherry.api.kinds import SECRETS, SERVICE_ACCOUNTS
from wherry.api.names import path_segment
from wherry.api.objects import (
    Json,
    Key,
    annotations_of,
    dig,
    is_deleting,
    key_of,
    name_of,
    namespace_of,
    uid_of,
    version_of,
)
from wherry.api.types import Secret, ServiceAccount
from wherry.client.asynchronous import Client
from wherry.client.controller import Controller

from .context import Context, Loop
from .edits import amend

TYPE = "kubernetes.io/service-account-token"
ACCOUNT_NAME = "kubernetes.io/service-account.name"
ACCOUNT_UID = "kubernetes.io/service-account.uid"
LIFETIME_SECONDS = 100 * 365 * 86400  # Kubernetes' never expire.


@dataclass(frozen=True)
class Plan:
    delete: bool = False
    fill: Json | None = None  # A merge patch.
    needs_token: bool = False


def plan(secret: Secret, account: ServiceAccount | None, certificate: str) -> Plan:
    if is_deleting(secret):
        return Plan()
    noted = annotations_of(secret).get(ACCOUNT_UID)
    if account is None or (noted and noted != uid_of(account)):
        return Plan(delete=True)
    present = secret.get("data", {})
    data = {"ca.crt": _encoded(certificate), "namespace": _encoded(namespace_of(secret))}
    if noted and present.get("token") and data.items() <= present.items():
        return Plan()
    fill = {"metadata": {"annotations": {ACCOUNT_UID: uid_of(account)}}, "data": data}
    return Plan(fill=fill, needs_token=not present.get("token"))


def setup(context: Context) -> Loop:
    client, certificate = context.client, context.settings.credential("ca.crt")
    accounts = context.informers.of(SERVICE_ACCOUNTS)
    secrets = context.informers.only(SECRETS, "type", TYPE)
    by_account = secrets.index(lambda secret: [_account_key(secret)])

    async def reconcile(key: Key) -> None:
        if (secret := secrets.get(key)) is None:
            return
        account = _account_key(secret)
        todo = plan(secret, accounts.get(account), certificate)
        if todo.delete and account.name and not path_segment(account.name):
            # One manifest often makes both, and the Secret's watch may be ahead.
            todo = plan(secret, await client.find(SERVICE_ACCOUNTS, account), certificate)
        if todo.delete:
            await client.delete(SECRETS, key, uid=uid_of(secret), version=version_of(secret))
        elif todo.fill:
            if todo.needs_token:
                todo.fill["data"]["token"] = _encoded(await _token_for(client, secret))
            await amend(client, SECRETS, secret, todo.fill)

    controller = Controller("token-secrets", reconcile)
    controller.watch(accounts, lambda account: map(key_of, by_account[key_of(account)]))
    secrets.listen(lambda old, new: controller.queue.add(key_of(new or old or {})))
    return controller


async def _token_for(client: Client, secret: Secret) -> str:
    bound = {"apiVersion": "v1", "kind": "Secret", "name": name_of(secret), "uid": uid_of(secret)}
    request = {
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "metadata": _account_key(secret)._asdict(),
        "spec": {"expirationSeconds": LIFETIME_SECONDS, "boundObjectRef": bound},
    }
    return str(
        dig(await client.create(SERVICE_ACCOUNTS, request, subresource="token"), "status.token")
    )


def _account_key(secret: Secret) -> Key:
    return Key(namespace_of(secret), annotations_of(secret).get(ACCOUNT_NAME, ""))


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
