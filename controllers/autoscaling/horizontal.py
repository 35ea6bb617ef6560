"""The HorizontalPodAutoscaler's loop. `plan` decides; this file looks and acts.

Kubernetes looks every 15 s. We look every 5 s, and whenever the target's pods have been measured.
"""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from wherry.api.errors import ApiError, Conflict, NotFound
from wherry.api.kinds import HORIZONTAL_POD_AUTOSCALERS, PODS, Kind
from wherry.api.objects import Key, Object, dig, key_of, namespace_of, uid_of
from wherry.api.selectors import Selector, parse_labels
from wherry.api.times import parse_time
from wherry.api.types import Pod
from wherry.client import protocol
from wherry.client.controller import Controller
from wherry.client.selecting import selected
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
    pods: set[Key] = field(default_factory=set)  # Those that it chose at the last look.


class _Autoscalers:
    def __init__(self, context: Context) -> None:
        self._client, self._now = context.client, context.now
        self._events = context.events("horizontal-pod-autoscaler")
        self._served = ServedKinds(context.client)
        self._metrics = Metrics(context.client, self._served)
        self._autoscalers = context.informers.of(HORIZONTAL_POD_AUTOSCALERS)
        self._pods = context.informers.of(PODS)
        self._memories: dict[str, _Memory] = {}  # By uid.
        self._choosers: dict[Key, set[Key]] = {}  # By pod: the autoscalers that chose it.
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
            self._choose(old, ())
            self._memories.pop(uid_of(old), None)
        elif new and dig(old, "spec") != new["spec"]:
            last = dig(new, "status.lastScaleTime")
            past = Past(unknown_change=parse_time(last) if last else None)
            self._memories.setdefault(uid_of(new), _Memory(past))
            self.controller.queue.add(key_of(new))

    def _measured(self, samples: Sequence[PodUsage]) -> None:
        for key in {key for sample in samples for key in self._choosers.get(sample.key, ())}:
            self.controller.queue.add_after(key, GATHER_SECONDS)

    def _choose(self, autoscaler: Object, pods: Collection[Pod]) -> set[Key]:
        """Notes its pods, and returns all the autoscalers that have any of them."""
        if (memory := self._memories.get(uid_of(autoscaler))) is None:
            return set()  # It was deleted while we read its target's scale.
        own, chosen = key_of(autoscaler), set(map(key_of, pods))
        for pod in memory.pods - chosen:
            self._choosers[pod].remove(own)
            if not self._choosers[pod]:
                del self._choosers[pod]
        for pod in chosen - memory.pods:
            self._choosers.setdefault(pod, set()).add(own)
        memory.pods = chosen
        return {key for pod in chosen for key in self._choosers[pod]}

    async def _reconcile(self, key: Key) -> datetime | None:
        if (autoscaler := self._autoscalers.get(key)) is None:
            return None
        memory = self._memories[uid_of(autoscaler)]
        try:
            kind, scale = await self._scale_of(autoscaler)
        except ApiError as error:
            self._choose(autoscaler, ())
            current = dig(autoscaler, "status.currentReplicas", 0)
            todo = Plan(current, memory.past)
            why = "the HPA controller was unable to get the target's current scale"
            todo.fail(ABLE, "FailedGetScale", f"{why}: {error.message}")
        else:
            current = dig(scale, "spec.replicas", 0)
            pods, readings = await self._look(autoscaler, scale)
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
        self, autoscaler: Object, scale: Object
    ) -> tuple[list[Pod], Sequence[Readings | NoValue] | Obstacle]:
        namespace, selector = namespace_of(autoscaler), _selector_of(scale)
        if isinstance(selector, Obstacle):
            self._choose(autoscaler, ())
            return [], selector
        pods = selected(self._pods, namespace, selector)
        if len(rivals := self._choose(autoscaler, pods)) > 1:
            names = ", ".join(sorted(each.name for each in rivals))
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
