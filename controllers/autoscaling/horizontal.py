"""The HorizontalPodAutoscaler's loop. `plan` decides; this file looks and acts.

Kubernetes looks every 15 s. We look every 5 s, and whenever the target's pods have been measured.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from wherry.api.errors import ApiError, Conflict, NotFound
from wherry.api.kinds import HORIZONTAL_POD_AUTOSCALERS, PODS, Kind
from wherry.api.objects import Key, Object, dig, key_of, labels_of, name_of, namespace_of, uid_of
from wherry.api.selectors import Selector, parse_labels
from wherry.api.times import parse_time
from wherry.api.types import HorizontalPodAutoscaler, Pod
from wherry.client import protocol
from wherry.client.controller import Controller
from wherry.rules.lineage import name_in

from ..context import Context, Loop
from ..edits import write_status
from ..teams.served import ServedKinds
from ..usage import PodUsage
from .behavior import Past
from .plan import ABLE, Obstacle, Plan, plan, status_after
from .proposals import NoValue, Readings
from .readings import Metrics, no_such_kind

LOOK_AGAIN = timedelta(seconds=5)
GATHER_SECONDS = 1  # The nodes report one by one.


def setup(context: Context) -> Loop:
    return _Autoscalers(context).controller


@dataclass
class _Memory:
    past: Past
    pods: set[str] = field(default_factory=set)  # Those that it chose at the last look.


class _Autoscalers:
    def __init__(self, context: Context) -> None:
        self._client, self._now = context.client, context.now
        self._events = context.events("horizontal-pod-autoscaler")
        self._served = ServedKinds(context.client)
        self._metrics = Metrics(context.client, self._served)
        self._autoscalers = context.informers.of(HORIZONTAL_POD_AUTOSCALERS)
        self._pods = context.informers.of(PODS)
        self._memories: dict[str, _Memory] = {}  # By uid.
        self.controller = Controller(
            "horizontal-autoscalers", self._reconcile, workers=16, now=context.now
        )
        self.controller.reads(self._autoscalers)
        self.controller.reads(self._pods)
        self._autoscalers.listen(self._changed)
        context.usage.listen(self._measured)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        """Not for a new status, or each look would cause the next."""
        if old and not new:
            self._memories.pop(uid_of(old), None)
        elif new and dig(old, "spec") != new["spec"]:
            last = dig(new, "status.lastScaleTime")
            past = Past(unknown_change=parse_time(last) if last else None)
            self._memories.setdefault(uid_of(new), _Memory(past))
            self.controller.queue.add(key_of(new))

    def _measured(self, samples: Sequence[PodUsage]) -> None:
        for sample in samples if self._memories else ():
            for autoscaler in self._choosing(sample.key.namespace, {sample.key.name}):
                self.controller.queue.add_after(key_of(autoscaler), GATHER_SECONDS)

    def _choosing(self, namespace: str, pods: set[str]) -> list[HorizontalPodAutoscaler]:
        neighbours = self._autoscalers.in_namespace(namespace)
        return [each for each in neighbours if self._memories[uid_of(each)].pods & pods]

    async def _reconcile(self, key: Key) -> datetime | None:
        if (autoscaler := self._autoscalers.get(key)) is None:
            return None
        memory = self._memories[uid_of(autoscaler)]
        try:
            kind, scale = await self._scale_of(autoscaler)
        except ApiError as error:
            current, memory.pods = dig(autoscaler, "status.currentReplicas", 0), set()
            todo = Plan(current, memory.past)
            why = "the HPA controller was unable to get the target's current scale"
            todo.fail(ABLE, "FailedGetScale", f"{why}: {error.message}")
        else:
            current = dig(scale, "spec.replicas", 0)
            pods, readings = await self._look(autoscaler, scale, memory)
            todo = plan(autoscaler, scale, pods, readings, memory.past, self._now())
            if todo.replicas != current:
                await self._rescale(autoscaler, kind, scale, todo)
            memory.past = todo.past
        for reason, message in todo.warnings:
            self._events.warning(autoscaler, reason, message)
        status = status_after(autoscaler, current, todo, self._now())
        await write_status(self._client, HORIZONTAL_POD_AUTOSCALERS, autoscaler, status)
        return self._now() + LOOK_AGAIN

    async def _scale_of(self, autoscaler: Object) -> tuple[Kind[Object], Object]:
        group, named, name = name_in(autoscaler["spec"]["scaleTargetRef"])
        kind = await self._served.find(lambda each: (each.group, each.name) == (group, named))
        if kind is None or not kind.namespaced:  # We have rights that its author may lack.
            raise NotFound(f"{named} is not namespaced" if kind else no_such_kind(group, named))
        try:
            key = Key(namespace_of(autoscaler), name)
            return kind, await self._client.send(protocol.get(kind, key, "scale"))
        except NotFound as error:
            if error.details.get("name"):
                raise
            raise NotFound(f"{kind.resource} does not implement the scale subresource") from None

    async def _look(
        self, autoscaler: Object, scale: Object, memory: _Memory
    ) -> tuple[list[Pod], Sequence[Readings | NoValue] | Obstacle]:
        namespace, selector = namespace_of(autoscaler), _selector_of(scale)
        if isinstance(selector, Obstacle):
            memory.pods = set()
            return [], selector
        pods = [p for p in self._pods.in_namespace(namespace) if selector.matches(labels_of(p))]
        memory.pods = set(map(name_of, pods))
        if len(rivals := self._choosing(namespace, memory.pods)) > 1:
            names = ", ".join(sorted(map(name_of, rivals)))
            why = f"pods by selector {selector} are controlled by multiple HPAs: {names}"
            return pods, Obstacle("AmbiguousSelector", why)
        asked = (self._metrics.read(m, namespace, selector) for m in autoscaler["spec"]["metrics"])
        return pods, await asyncio.gather(*asked)

    async def _rescale(
        self, autoscaler: Object, kind: Kind[Object], scale: Object, todo: Plan
    ) -> None:
        current, note = (
            dig(scale, "spec.replicas"),
            f"New size: {todo.replicas}; reason: {todo.why}",
        )
        unchanged = {"resourceVersion": scale["metadata"]["resourceVersion"]}
        change = {"metadata": unchanged, "spec": {"replicas": todo.replicas}}
        try:
            await self._client.patch(kind, key_of(scale), change, subresource="scale")
        except Conflict:
            raise
        except ApiError as error:
            why = f"the HPA controller was unable to update the target scale: {error.message}"
            todo.replicas, todo.conditions[ABLE] = current, (False, "FailedUpdateScale", why)
            todo.warnings.append(("FailedRescale", f"{note}; error: {error.message}"))
            return
        done = f"the HPA controller was able to update the target scale to {todo.replicas}"
        todo.conditions[ABLE] = True, "SucceededRescale", done
        todo.past = todo.past.changed(todo.replicas - current, self._now())
        self._events.normal(autoscaler, "SuccessfulRescale", note)


def _selector_of(scale: Object) -> Selector | Obstacle:
    if not (text := dig(scale, "status.selector")):
        return Obstacle("InvalidSelector", "the HPA target's scale is missing a selector")
    try:
        return parse_labels(text)
    except ValueError as error:
        return Obstacle("InvalidSelector", f"the HPA target's selector is invalid: {error}")
