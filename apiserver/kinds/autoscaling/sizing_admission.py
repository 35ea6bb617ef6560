"""Gives a new pod the requests that its VerticalPodAutoscaler recommends.

A limit keeps its proportion to the request: 100m of 400m becomes 250m of 1. Sizes stay within the
namespace's LimitRanges, and where none would, the pod is left as it came.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from wherry.api.kinds import LIMIT_RANGES, PODS
from wherry.api.objects import Json, Object, dig, editable, name_of
from wherry.api.quantity import parse_quantity
from wherry.api.sizing import VERTICAL_POD_AUTOSCALERS
from wherry.rules.lineage import lineage_of, name_in
from wherry.rules.resources import amounts, format_amount, pod_amounts
from wherry.rules.sizing import RESOURCES, allowed, policy_for

from ...admission.step import Change, step
from ..podspec.defaults import containers_in
from ..teams.limit_admission import breaches_of_pod
from ..teams.limit_range import RATIO

ANNOTATION = "vpaUpdates"  # The add-on's.


@step("CREATE", kinds=[PODS])
async def size_new_pod(change: Change) -> None:
    store, pod, namespace = change.call.server.store, change.new, change.key.namespace
    if not store.shelf(VERTICAL_POD_AUTOSCALERS).entries:
        return
    autoscalers = store.peek_all(VERTICAL_POD_AUTOSCALERS, namespace)
    if not (autoscalers := [each for each in autoscalers if _applies(each)]):
        return
    await store.sync()  # Its ReplicaSet may have just been made, through another server.
    lineage = lineage_of(pod, store.peek) if change.key.name else None
    ours = [a for a in autoscalers if lineage and name_in(a["spec"]["targetRef"]) in lineage.names]
    if ours:
        oldest = min(ours, key=lambda each: (each["metadata"]["creationTimestamp"], name_of(each)))
        pod.update(sized(pod, oldest, store.peek_all(LIMIT_RANGES, namespace)))


def sized(pod: Object, autoscaler: Object, limit_ranges: Sequence[Object]) -> Object:
    if dig(pod, "spec.resources"):  # Its containers must fit into a total of its author's choice.
        return pod
    new, notes = editable(pod), []
    items = [item for each in limit_ranges for item in dig(each, "spec.limits", ())]
    for resource in RESOURCES:
        dials = _dials(new, autoscaler, resource)
        for dial in dials:
            dial.turn(dial.wanted, items)
        _fit_pod(new, resource, dials, items)
        notes += [f"{dial.container['name']}: {resource} {dial}" for dial in dials]
    if not notes or any(any(breaches_of_pod(new, each)) for each in limit_ranges):
        return pod
    note = f"Pod resources updated by {name_of(autoscaler)}: {'; '.join(sorted(notes))}"
    new["metadata"].setdefault("annotations", {})[ANNOTATION] = note
    return new


def _applies(autoscaler: Object) -> bool:
    is_on = dig(autoscaler, "spec.updatePolicy.updateMode") != "Off"
    return is_on and "recommendation" in autoscaler["status"]


@dataclass
class _Dial:
    """One resource of one container, whose request can be set."""

    container: Json
    resource: str
    wanted: int
    proportion: Fraction | None  # Of the limit to the request, if the limit follows.

    def amount(self, side: str) -> int:
        return amounts(self.container["resources"].get(side, {}))[self.resource]

    def turn(self, request: int, items: Sequence[Object]) -> None:
        """To the nearest request that the LimitRanges' items, and a fixed limit, allow."""
        fixed = 0 if self.proportion else self.amount("limits")
        lows, highs = [1], [fixed] if fixed else []
        for item in (each for each in items if each["type"] == "Container"):
            lows.append(amounts(item.get("min", {}))[self.resource])
            if most := amounts(item.get("max", {}))[self.resource]:
                highs.append(most // (self.proportion or 1))
            if ratio := parse_quantity(item.get(RATIO, {}).get(self.resource, "0")):
                lows.append(math.ceil(fixed / ratio))
        request = min([max(request, *lows), *highs])
        self._set("requests", request)
        if self.proportion:
            self._set("limits", math.floor(request * self.proportion))

    def _set(self, side: str, amount: int) -> None:
        given = self.container["resources"].setdefault(side, {})
        given[self.resource] = format_amount(self.resource, amount)

    def __str__(self) -> str:
        return "request and limit" if self.proportion else "request"


def _dials(pod: Json, autoscaler: Object, resource: str) -> list[_Dial]:
    recommended = dig(autoscaler, "status.recommendation.containerRecommendations", ())
    targets = {each["containerName"]: amounts(each.get("target", {})) for each in recommended}
    dials = []
    for container in containers_in(pod["spec"], ("containers", "initContainers")):
        policy = policy_for(autoscaler, container["name"])
        if wanted := allowed(targets.get(container["name"], {}), policy).get(resource):
            dial = _Dial(container, resource, wanted, None)
            request, limit = dial.amount("requests"), dial.amount("limits")
            if request < 0 or limit < 0 or 0 < limit < request:
                continue  # Validation will refuse it, in the author's own numbers.
            if limit and policy.get("controlledValues") != "RequestsOnly":
                dial.proportion = Fraction(limit, request or limit)
            dials.append(dial)
    return dials


def _fit_pod(pod: Json, resource: str, dials: Sequence[_Dial], items: Sequence[Object]) -> None:
    """A bound on the whole pod is shared out in proportion among what we may change."""
    following = [dial for dial in dials if dial.proportion]
    for item in (each for each in items if each["type"] == "Pod"):
        least, most = (amounts(item.get(bound, {}))[resource] for bound in ("min", "max"))
        lacking = least - pod_amounts(pod["spec"], "requests")[resource]
        if lacking > 0 and (ours := sum(dial.amount("requests") for dial in dials)):
            for dial in dials:
                dial.turn(
                    math.ceil(dial.amount("requests") * Fraction(ours + lacking, ours)), items
                )
        excess = pod_amounts(pod["spec"], "limits")[resource] - most
        if most and excess > 0 and (ours := sum(dial.amount("limits") for dial in following)):
            for dial in following:
                dial.turn(dial.amount("requests") * (ours - excess) // ours, items)
