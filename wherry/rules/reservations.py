"""Charges to a quota whose objects are still on their way.

Admission charges a quota, and only then is the object written. A recount in between would undo the
charge and let the quota be overrun, so each charge is noted in an annotation, in the same write.
A quota's `used` is always what was counted plus what is noted there.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec

from wherry.api.objects import Json, Object, annotations_of, encode

ANNOTATION = "wherry.dev/reservations"
PATIENCE = timedelta(seconds=15)  # A write that has not happened by then has failed.


class Reservation(msgspec.Struct, frozen=True, omit_defaults=True):
    resource: str
    name: str
    is_new: bool
    since: int  # Once the object has changed after this revision, the write is over either way.
    made: datetime
    amounts: dict[str, int]
    is_shared: bool = False  # With a rival, so neither may take it back.

    def is_rival_of(self, other: "Reservation") -> bool:
        """At most one of the two writes can succeed, so one charge covers both."""
        same_object = (self.resource, self.name) == (other.resource, other.name)
        same_start = self.is_new == other.is_new and (self.is_new or self.since == other.since)
        return same_object and same_start

    def is_overdue(self, now: datetime) -> bool:
        return abs(now - self.made) >= PATIENCE


def reservations_of(quota: Object) -> list[Reservation]:
    """Whoever may edit a quota may write the annotation, so nonsense counts as none."""
    try:
        found = msgspec.json.decode(
            annotations_of(quota).get(ANNOTATION, "[]"), type=list[Reservation]
        )
    except msgspec.DecodeError:
        return []
    return [each for each in found if each.made.tzinfo]


def put_reservations(quota: Json, reservations: Sequence[Reservation]) -> None:
    annotations = {key: text for key, text in annotations_of(quota).items() if key != ANNOTATION}
    if reservations:
        annotations[ANNOTATION] = encode(reservations).decode()
    quota["metadata"].pop("annotations", None)
    if annotations:
        quota["metadata"]["annotations"] = annotations
