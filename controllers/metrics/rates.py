"""From a kubelet's last reports, which hold counters, to use over a window. Pure.

With reports at 0, 5 and 10 s and 1, 2 and 5 CPU seconds counted, the use is (5 - 1) / 10 = 0.4
cores. A container that began since the first of them is measured from its start, when it had used
nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from wherry.api.metrics import NodeReport, PodReport, RunReport, UsageReport
from wherry.api.objects import Key

from ..usage import ContainerUsage, NodeUsage, PodUsage

SHORTEST_SECONDS = 0.5  # Over less, the kernel's own steps would show.
YOUNG_SECONDS = 15  # The mean since its start still says what a container does now.


@dataclass(frozen=True)
class Snapshot:
    at: float
    nodes: Mapping[str, NodeReport]
    pods: Mapping[str, PodReport]  # By UID.

    @classmethod
    def of(cls, report: UsageReport) -> Self:
        pods = {pod["uid"]: pod for node in report["nodes"].values() for pod in node["pods"]}
        return cls(report["at"], report["nodes"], pods)


def node_usage(name: str, earlier: Sequence[Snapshot], now: Snapshot) -> NodeUsage | None:
    node = now.nodes[name]
    for then in earlier:
        if name in then.nodes and (seconds := now.at - then.at) >= SHORTEST_SECONDS:
            used = node["cpu_seconds"] - then.nodes[name]["cpu_seconds"]
            if used >= 0:  # Else the node has started again.
                return NodeUsage(_moment(now), seconds, used / seconds, node["memory_bytes"])
    return None


def pod_usage(pod: PodReport, earlier: Sequence[Snapshot], now: Snapshot) -> PodUsage | None:
    past = [(then.at, then.pods[pod["uid"]]) for then in earlier if pod["uid"] in then.pods]
    containers, window = {}, 0.0
    for name, run in pod["containers"].items():
        seen = [
            (at, was)
            for at, report in past
            if (was := report["containers"].get(name)) and was["id"] == run["id"]
        ]
        if measured := _container_usage(run, seen, now.at):
            containers[name], window = measured[0], max(window, measured[1])
    # Kills from before our first look have been told of by whoever led then.
    told = past[-1][1]["oom_kills"] if past else {} if earlier else pod["oom_kills"]
    kills = {
        name: count - told.get(name, 0)
        for name, count in pod["oom_kills"].items()
        if count > told.get(name, 0)
    }
    if not containers and not kills:
        return None
    key = Key(pod["namespace"], pod["name"])
    return PodUsage(key, pod["uid"], _moment(now), window, containers, kills)


def _container_usage(
    run: RunReport, seen: Sequence[tuple[float, RunReport]], now: float
) -> tuple[ContainerUsage, float] | None:
    if not seen and now - run["started_at"] > YOUNG_SECONDS:
        return None
    began, counted = (seen[0][0], seen[0][1]["cpu_seconds"]) if seen else (run["started_at"], 0)
    if (seconds := now - began) < SHORTEST_SECONDS or run["cpu_seconds"] < counted:
        return None
    periods, throttled = run["periods"], run["throttled_periods"]
    if seen:
        periods -= seen[-1][1]["periods"]
        throttled -= seen[-1][1]["throttled_periods"]
    cores = (run["cpu_seconds"] - counted) / seconds
    return ContainerUsage(cores, run["memory_bytes"], periods, throttled), seconds


def _moment(snapshot: Snapshot) -> datetime:
    return datetime.fromtimestamp(snapshot.at, UTC)
