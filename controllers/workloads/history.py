"""The ControllerRevisions of a StatefulSet or DaemonSet: making, numbering and forgetting them.

The one that holds the workload's template has the highest number, also after a rollback. Its name
follows from the template, so an attempt that is repeated cannot make a second.
"""

import hashlib
import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic

from wherry.api.errors import AlreadyExists, ApiError, NotFound
from wherry.api.kinds import CONTROLLER_REVISIONS
from wherry.api.objects import (
    NAME_ALPHABET,
    Json,
    Key,
    Object,
    annotations_of,
    controlled_by,
    dig,
    is_deleting,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from wherry.api.types import ControllerRevision
from wherry.client.controller import Controller
from wherry.client.informer import Informer
from wherry.rules.revisions import data_for, in_order, is_current
from wherry.rules.rollouts import essence

from ..context import Context
from ..edits import amend, unless_namespace_is_ending, write_status
from ..ownership import Owner, Ownership
from ..pod_control import Trouble, with_trouble

HASH_LENGTH = 10
LONGEST_PREFIX = 63 - HASH_LENGTH - 1  # A StatefulSet's pods carry the whole name in a label.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class Plan:
    latest: ControllerRevision | None  # None if it has yet to be made.
    number: int  # What its number must be.


def plan(workload: Object, owned: Sequence[ControllerRevision]) -> Plan:
    newest_first = in_order(owned)[::-1]
    latest = next((each for each in newest_first if is_current(each, workload)), None)
    following = max((each["revision"] for each in owned if each is not latest), default=0) + 1
    return Plan(latest, max(latest["revision"], following) if latest else following)


def new_revision(workload: Object, number: int, hash_label: str) -> Json:
    template, salt = workload["spec"]["template"], dig(workload, "status.collisionCount", 0)
    text = json.dumps([essence(template), salt], sort_keys=True)
    digest = hashlib.sha256(text.encode()).digest()[:HASH_LENGTH]
    suffix = "".join(NAME_ALPHABET[byte % len(NAME_ALPHABET)] for byte in digest)
    return {
        "apiVersion": CONTROLLER_REVISIONS.api_version,
        "kind": CONTROLLER_REVISIONS.name,
        "metadata": {
            "name": f"{name_of(workload)[:LONGEST_PREFIX].rstrip('.')}-{suffix}",
            "namespace": namespace_of(workload),
            "labels": {**labels_of(template), hash_label: suffix},
            "annotations": {k: v for k, v in annotations_of(workload).items() if k != LAST_APPLIED},
            "ownerReferences": [controlled_by(workload)],
        },
        "data": data_for(template),
        "revision": number,
    }


def beyond_limit(
    workload: Object, unused: Collection[ControllerRevision]
) -> list[ControllerRevision]:
    """The oldest. A negative limit keeps all."""
    limit = workload["spec"].get("revisionHistoryLimit", 10)
    kept = [each for each in in_order(unused) if not is_deleting(each)]
    return kept[: max(len(kept) - limit, 0)] if limit >= 0 else []


class History(Generic[Owner]):
    def __init__(self, context: Context, owners: Informer[Owner], hash_label: str) -> None:
        self._client, self._kind, self._hash_label = context.client, owners.kind, hash_label
        self._now = context.now
        self._revisions = context.informers.of(CONTROLLER_REVISIONS)
        self._ownership = Ownership(context.client, owners, CONTROLLER_REVISIONS)

    def wake(self, controller: Controller[Key]) -> None:
        controller.watch(self._revisions, self._ownership.concerned)

    def of(self, workload: Owner) -> list[ControllerRevision]:
        return self._revisions.owned_by(workload)

    async def latest(self, workload: Owner) -> ControllerRevision | None:
        """That of its template. If None, return at once: the changes will call you again."""
        owned = self.of(workload)
        orphans = self._revisions.orphans(namespace_of(workload))
        if not await self._ownership.settle(workload, owned + orphans):
            return None
        todo = plan(workload, owned)
        if is_deleting(workload):
            return todo.latest
        if todo.latest is None:
            return await self._create(workload, todo.number)
        if todo.latest["revision"] != todo.number:
            return await amend(
                self._client, CONTROLLER_REVISIONS, todo.latest, {"revision": todo.number}
            )
        return todo.latest

    async def trim(self, workload: Owner, unused: Collection[ControllerRevision]) -> None:
        for revision in () if is_deleting(workload) else beyond_limit(workload, unused):
            with suppress(NotFound):
                await self._client.delete(
                    CONTROLLER_REVISIONS, key_of(revision), uid=uid_of(revision)
                )

    async def _create(self, workload: Owner, number: int) -> ControllerRevision | None:
        revision = new_revision(workload, number, self._hash_label)
        try:
            with unless_namespace_is_ending():
                return await self._client.create(CONTROLLER_REVISIONS, revision)
        except AlreadyExists:
            if self._revisions.get(key_of(revision)) is None:
                raise  # It may be ours, or one to adopt: the cache will tell.
            await self._note(workload, collisionCount=dig(workload, "status.collisionCount", 0) + 1)
        except ApiError as error:
            trouble = Trouble("FailedCreate", f"Error creating a revision: {error}")
            await self._note(workload, conditions=with_trouble(workload, trouble, self._now()))
            raise
        return None

    async def _note(self, workload: Owner, **fields: object) -> None:
        await write_status(
            self._client, self._kind, workload, {**workload.get("status", {}), **fields}
        )
