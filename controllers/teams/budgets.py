"""Keeps each PodDisruptionBudget's status true. `budget_plan` decides; this file looks and acts.

Evictions write the same status, so each write here is conditional on the budget's version.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from wherry.api.kinds import POD_DISRUPTION_BUDGETS, PODS
from wherry.api.objects import (
    Key,
    Object,
    controller_of,
    dig,
    is_deleting,
    key_of,
    labels_of,
    namespace_of,
)
from wherry.api.types import Pod, PodDisruptionBudget
from wherry.client.controller import Controller, itself
from wherry.client.selecting import Selectors, selected
from wherry.rules.budgets import selector_of
from wherry.rules.pods import is_ready

from ..context import Context, Loop
from ..edits import same_status, write_status
from .budget_plan import failed, needs_scale, plan
from .scales import Scales, UnknownScale

LOOK_AGAIN = timedelta(seconds=15)  # For an owner that no cache of ours shows.


def setup(context: Context) -> Loop:
    return _Budgets(context).controller


class _Budgets:
    def __init__(self, context: Context) -> None:
        self._client, self._now = context.client, context.now
        self._events, self._scales = context.events("controllermanager"), Scales(context)
        self._budgets = context.informers.of(POD_DISRUPTION_BUDGETS)
        self._pods = context.informers.of(PODS)
        self._covering = Selectors(self._budgets, selector_of)
        self.controller = Controller("budgets", self._reconcile, now=context.now)
        self.controller.watch(self._budgets, itself)
        self.controller.reads(self._pods)
        self._pods.listen(self._pod_changed)
        for informer in self._scales.informers.values():
            self.controller.reads(informer)
            informer.listen(self._owner_changed)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if self._budgets.all() and not (old and new and _standing(old) == _standing(new)):
            for pod in filter(None, (old, new)):
                for budget in self._covering.of(pod):
                    self.controller.queue.add(key_of(budget))

    def _owner_changed(self, old: Object | None, new: Object | None) -> None:
        if dig(old, "spec.replicas") != dig(new, "spec.replicas"):
            budgets = self._budgets.in_namespace(namespace_of(new or old or {}))
            for budget in filter(needs_scale, budgets):
                self.controller.queue.add(key_of(budget))

    async def _reconcile(self, key: Key) -> datetime | None:
        if (budget := self._budgets.get(key)) is None:
            return None
        pods = selected(self._pods, key.namespace, selector_of(budget))
        try:
            scale = await self._scales.total(pods) if needs_scale(budget) else 0
        except UnknownScale as error:
            why = f"Failed to calculate the number of expected pods: {error}"
            self._events.warning(budget, "CalculateExpectedPodCountFailed", why)
            status = failed(budget, str(error), self._now())
            await write_status(self._client, POD_DISRUPTION_BUDGETS, budget, status)
            return self._now() + LOOK_AGAIN
        todo = plan(budget, pods, scale, self._now())
        await write_status(self._client, POD_DISRUPTION_BUDGETS, budget, todo.status)
        if not same_status(budget, todo.status):
            self._remark_on(budget, pods)
        for pod in todo.not_deleted:
            why = f"Pod was expected by PDB {key} to be deleted but it wasn't"
            self._events.warning(pod, "NotDeleted", why)
        return todo.wake_at

    def _remark_on(self, budget: PodDisruptionBudget, pods: Sequence[Pod]) -> None:
        if not pods:
            self._events.normal(budget, "NoPods", "No matching pods found")
        elif needs_scale(budget) and not all(map(controller_of, pods)):
            why = (
                f"Pods selected by this PodDisruptionBudget (selector: {selector_of(budget)}) were "
                "found to be unmanaged. As a result, the status of the PDB cannot be calculated "
                "correctly, which may result in undefined behavior. To account for these pods "
                'please set ".spec.minAvailable" field of the PDB to an integer value.'
            )
            self._events.warning(budget, "UnmanagedPods", why)


def _standing(pod: Pod) -> object:
    """All of a pod that a budget depends on."""
    return labels_of(pod), is_ready(pod), is_deleting(pod), controller_of(pod)
