"""One look at a HorizontalPodAutoscaler: the replicas that it wants now, and why.

The metric that asks for most wins. Its wish passes the window, the policies and the bounds, in that
order. While any value is missing or stale, the replicas can only rise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from wherry.api.objects import Json, Object, conditions_of, dig, with_condition
from wherry.api.times import format_time
from wherry.api.types import Pod

from .behavior import Past, paced, rules_for, stabilized, tolerance
from .proposals import NoValue, Proposal, Readings, Situation, propose, title

ABLE, ACTIVE, LIMITED = "AbleToScale", "ScalingActive", "ScalingLimited"
_UNABLE = "the HPA was unable to compute the replica count"


@dataclass(frozen=True)
class Obstacle:
    """Why no metric can be read at all."""

    reason: str
    message: str


@dataclass
class Plan:
    replicas: int
    past: Past
    why: str = ""  # For the Event, if the replicas change.
    metrics: list[Json] | None = None
    conditions: dict[str, tuple[bool, str, str]] = field(default_factory=dict)  # Reason, message.
    warnings: list[tuple[str, str]] = field(default_factory=list)

    def fail(self, type_: str, reason: str, message: str) -> None:
        self.conditions[type_] = False, reason, message
        self.warnings.append((reason, message))


def plan(
    autoscaler: Object,
    scale: Object,
    pods: Sequence[Pod],
    readings: Sequence[Readings | NoValue] | Obstacle,
    past: Past,
    now: datetime,
) -> Plan:
    spec, current = autoscaler["spec"], dig(scale, "spec.replicas", 0)
    todo = Plan(current, past.resumed(current, now))
    found = "the HPA controller was able to get the target's current scale"
    todo.conditions[ABLE] = True, "SucceededGetScale", found
    wanted = current
    if current == 0:
        why = "scaling is disabled since the replica count of the target is zero"
        todo.conditions[ACTIVE] = False, "ScalingDisabled", why
    elif isinstance(readings, Obstacle):
        todo.fail(ACTIVE, readings.reason, readings.message)
    else:
        seen = Situation(current, dig(scale, "status.replicas", 0), pods, tolerance(spec), now)
        wanted = _wish(spec["metrics"], readings, seen, todo)

    if current > spec["maxReplicas"]:
        todo.replicas, todo.why = (
            spec["maxReplicas"],
            "Current number of replicas above Spec.MaxReplicas",
        )
    elif 0 < current < spec["minReplicas"]:
        todo.replicas, todo.why = (
            spec["minReplicas"],
            "Current number of replicas below Spec.MinReplicas",
        )
    elif todo.conditions[ACTIVE][0]:
        _move(spec, current, wanted, todo, now)
    todo.past = todo.past.wishing(wanted, now)
    return todo


def status_after(autoscaler: Object, current: int, todo: Plan, now: datetime) -> Json:
    """Once the target has `todo.replicas`."""
    conditions: Sequence[Object] = conditions_of(autoscaler)
    for type_, (holds, reason, message) in todo.conditions.items():
        new = {"type": type_, "status": str(holds), "reason": reason, "message": message}
        conditions = with_condition(conditions, new, now)
    return {
        **autoscaler["status"],
        **({"lastScaleTime": format_time(now)} if todo.replicas != current else {}),
        "currentReplicas": current,
        "desiredReplicas": todo.replicas,
        "currentMetrics": todo.metrics,
        "conditions": conditions,
    }


def _wish(
    metrics: Sequence[Object], readings: Sequence[Readings | NoValue], seen: Situation, todo: Plan
) -> int:
    """It sets `ScalingActive`, which says whether what is known justifies acting on the wish."""
    proposals: list[tuple[str, Proposal]] = []
    gaps: list[tuple[str, str]] = []
    todo.metrics = []
    for metric, values in zip(metrics, readings, strict=True):
        reason, name = f"FailedGet{metric['type']}Metric", title(metric)
        try:
            proposal = propose(metric, values, seen)
        except NoValue as error:
            gaps.append((reason, f"failed to get {name}: {error}"))
            todo.warnings.append(gaps[-1])
            todo.metrics.append({"type": ""})
            continue
        proposals.append((name, proposal))
        todo.metrics.append(proposal.status)
        if proposal.gap:
            gaps.append((reason, f"{name}: {proposal.gap}"))
    missing = "; ".join(text for _, text in gaps)
    if not proposals:
        todo.conditions[ACTIVE] = False, gaps[0][0], f"{_UNABLE}: {missing}"
        return seen.replicas
    name, best = max(proposals, key=lambda each: each[1].replicas)
    if gaps and best.replicas < seen.replicas:
        why = f"the HPA does not scale down while metrics are missing: {missing}"
        todo.conditions[ACTIVE] = False, gaps[0][0], why
        # A pod that is replaced must not begin the window anew, but a metric that fails does.
        return best.replicas if len(proposals) == len(metrics) else seen.replicas
    message = f"the HPA was able to successfully calculate a replica count from {name}"
    message += f": {best.arithmetic}" + (f"; {missing}" if gaps else "")
    todo.conditions[ACTIVE] = True, "ValidMetricFound", message
    if best.replicas > seen.replicas:
        todo.why = f"{name} above target: {best.arithmetic}"
    else:
        todo.why = f"All metrics below target: {name}: {best.arithmetic}"
    return best.replicas


def _move(spec: Object, current: int, wanted: int, todo: Plan, now: datetime) -> None:
    is_up = wanted > current
    rules, direction = rules_for(spec, is_up), "Up" if is_up else "Down"
    steady = stabilized(rules, current, wanted, todo.past, now)
    if steady == wanted:
        todo.conditions[ABLE] = True, "ReadyForNewScale", "recommended size matches current size"
    else:
        than, most = ("lower", "lowest") if is_up else ("higher", "highest")
        why = (
            f"recent recommendations were {than} than current one, applying the {most} recent "
            f"recommendation: {steady} within {rules['stabilizationWindowSeconds']} s"
        )
        todo.conditions[ABLE] = True, f"Scale{direction}Stabilized", why
        todo.why += f"; {why}"

    bounded = min(max(steady, spec["minReplicas"]), spec["maxReplicas"])
    todo.replicas = paced(rules, current, bounded, todo.past, now)
    if todo.replicas != bounded:
        reason, moving = f"Scale{direction}Limit", "increasing" if is_up else "decreasing"
        why = f"is {moving} faster than the maximum scale rate"
    elif steady > bounded:
        reason, why = "TooManyReplicas", "is more than the maximum replica count"
    elif steady < bounded:
        reason, why = "TooFewReplicas", "is less than the minimum replica count"
    else:
        why = "the desired count is within the acceptable range"
        todo.conditions[LIMITED] = False, "DesiredWithinRange", why
        return
    why = f"the desired replica count {why}: {steady} wanted, {todo.replicas} allowed"
    todo.conditions[LIMITED] = True, reason, why
    todo.why += f"; {why}"
