"""How many replicas one metric asks for. Values are in thousandths, and ratios are exact.

The rule is `pods * value / target`, rounded up: 2 pods at 150% with a target of 50% need 6. Pods
with no usable value are then assumed to pull the other way, so that they can only damp a change.
Unlike in Kubernetes, one that is Ready also forbids going down: it may be the one with the load.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from fractions import Fraction

from wherry.api.objects import Json, Object, condition, dig, name_of
from wherry.api.quantity import format_quantity, milli
from wherry.api.times import human_duration, parse_time
from wherry.api.types import Pod
from wherry.rules.metric_sources import MEMBERS, measure_of, shown, source_of
from wherry.rules.pods import is_alive, is_ready, is_sidecar, phase

STALE = timedelta(minutes=2)  # Adapters measure as seldom as once a minute.
STARTING = timedelta(minutes=5)  # So long, a pod's CPU counts only from when it became Ready.
FIRST_READINESS = timedelta(seconds=30)
MOST_NAMED = 3


class NoValue(Exception):
    """Says what is missing, in words for a condition."""


@dataclass(frozen=True)
class Reading:
    value: int
    at: datetime
    window: timedelta = timedelta()


Readings = Mapping[str, Reading]  # By pod. An object's or an external metric's are added up.


@dataclass(frozen=True)
class Situation:
    replicas: int  # As the target's spec has them.
    existing: int  # As its status has them.
    pods: Sequence[Pod]
    tolerance: tuple[Fraction, Fraction]  # The ratios between which nothing changes.
    now: datetime

    def tolerates(self, ratio: Fraction) -> bool:
        return self.tolerance[0] <= ratio <= self.tolerance[1]


@dataclass(frozen=True)
class Proposal:
    replicas: int
    status: Json  # The entry for `currentMetrics`.
    arithmetic: str
    gap: str = ""  # What is missing or stale. While anything is, nothing may scale down.


def propose(metric: Object, readings: Readings | NoValue, seen: Situation) -> Proposal:
    """Raises `NoValue`."""
    if metric["type"] not in ("Object", "External"):
        return _from_pods(metric, readings, seen)
    if isinstance(readings, NoValue):
        raise readings
    if not readings:
        raise NoValue("the metrics API returned no value")
    proposal = _from_total(metric, sum(each.value for each in readings.values()), seen)
    if any(seen.now - each.at > STALE for each in readings.values()):
        return replace(proposal, gap=f"its value is older than {human_duration(STALE)}")
    return proposal


def title(metric: Object) -> str:
    source, type_ = source_of(metric), metric["type"]
    if type_ == "Object":
        return f"{source['describedObject']['kind']} metric {source['metric']['name']}"
    if "metric" in source:
        return f"{type_.lower()} metric {source['metric']['name']}"
    text = f"{source['name']} {'container ' * ('container' in source)}resource"
    is_share = measure_of(metric) == "averageUtilization"
    return f"{text} utilization (percentage of request)" if is_share else text


def _from_total(metric: Object, total: int, seen: Situation) -> Proposal:
    measure = measure_of(metric)
    target = source_of(metric)["target"][measure]
    if measure == "value":
        ratio, current = Fraction(total, milli(target)), _quantity(total)
        ready = sum(is_ready(pod) for pod in seen.pods if is_alive(pod))
        replicas, sums = _scaled(ready, ratio, seen, f"{current} / {target}")
    else:
        existing = max(seen.existing, 1)
        ratio, current = Fraction(total, milli(target) * existing), _quantity(-(-total // existing))
        replicas = math.ceil(ratio * existing)
        sums = f"ceil({_quantity(total)} / {target} for each pod) = {replicas}"
        if seen.tolerates(ratio):
            replicas, sums = seen.replicas, f"{current} / {target} is within the tolerance"
    return Proposal(replicas, _status(metric, {measure: current}), sums)


def _from_pods(metric: Object, readings: Readings | NoValue, seen: Situation) -> Proposal:
    source, measure = source_of(metric), measure_of(metric)
    pods = {name_of(pod): pod for pod in seen.pods if is_alive(pod)}
    if not pods:
        raise NoValue("no pods match the target's selector")
    # A pod's value is measured against its base: its request, or else the target itself.
    if measure == "averageUtilization":
        bases, goal = _requests(pods, source), Fraction(source["target"][measure], 100)
    else:
        bases, goal = dict.fromkeys(pods, milli(source["target"][measure])), Fraction(1)
    if isinstance(readings, NoValue):  # Only now: a missing request is the more lasting fault.
        raise readings
    values, unready, missing = _sorted_out(pods, readings, source.get("name") == "cpu", seen.now)
    if not values:
        why = f"no recent value for {_named(missing)}" if missing else "they are still starting"
        raise NoValue(f"did not receive metrics for targeted pods: {why}")

    def measured(assumed: Mapping[str, int]) -> tuple[Fraction, Json]:
        total, base = sum(assumed.values()), sum(bases[name] for name in assumed)
        current: Json = {"averageValue": _quantity(total // len(assumed), source.get("name"))}
        if measure == "averageValue":
            return Fraction(total, base), current
        percent = min(total * 100 // base, 2**31 - 1)
        return Fraction(percent, 100) / goal, current | {measure: percent}

    first, current = measured(values)
    if first > 1:
        guesses, guess = dict.fromkeys([*unready, *missing], 0), "idle"
    else:
        guesses, guess = (
            {name: int(bases[name] * max(goal, Fraction(1))) for name in missing},
            "busy",
        )
    ratio, assumed = measured(values | guesses)
    division = f"{shown(assumed, measure)} / {shown(source['target'], measure)}"
    replicas, sums = _scaled(len(values) + len(guesses), ratio, seen, division)
    if (ratio > 1) != (first > 1):
        replicas, sums = seen.replicas, f"{division} calls for no change"
    if guesses:
        sums += f", counting {len(guesses)} with no usable value as {guess}"
    silent = [name for name in (*missing, *unready) if is_ready(pods[name])]
    gap = f"no recent value for {_named(silent)}" if silent else ""
    return Proposal(replicas, _status(metric, current), sums, gap)


def _scaled(pods: int, ratio: Fraction, seen: Situation, division: str) -> tuple[int, str]:
    """In a rollout there may be more or fewer pods than replicas. That never turns up into down."""
    if seen.tolerates(ratio):
        return seen.replicas, f"{division} is within the tolerance"
    wanted = math.ceil(pods * ratio)
    sums = f"ceil({pods} {'pod' if pods == 1 else 'pods'} * {division}) = {wanted}"
    return (max if ratio > 1 else min)(wanted, seen.replicas), sums


def _sorted_out(
    pods: Mapping[str, Pod], readings: Readings, is_cpu: bool, now: datetime
) -> tuple[dict[str, int], list[str], list[str]]:
    """The values that count, the pods that are starting, and those with no value."""
    values, unready, missing = {}, [], []
    for name, pod in pods.items():
        reading = readings.get(name)
        if phase(pod) == "Pending":
            unready.append(name)
        elif reading is None or now - reading.at > STALE:
            missing.append(name)
        elif is_cpu and _is_warming_up(pod, reading, now):
            unready.append(name)
        else:
            values[name] = reading.value
    return values, unready, missing


def _is_warming_up(pod: Pod, reading: Reading, now: datetime) -> bool:
    """The CPU that a program needs to start says nothing about its load."""
    since, started = condition(pod, "Ready").get("lastTransitionTime"), dig(pod, "status.startTime")
    if not (since and started):
        return True
    if now - parse_time(started) < STARTING:
        return not is_ready(pod) or reading.at - reading.window < parse_time(since)
    return not is_ready(pod) and parse_time(since) - parse_time(started) < FIRST_READINESS


def _requests(pods: Mapping[str, Pod], source: Object) -> dict[str, int]:
    resource, only = source["name"], source.get("container")
    totals = {}
    for name, pod in sorted(pods.items()):
        spec = pod["spec"]
        if not only and (own := dig(spec, "resources.requests", {}).get(resource)):
            totals[name] = milli(own)
            continue
        running = [*spec["containers"], *filter(is_sidecar, spec.get("initContainers", ()))]
        totals[name] = 0
        for container in (each for each in running if only in (None, each["name"])):
            if (request := dig(container, "resources.requests", {}).get(resource)) is None:
                where = f"container {container['name']} of Pod {name}"
                raise NoValue(f"missing request for {resource} in {where}")
            totals[name] += milli(request)
    if not any(totals.values()):
        subject = f"a container {only} that requests" if only else "a request for"
        raise NoValue(f"no pod has {subject} any {resource}")
    return {name: max(total, 1) for name, total in totals.items()}


def _status(metric: Object, current: Json) -> Json:
    named = {key: value for key, value in source_of(metric).items() if key != "target"}
    return {"type": metric["type"], MEMBERS[metric["type"]]: named | {"current": current}}


def _quantity(thousandths: int, resource: str | None = None) -> str:
    if resource == "memory":
        return format_quantity(thousandths // 1000 // 1024 * 1024, "binary")
    return format_quantity(Fraction(thousandths, 1000))


def _named(pods: Sequence[str]) -> str:
    more = len(pods) - MOST_NAMED
    names = ", ".join(sorted(pods)[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
    return f"{'pod' if len(pods) == 1 else 'pods'} {names}"
