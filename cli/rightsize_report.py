"""What `wherry rightsize` says of each container, as data. `-o json` prints just this."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wherry.api.kinds import Kind
from wherry.api.objects import Json, Key, Object, dig, key_of, name_of, namespace_of, uid_of
from wherry.api.times import format_time
from wherry.api.types import Container
from wherry.rules.lineage import is_a_step, lineage_of
from wherry.rules.pods import is_sidecar
from wherry.rules.resources import container_amounts
from wherry.rules.sizing import MEBIBYTE, RESOURCES, Amounts, evidence, quantities, recommend
from wherry.rules.usage_history import History, histories_in

MUCH_THROTTLED = 0.1
ROOM = {"cpu": 2, "memory": 1.5}  # A suggested limit, as a multiple of the request.


def report(
    workloads: Mapping[Kind[Object], Sequence[Object]],
    pods: Sequence[Object],
    histories: Sequence[Object],
) -> list[Json]:
    """Only of the workloads that are given, whatever else the histories know of."""
    by_owner = {
        (namespace_of(each), owner["uid"]): histories_in(each)
        for each in histories
        for owner in each["metadata"].get("ownerReferences", ())
    }
    items = []
    for (namespace, kind, name, uid), spec in sorted(dict(_specs(workloads, pods)).items()):
        known, subject = (
            by_owner.get((namespace, uid), {}),
            {"namespace": namespace, "kind": kind, "name": name},
        )
        running = [*spec["containers"], *filter(is_sidecar, spec.get("initContainers", ()))]
        items += [subject | _of_container(each, known.get(each["name"])) for each in running]
    return items


def _specs(
    workloads: Mapping[Kind[Object], Sequence[Object]], pods: Sequence[Object]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The last for a workload counts: its newest pod's, which admission may have resized."""
    known: dict[tuple[Kind[Object], Key], Object] = {}
    for kind, things in workloads.items():
        for each in things:
            known[kind, key_of(each)] = each
            if not is_a_step(each):
                template = dig(each, "spec.jobTemplate", each)["spec"]["template"]
                yield (namespace_of(each), kind.name, name_of(each), uid_of(each)), template["spec"]
    for pod in sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"]):
        if lineage := lineage_of(pod, lambda kind, key: known.get((kind, key))):
            names = (lineage.workload[field] for field in ("kind", "name", "uid"))
            yield (namespace_of(pod), *names), pod["spec"]


def _of_container(container: Container, history: History | None) -> Json:
    limits = container_amounts(container, "limits")
    requests = {**limits, **container_amounts(container, "requests")}
    item: Json = {"container": container["name"]}
    for side, given in ("requests", requests), ("limits", limits):
        item[side] = quantities({name: given[name] for name in RESOURCES if name in given})
    if history is None:
        return item | {"data": {"samples": 0, "seconds": 0}}
    totals, target = history.totals, recommend(history).target
    throttled = min(totals.throttled_periods / totals.periods, 1) if totals.periods else 0
    usage = {
        "median": _rounded(history.cpu_percentile(0.5), history.memory_percentile(0.5)),
        "p90": _rounded(history.cpu_percentile(0.9), history.memory_percentile(0.9)),
        "peak": _rounded(totals.cpu_peak, totals.memory_peak),
    }
    return item | {
        "usage": usage if history.samples else {},
        "throttledShare": round(throttled, 3),
        "oomKills": totals.oom_kills,
        "suggested": {
            "requests": quantities(target),
            "limits": _rounded(**_limits(target, limits, totals.cpu_peak, throttled)),
        },
        "data": {
            "samples": history.samples,
            "seconds": round(evidence(history).total_seconds()),
            "first": format_time(history.first),
            "last": format_time(history.last),
        },
    }


def _limits(target: Amounts, limits: Amounts, cpu_peak: int, throttled: float) -> dict[str, float]:
    """A CPU limit only where there is one. What a throttled container wants is unknown: double."""
    wanted = {"memory": target["memory"] * ROOM["memory"]}
    if "cpu" in target and (limit := limits.get("cpu")):
        wanted["cpu"] = max(target["cpu"] * ROOM["cpu"], cpu_peak)
        if throttled >= MUCH_THROTTLED:
            wanted["cpu"] = max(wanted["cpu"], 2 * limit)
    return wanted


def _rounded(cpu: float | None = None, memory: float = 0) -> dict[str, str]:
    of_cpu = {} if cpu is None else {"cpu": math.ceil(cpu)}
    return quantities(of_cpu | {"memory": math.ceil(memory / MEBIBYTE) * MEBIBYTE})
