"""Lease: a node's heartbeat, or the record of who leads."""

from wherry.api.kinds import LEASES
from wherry.api.objects import Json
from wherry.api.types import Lease

from ..resource import AGE, NAME, Resource
from .checks import fields, not_negative, positive
from .reading import text_column

_check_spec = fields(leaseDurationSeconds=positive, leaseTransitions=not_negative)


def prepare(lease: Json, old: Lease | None) -> None:
    for gated in ("strategy", "preferredHolder"):  # Coordinated elections are off in 1.34.
        lease["spec"].pop(gated, None)


LEASE = Resource[Lease](
    LEASES,
    prepare=prepare,
    validate=lambda lease, _: _check_spec(lease["spec"], "spec"),
    create_on_update=True,
    update_needs_version=True,
    columns=[NAME, text_column("Holder", "spec.holderIdentity"), AGE],
)
