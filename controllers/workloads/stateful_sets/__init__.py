"""The StatefulSet loop keeps numbered pods alive. `plan` decides; this file acts."""

from datetime import datetime
from functools import partial

from wherry.api.errors import ApiError
from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS, PODS, STATEFUL_SETS
from wherry.api.objects import Key, Object, key_of, name_of, namespace_of
from wherry.api.types import ControllerRevision, StatefulSet
from wherry.client.backoff import Backoff
from wherry.client.controller import Controller, itself
from wherry.rules.pods import is_finished

from ...context import Context, Loop
from ...edits import amend, unless_namespace_is_ending, write_status
from ...ownership import Ownership, adoptable
from ...pod_control import PodControl, Trouble, Wording, in_batches
from ..history import History
from ..pacing import let_changes_gather
from ..refusals import reporting
from ..setbacks import Setbacks
from .claims import Claims
from .identity import ordinal_of, ordinals
from .plan import Members, Plan, plan, status, unused

AFTER_FAILURES = Backoff(first_seconds=1, most_seconds=60)
WORDING = Wording(
    created="create Pod {pod} in StatefulSet {owner} successful",
    not_created="create Pod {pod} in StatefulSet {owner} failed error: {error}",
    deleted="delete Pod {pod} in StatefulSet {owner} successful",
    not_deleted="delete Pod {pod} in StatefulSet {owner} failed error: {error}",
)


def setup(context: Context) -> Loop:
    loop = StatefulSets(context)
    controller = Controller("statefulset", loop.reconcile, workers=8, now=context.now)
    controller.watch(loop.sets, itself)
    controller.watch(loop.pods, loop.named_in)
    controller.watch(loop.claims, loop.named_in)
    loop.history.wake(controller)
    return controller


class StatefulSets:
    def __init__(self, context: Context) -> None:
        self._client, self._now = context.client, context.now
        self.sets, self.pods = context.informers.of(STATEFUL_SETS), context.informers.of(PODS)
        self.claims = context.informers.of(PERSISTENT_VOLUME_CLAIMS)
        self.history = History(context, self.sets, "controller.kubernetes.io/hash")
        self._ownership = Ownership(context.client, self.sets, PODS)
        self._events = context.events("statefulset-controller")
        self._control = PodControl(context.client, self._events, WORDING)
        self._setbacks = Setbacks(AFTER_FAILURES)

    def named_in(self, thing: Object) -> list[Key]:
        """`db-0` and `data-db-0` concern `db`, whoever owns them: they may be in its way."""
        *words, ordinal = name_of(thing).split("-")
        if not ordinal.isdigit():
            return []
        keys = (Key(namespace_of(thing), "-".join(words[start:])) for start in range(len(words)))
        return [key for key in keys if self.sets.get(key)]

    async def reconcile(self, key: Key) -> datetime | None:
        if sts := self.sets.get(key):
            await let_changes_gather(len(self.pods.owned_by(sts)))
        if (sts := self.sets.get(key)) is None:
            self._setbacks.forget(key)
            return None
        orphans = [p for p in adoptable(self.pods, sts) if ordinal_of(sts, p) is not None]
        if not await self._ownership.settle(sts, self.pods.owned_by(sts) + orphans):
            return None
        if (update := await self.history.latest(sts)) is None:
            return None
        claims = Claims(sts, self.claims.get, self.claims.owned_by(sts))
        todo = plan(self._members(sts, update), claims, self._setbacks.waits(key, self._now()))
        if todo.trouble:
            self._events.warning(sts, *todo.trouble)
        report = partial(self._report, sts, update)
        async with reporting("FailedCreate", report):
            await self._provide(sts, todo)
        async with reporting("FailedDelete", report):
            await self._delete(sts, todo)
        members = await report(todo.trouble)
        await self.history.trim(sts, unused(members, self.history.of(sts)))
        return todo.wake_at

    async def _provide(self, sts: StatefulSet, todo: Plan) -> None:
        for claim, owners in todo.reown:
            change = {"metadata": {"ownerReferences": owners or None}}
            await amend(self._client, PERSISTENT_VOLUME_CLAIMS, claim, change)
        for pod, labels in todo.relabel:
            await amend(self._client, PODS, pod, {"metadata": {"labels": labels}})
        with unless_namespace_is_ending():
            await in_batches(partial(self._create_claim, sts), todo.claims, first=1)
        await self._control.create(sts, todo.create)

    async def _create_claim(self, sts: StatefulSet, claim: Object) -> None:
        pod = f"{name_of(sts)}-{name_of(claim).rpartition('-')[2]}"
        told = f"create Claim {name_of(claim)} Pod {pod} in StatefulSet {name_of(sts)}"
        try:
            await self._client.create(PERSISTENT_VOLUME_CLAIMS, claim)
        except ApiError as error:
            self._events.warning(sts, "FailedCreate", f"{told} failed error: {error}")
            raise
        self._events.normal(sts, "SuccessfulCreate", f"{told} success")

    async def _delete(self, sts: StatefulSet, todo: Plan) -> None:
        await self._control.delete(sts, todo.delete)
        wanted = [pod for pod in todo.delete if ordinal_of(sts, pod) in ordinals(sts)]
        ended = [name_of(pod) for pod in wanted if is_finished(pod)]
        self._setbacks.note(key_of(sts), ended, self._now())
        for name in ended:
            told = f"StatefulSet {key_of(sts)} is recreating failed Pod {name}"
            self._events.warning(sts, "RecreatingFailedPod", told)

    async def _report(
        self, sts: StatefulSet, update: ControllerRevision, trouble: Trouble | None
    ) -> Members:
        await self.pods.caught_up()  # `rollout status` must not count on a pod just deleted.
        members = self._members(sts, update)
        await write_status(self._client, STATEFUL_SETS, sts, status(members, trouble))
        return members

    def _members(self, sts: StatefulSet, update: ControllerRevision) -> Members:
        return Members.of(sts, self.pods.owned_by(sts), self.history.of(sts), update, self._now())
