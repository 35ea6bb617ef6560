"""The loops that keep a number of like pods alive. `plan` decides; this file acts.

A ReplicationController is a ReplicaSet in all but the form of its selector.
"""

import asyncio
from collections.abc import Callable
from datetime import datetime

from wherry.api.errors import ApiError
from wherry.api.kinds import PODS, REPLICA_SETS, REPLICATION_CONTROLLERS, Kind
from wherry.api.objects import Key, Object, controller_of, namespace_of
from wherry.api.selectors import Selector
from wherry.client.controller import Controller, itself

from ..context import Context
from ..edits import write_status
from ..ownership import Ownership, label_selector
from ..pod_control import PodControl, Trouble
from .census import Census, Group
from .plan import Replicated, plan, status


class Replication:
    """Both loops, with one census of the pods between them."""

    def __init__(self, context: Context) -> None:
        census = Census()
        context.informers.of(PODS).listen(census.changed)
        self._loops = [
            ReplicaSets(context, census, REPLICA_SETS, label_selector, "replicaset"),
            ReplicaSets(context, census, REPLICATION_CONTROLLERS, _plain_selector, "replication"),
        ]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for loop in self._loops:
                tasks.create_task(loop.controller.run(), name=loop.controller.name)


def setup(context: Context) -> Replication:
    return Replication(context)


def _plain_selector(owner: Object) -> Selector:
    return Selector.equal_to(owner["spec"]["selector"])


class ReplicaSets:
    def __init__(
        self,
        context: Context,
        census: Census,
        kind: Kind[Replicated],
        selector_of: Callable[[Object], Selector],
        name: str,
    ) -> None:
        self._client, self._now, self._census = context.client, context.now, census
        self.sets, self.pods = context.informers.of(kind), context.informers.of(PODS)
        self.ownership = Ownership(context.client, self.sets, PODS, selector_of)
        self._events = context.events(f"{name}-controller")
        self._control = PodControl(context.client, self._events)
        self.controller = Controller(name, self.reconcile, workers=32, now=context.now)
        self.controller.watch(self.sets, itself)
        self.controller.watch(self.pods, self.ownership.concerned)

    async def reconcile(self, key: Key) -> datetime | None:
        if (rs := self.sets.get(key)) is None:
            return None
        misplaced = self._census.misplaced(rs, self.ownership.selector_of(rs))
        if not await self.ownership.settle(rs, misplaced):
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

    async def _report(self, rs: Replicated, trouble: Trouble | None) -> datetime | None:
        await self.pods.caught_up()  # A rollout must not count on pods that we have just deleted.
        new, outdated_at = status(rs, self._census.of(rs), trouble, self._now())
        await write_status(self._client, self.sets.kind, rs, new)
        return outdated_at

    def _related(self, rs: Replicated) -> list[Group]:
        family = [rs]
        if owner := controller_of(rs):
            parent = {"metadata": {"namespace": namespace_of(rs), "uid": owner["uid"]}}
            family = self.sets.owned_by(parent)
        return [group for each in family for group in self._census.of(each)]
