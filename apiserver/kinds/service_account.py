"""ServiceAccount: the identity of a pod's processes."""

from wherry.api.kinds import SERVICE_ACCOUNTS
from wherry.api.objects import Json
from wherry.api.types import ServiceAccount

from ..auth.token_request import TOKEN
from ..resource import AGE, NAME, Column, Resource


def prepare(account: Json, old: ServiceAccount | None) -> None:
    """Its Secrets are in its own namespace, so a reference keeps nothing but the name."""
    for reference in account.get("secrets", ()):
        for field in reference.keys() - {"name"}:
            del reference[field]


SERVICE_ACCOUNT = Resource[ServiceAccount](
    SERVICE_ACCOUNTS,
    short_names=["sa"],
    subresources=[TOKEN],
    prepare=prepare,
    returns_deleted=True,
    columns=[NAME, Column("Secrets", lambda account, _: len(account.get("secrets", ()))), AGE],
)
