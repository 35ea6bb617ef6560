"""The Deployment loop moves pods from one template to the next. `plan` decides; this file acts."""

from datetime import datetime

from wherry.api.errors import AlreadyExists, ApiError
from wherry.api.kinds import DEPLOYMENTS, PODS, REPLICA_SETS
from wherry.api.objects import (
    Json,
    Key,
    annotations_of,
    controller_of,
    key_of,
    name_of,
    status_update,
    uid_of,
    version_of,
)
from wherry.api.types import Deployment, Pod, ReplicaSet
from wherry.client.controller import Controller, its_controller, itself
from wherry.rules.pods import is_finished
from wherry.rules.rollouts import REVISION, current_of, revision_of

from ..context import Context, Loop
from ..edits import amend, same_status, unless_namespace_is_ending, write_status
from ..ownership import Ownership, adoptable
from . import progress
from .plan import Plan, plan
from .revisions import keeps_being_altered
from .sizes import Rollout, is_empty, reported, size

ALTERED = "something, such as a webhook, changes the template of each one that is made"


def setup(context: Context) -> Loop:
    loop = Deployments(context)
    controller = Controller("deployment", loop.reconcile, workers=8, now=context.now)
    controller.watch(loop.deployments, itself)
    controller.watch(loop.sets, loop.ownership.concerned)
    controller.watch(loop.pods, loop.waiting_for)
    return controller


class Deployments:
    def __init__(self, context: Context) -> None:
        self._client, self._now = context.client, context.now
        self._events = context.events("deployment-controller")
        self.deployments = context.informers.of(DEPLOYMENTS)
        self.sets, self.pods = context.informers.of(REPLICA_SETS), context.informers.of(PODS)
        self.ownership = Ownership(context.client, self.deployments, REPLICA_SETS)

    def waiting_for(self, pod: Pod) -> list[Key]:
        """Recreate waits for terminating pods, which no ReplicaSet's status counts."""
        owners = filter(None, map(self.sets.get, its_controller(REPLICA_SETS)(pod)))
        return [key for rs in owners if is_empty(rs) for key in its_controller(DEPLOYMENTS)(rs)]

    async def reconcile(self, key: Key) -> datetime | None:
        if (deployment := self.deployments.get(key)) is None:
            return None
        owned = self.sets.owned_by(deployment)
        if not await self.ownership.settle(deployment, owned + adoptable(self.sets, deployment)):
            return None
        rollout = Rollout.of(deployment, owned)
        todo = plan(rollout, self._has_pods, self._now())
        if todo.create and not await self._create(rollout, todo.create):
            return None
        for rs, change in todo.change:
            changed = await amend(self._client, REPLICA_SETS, rs, change)
            self._announce(deployment, changed, before=size(rs))
        await self._report(deployment, todo)
        for rs in todo.delete:
            await self._client.delete(
                REPLICA_SETS, key_of(rs), uid=uid_of(rs), version=version_of(rs)
            )
        return todo.wake_at

    def _has_pods(self, rs: ReplicaSet) -> bool:
        return not all(map(is_finished, self.pods.owned_by(rs)))

    async def _create(self, rollout: Rollout, rs: Json) -> bool:
        try:
            with unless_namespace_is_ending():
                made = await self._client.create(REPLICA_SETS, rs)
                self._announce(rollout.deployment, made, before=0)
                return True
        except AlreadyExists:
            await self._collide(rollout, rs)
        except ApiError as error:
            await self._cannot_create(rollout, rs, error.message)
            raise
        return False

    async def _collide(self, rollout: Rollout, rs: Json) -> None:
        """Salt the next name, unless it is only our cache that lacks the ReplicaSet."""
        deployment = rollout.deployment
        holder = await self._client.get(REPLICA_SETS, key_of(rs))
        owner = controller_of(holder)
        if owner and owner["uid"] == uid_of(deployment) and current_of(deployment, [holder]):
            return
        if keeps_being_altered(rollout):
            await self._cannot_create(rollout, rs, ALTERED)
            return
        salted = {"collisionCount": reported(deployment, "collisionCount") + 1}
        status = {**deployment.get("status", {}), **salted}
        await write_status(self._client, DEPLOYMENTS, deployment, status)

    async def _cannot_create(self, rollout: Rollout, rs: Json, cause: str) -> None:
        message = f'Failed to create new replica set "{name_of(rs)}": {cause}'
        self._events.warning(rollout.deployment, progress.CANNOT_CREATE, message)
        verdict = progress.Verdict("False", progress.CANNOT_CREATE, message)
        status = progress.status(rollout, self._now(), verdict)
        await write_status(self._client, DEPLOYMENTS, rollout.deployment, status)

    async def _report(self, deployment: Deployment, todo: Plan) -> None:
        """The revision goes with the status, so that it does not count as a new generation."""
        if todo.revision == revision_of(deployment) and same_status(deployment, todo.status):
            return
        new = status_update(deployment, todo.status)
        if todo.revision:
            numbered = {**annotations_of(deployment), REVISION: str(todo.revision)}
            new["metadata"]["annotations"] = numbered
        await self._client.replace(DEPLOYMENTS, new, subresource="status")

    def _announce(self, deployment: Deployment, rs: ReplicaSet, before: int) -> None:
        if size(rs) != before:
            way = "up" if size(rs) > before else "down"
            message = f"Scaled {way} replica set {name_of(rs)} from {before} to {size(rs)}"
            self._events.normal(deployment, "ScalingReplicaSet", message)
