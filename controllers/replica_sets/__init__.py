"""The ReplicaSet loop keeps a number of like pods alive. `plan` decides; this file acts."""

from datetime import datetime

from wherry.api.errors import ApiError
from wherry.api.kinds import PODS, REPLICA_SETS
from wherry.api.objects import Key, controller_of, namespace_of
from wherry.api.types import ReplicaSet
from wherry.client.controller import Controller, itself

from ..context import Context, Loop
from ..edits import write_status
from ..ownership import Ownership, label_selector
from ..pod_control import PodControl
from .census import Census, Group
from .plan import Trouble, plan, status


def setup(context: Context) -> Loop:
    loop = ReplicaSets(context)
    controller = Controller("replicaset", loop.reconcile, workers=8, now=context.now)
    controller.watch(loop.sets, itself)
    controller.watch(loop.pods, loop.ownership.concerned)
    return controller


class ReplicaSets:
    def __init__(self, context: Context) -> None:
        self._client, self._now = context.client, context.now
        self.sets, self.pods = context.informers.of(REPLICA_SETS), context.informers.of(PODS)
        self.ownership = Ownership(context.client, self.sets, PODS)
        self._events = context.events("replicaset-controller")
        self._control = PodControl(context.client, self._events)
        self._census = Census()
        self.pods.listen(self._census.changed)

    async def reconcile(self, key: Key) -> datetime | None:
        if (rs := self.sets.get(key)) is None:
            return None
        if not await self.ownership.settle(rs, self._census.misplaced(rs, label_selector(rs))):
            return None
        todo = plan(rs, self._census.of(rs), lambda: self._related(rs), self._now())
        if todo.trouble:
            self._events.warning(rs, *todo.trouble)
        try:
            await self._control.create(rs, todo.create)
            await self._control.delete(rs, todo.delete)
        except ApiError as error:
            reason = "FailedCreate" if todo.create else "FailedDelete"
            await self._report(rs, Trouble(reason, error.message))
            raise
        outdated_at = await self._report(rs, todo.trouble)
        return min(filter(None, (todo.wake_at, outdated_at)), default=None)

    async def _report(self, rs: ReplicaSet, trouble: Trouble | None) -> datetime | None:
        await self.pods.caught_up()  # A rollout must not count on pods that we have just deleted.
        new, outdated_at = status(rs, self._census.of(rs), trouble, self._now())
        await write_status(self._client, REPLICA_SETS, rs, new)
        return outdated_at

    def _related(self, rs: ReplicaSet) -> list[Group]:
        family = [rs]
        if owner := controller_of(rs):
            parent = {"metadata": {"namespace": namespace_of(rs), "uid": owner["uid"]}}
            family = self.sets.owned_by(parent)
        return [group for each in family for group in self._census.of(each)]
