"""Every namespace has a ServiceAccount named `default`, for pods that name none."""

from contextlib import suppress

from wherry.api.errors import AlreadyExists
from wherry.api.kinds import NAMESPACES, SERVICE_ACCOUNTS
from wherry.api.objects import Json, Key, is_deleting, name_of, namespace_of
from wherry.api.types import Namespace, ServiceAccount
from wherry.client.controller import Controller

from .context import Context, Loop
from .edits import unless_namespace_is_ending

NAME = "default"


def plan(namespace: Namespace | None, present: ServiceAccount | None) -> Json | None:
    """The account to make, if any."""
    if present or namespace is None or is_deleting(namespace):
        return None
    return {"metadata": {"namespace": name_of(namespace), "name": NAME}}


def setup(context: Context) -> Loop:
    namespaces, accounts = context.informers.of(NAMESPACES), context.informers.of(SERVICE_ACCOUNTS)

    async def reconcile(name: str) -> None:
        if missing := plan(namespaces.get(Key("", name)), accounts.get(Key(name, NAME))):
            with suppress(AlreadyExists), unless_namespace_is_ending():
                await context.client.create(SERVICE_ACCOUNTS, missing)

    controller = Controller("default-accounts", reconcile)
    controller.watch(namespaces, lambda namespace: [name_of(namespace)])
    controller.watch(accounts, lambda account: [namespace_of(account)])
    return controller
