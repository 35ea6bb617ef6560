"""The DaemonSet loop keeps one pod on each node that will have it. `plan` decides; this acts."""

from datetime import datetime
from functools import partial

from wherry.api.kinds import DAEMON_SETS, NODES, PODS
from wherry.api.objects import Key, key_of, labels_of, name_of
from wherry.api.types import ControllerRevision, DaemonSet, Node
from wherry.client.backoff import Backoff
from wherry.client.controller import Controller, itself
from wherry.rules.pods import is_finished
from wherry.rules.revisions import REVISION_LABEL
from wherry.rules.taints import taints_of

from ...context import Context, Loop
from ...edits import write_status
from ...ownership import Ownership, adoptable
from ...pod_control import PodControl, Trouble
from ..history import HASH_LENGTH, History
from ..pacing import let_changes_gather
from ..refusals import reporting
from ..setbacks import Setbacks
from .placement import daemon_spec, destination, new_pod, welcome
from .plan import Daemons, Plan, plan, status

AFTER_FAILURES = Backoff(first_seconds=1, most_seconds=15 * 60)


def setup(context: Context) -> Loop:
    return DaemonSets(context).controller


class DaemonSets:
    def __init__(self, context: Context) -> None:
        self._client, self._now, of = context.client, context.now, context.informers.of
        self._sets, self._pods, self._nodes = of(DAEMON_SETS), of(PODS), of(NODES)
        self._history = History(context, self._sets, REVISION_LABEL)
        self._ownership = Ownership(context.client, self._sets, PODS)
        self._events = context.events("daemonset-controller")
        self._control = PodControl(context.client, self._events)
        self._setbacks = Setbacks(AFTER_FAILURES)

        self.controller = Controller("daemonset", self._reconcile, now=context.now)
        self.controller.watch(self._sets, itself)
        self.controller.watch(self._pods, self._ownership.concerned)
        self.controller.reads(self._nodes)
        self._history.wake(self.controller)
        self._nodes.listen(self._node_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        """Nearly all changes of a Node are of its status, and concern no DaemonSet."""
        if old and new and (labels_of(old), taints_of(old)) == (labels_of(new), taints_of(new)):
            return
        for ds in self._sets.all():
            spec = daemon_spec(ds)
            if not (old and new) or welcome(spec, old) is not welcome(spec, new):
                self.controller.queue.add(key_of(ds))

    async def _reconcile(self, key: Key) -> datetime | None:
        if self._sets.get(key):
            await let_changes_gather(len(self._nodes.all()))
        if (ds := self._sets.get(key)) is None:
            self._setbacks.forget(key)
            return None
        candidates = self._pods.owned_by(ds) + adoptable(self._pods, ds)
        if not await self._ownership.settle(ds, candidates):
            return None
        if (latest := await self._history.latest(ds)) is None:
            return None
        daemons = self._daemons(ds, _hash_of(latest))
        todo = plan(daemons, self._setbacks.waits(key, self._now()))
        if todo.trouble:
            self._events.warning(ds, *todo.trouble)
        report = partial(self._report, ds, daemons.revision_hash)
        async with reporting("FailedDelete", report):  # First, as it may free a quota.
            await self._delete(ds, todo)
        async with reporting("FailedCreate", report):
            pods = [new_pod(ds, node, daemons.revision_hash) for node in todo.create_on]
            await self._control.create(ds, pods)
        await report(todo.trouble)
        used = {labels_of(pod).get(REVISION_LABEL) for pod in self._pods.owned_by(ds)}
        used.add(daemons.revision_hash)
        await self._history.trim(ds, [r for r in self._history.of(ds) if _hash_of(r) not in used])
        return todo.wake_at

    async def _delete(self, ds: DaemonSet, todo: Plan) -> None:
        await self._control.delete(ds, todo.delete)
        ended = list(filter(is_finished, todo.delete))
        self._setbacks.note(key_of(ds), map(destination, ended), self._now())
        for pod in ended:
            found = f"Found failed daemon pod {key_of(pod)} on node {destination(pod)}"
            self._events.warning(ds, "FailedDaemonPod", f"{found}, will try to kill it")

    async def _report(self, ds: DaemonSet, revision_hash: str, trouble: Trouble | None) -> None:
        await self._pods.caught_up()  # `rollout status` must not count on a pod just deleted.
        new = status(self._daemons(ds, revision_hash), trouble)
        await write_status(self._client, DAEMON_SETS, ds, new)

    def _daemons(self, ds: DaemonSet, revision_hash: str) -> Daemons:
        pods = self._pods.owned_by(ds)
        return Daemons.of(ds, self._nodes.all(), pods, revision_hash, self._now())


def _hash_of(revision: ControllerRevision) -> str:
    return labels_of(revision).get(REVISION_LABEL) or name_of(revision)[-HASH_LENGTH:]
