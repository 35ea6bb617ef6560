"""One object's change as one etcd transaction, with all that must change or hold along with it.

A transaction never changes two objects: two events with one version would let a resumed watch
skip the second.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wherry.api.errors import TooLarge
from wherry.api.kinds import LEASES
from wherry.api.objects import Key, Object, dig, version_of

from ..etcd.client import Transaction
from ..resource import Resource
from . import keys
from .entries import stored_form
from .envelope import Envelopes, Stamp

MOST_OBJECT_BYTES = 1536 * 1024 - 16 * 1024  # etcd takes 1.5 MiB, keys and all.
MOST_CLAIMS = 120  # etcd takes 128 operations.


@dataclass(frozen=True)
class Write:
    """No `old` is a create, and no `new` a delete. Both are in the resource's stored version."""

    resource: Resource[Any]
    key: Key
    old: Object | None
    new: Object | None
    stamp: Stamp
    guards: Mapping[str, int]  # Other keys, and the revision at which each must still be.


def transaction_for(write: Write, envelopes: Envelopes) -> tuple[Transaction, bytes]:
    """And the new object as it is stored."""
    resource, old, new = write.resource, write.old, write.new
    place = keys.object_key(resource.kind.resource, write.key)
    expected = {**write.guards, place: version_of(old) if old else 0}
    put: dict[str, bytes] = {}
    delete: list[str] = []
    stored = stored_form(new) if new else b""
    if len(stored) > MOST_OBJECT_BYTES:
        raise TooLarge(f"the object has {len(stored)} bytes; etcd can store {MOST_OBJECT_BYTES}")
    if new:
        put[place] = envelopes.seal(place, write.stamp, stored, resource.encrypted)
    else:
        delete.append(place)
        put[keys.DELETED_BY] = envelopes.seal(keys.DELETED_BY, write.stamp, b"")

    had, wants = ({*map(keys.claim_key, resource.claims(x) if x else ())} for x in (old, new))
    if max(len(wants), len(had ^ wants)) > MOST_CLAIMS:
        raise TooLarge(f"an object can hold, or change at once, {MOST_CLAIMS} addresses and ports")
    for claim in wants - had:
        expected[claim], put[claim] = 0, place.encode()
    delete += had - wants

    if resource.kind is LEASES and _tenure(old) != _tenure(new):
        if new:
            put[keys.term_key(write.key)] = dig(new, "spec.holderIdentity", "").encode()
        else:
            delete.append(keys.term_key(write.key))
    return Transaction(expected, put, delete), stored


def _tenure(lease: Object | None) -> tuple[str, str] | None:
    return (dig(lease, "spec.holderIdentity"), dig(lease, "spec.acquireTime")) if lease else None
