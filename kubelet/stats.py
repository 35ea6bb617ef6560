"""Samples in the forms that others read: metrics-server's, cAdvisor's, the summary, and our own."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from wherry.api.metrics import NodeReport, PodReport
from wherry.api.objects import Json, dig, name_of, namespace_of, uid_of
from wherry.api.quantity import parse_quantity
from wherry.api.times import format_time
from wherry.client.instruments import Family

from .facts import containers_by_name
from .runtime import Reading, Run
from .usage import Measured, NodeSample, PodSample

CFS_PERIOD_MICROS = 100_000
_CADVISOR: dict[str, tuple[str, Callable[[Reading], float]]] = {
    "cpu_usage_seconds_total": ("CPU time used.", lambda r: r.cpu_seconds),
    "cpu_cfs_periods_total": ("Periods in which it ran under a limit.", lambda r: r.periods),
    "cpu_cfs_throttled_periods_total": ("Periods cut short.", lambda r: r.throttled_periods),
    "cpu_cfs_throttled_seconds_total": ("Time held back.", lambda r: r.throttled_seconds),
    "memory_working_set_bytes": ("Memory less idle cache.", lambda r: r.working_set_bytes),
    "memory_usage_bytes": ("All memory held.", lambda r: r.held_bytes),
    "memory_rss": ("Anonymous memory.", lambda r: r.rss_bytes),
    "memory_cache": ("File cache.", lambda r: r.cache_bytes),
}


class _Families(dict[str, Family]):
    def add(self, name: str, help_: str, labels: dict[str, str], value: float) -> None:
        if name not in self:
            self[name] = Family(name, "counter" if name.endswith("_total") else "gauge", help_)
        self[name].add(labels, value)


def node_report(node: NodeSample) -> NodeReport:
    own, pods = node.own.reading, [_pod_report(pod) for pod in node.pods]
    return {"cpu_seconds": own.cpu_seconds, "memory_bytes": own.working_set_bytes, "pods": pods}


def _pod_report(sample: PodSample) -> PodReport:
    return {
        "namespace": namespace_of(sample.pod),
        "name": name_of(sample.pod),
        "uid": uid_of(sample.pod),
        "oom_kills": sample.oom_kills,
        "containers": {
            run.name: {
                "id": run.id,
                "started_at": run.started_at.timestamp(),
                "cpu_seconds": measured.reading.cpu_seconds,
                "memory_bytes": measured.reading.working_set_bytes,
                "periods": measured.reading.periods,
                "throttled_periods": measured.reading.throttled_periods,
            }
            for run, measured in sample.containers
        },
    }


def resource_metrics(node: NodeSample) -> list[Family]:
    families = _Families()

    def add(level: str, labels: dict[str, str], readings: Sequence[Reading]) -> None:
        cpu = sum(each.cpu_seconds for each in readings)
        memory = sum(each.working_set_bytes for each in readings)
        families.add(f"{level}_cpu_usage_seconds_total", "CPU time used.", labels, cpu)
        families.add(f"{level}_memory_working_set_bytes", "Memory less idle cache.", labels, memory)

    add("node", {}, [node.own.reading])
    for sample in (each for each in node.pods if each.containers):
        add("pod", _pod_labels(sample), [each.reading for _, each in sample.containers])
        for run, measured in sample.containers:
            labels, began = {**_pod_labels(sample), "container": run.name}, run.started_at
            add("container", labels, [measured.reading])
            families.add("container_start_time_seconds", "Its start.", labels, began.timestamp())
    families.add("resource_scrape_error", "1 if measuring failed.", {}, 0)
    return list(families.values())


def cadvisor_metrics(node: NodeSample) -> list[Family]:
    families = _Families()
    machine = {"id": "/", "container": "", "image": "", "name": "", "namespace": "", "pod": ""}
    for name, (help_, value_of) in _CADVISOR.items():
        if "_cfs_" not in name:
            families.add(f"container_{name}", help_, machine, value_of(node.own.reading))
    for resource, name in ("cpu", "machine_cpu_cores"), ("memory", "machine_memory_bytes"):
        amount = parse_quantity(dig(node.kubelet.context.node, f"status.capacity.{resource}", "0"))
        families.add(name, "The node's capacity.", {}, float(amount))
    for sample in node.pods:
        for run, measured in sample.containers:
            bare = run.id.rpartition("/")[2]
            labels = {"container": run.name, "id": f"/docker/{bare}", "image": run.image}
            labels |= {"name": bare, **_pod_labels(sample)}
            for name, help_, value in _container_values(sample, run, measured.reading, node.at):
                families.add(f"container_{name}", help_, labels, value)
        # Not by run, or the count would end with the very kill that it should show.
        for container in sorted({*sample.oom_kills, *(run.name for run, _ in sample.containers)}):
            labels = {"container": container, **_pod_labels(sample)}
            kills = sample.oom_kills.get(container, 0)
            families.add("container_oom_events_total", "Kills for want of memory.", labels, kills)
    return list(families.values())


def _container_values(
    sample: PodSample, run: Run, reading: Reading, now: float
) -> Iterator[tuple[str, str, float]]:
    limits = dig(containers_by_name(sample.pod).get(run.name), "resources.limits", {})
    for name, (help_, value_of) in _CADVISOR.items():
        if "_cfs_" not in name or "cpu" in limits or reading.periods:
            yield name, help_, value_of(reading)
    yield "start_time_seconds", "Its start.", run.started_at.timestamp()
    yield "last_seen", "When it was measured.", now
    memory = float(parse_quantity(limits.get("memory", "0")))
    yield "spec_memory_limit_bytes", "Its limit, or 0.", memory
    yield "spec_cpu_period", "In microseconds.", CFS_PERIOD_MICROS
    if "cpu" in limits:
        quota = float(parse_quantity(limits["cpu"]) * CFS_PERIOD_MICROS)
        yield "spec_cpu_quota", "The microseconds that it may use in a period.", quota


def summary(node: NodeSample) -> Json:
    at = format_time(datetime.fromtimestamp(node.at, UTC))
    pods = [
        {
            "podRef": {
                key: sample.pod["metadata"].get(key) for key in ("name", "namespace", "uid")
            },
            "startTime": dig(sample.pod, "status.startTime", at),
            "containers": [
                {"name": run.name, "startTime": format_time(run.started_at), **_use([use], at)}
                for run, use in sample.containers
            ],
            **_use([use for _, use in sample.containers], at),
        }
        for sample in node.pods
        if sample.containers
    ]
    known = node.kubelet.context.node
    own = {"nodeName": name_of(known), "startTime": dig(known, "metadata.creationTimestamp", at)}
    return {"node": own | _use([node.own], at), "pods": pods}


def _use(parts: Sequence[Measured], at: str) -> Json:
    readings = [each.reading for each in parts]
    cpu = {"time": at, "usageCoreNanoSeconds": round(1e9 * sum(r.cpu_seconds for r in readings))}
    if rates := [each.cpu_cores for each in parts if each.cpu_cores is not None]:
        cpu["usageNanoCores"] = round(1e9 * sum(rates))
    memory = {
        "time": at,
        "usageBytes": sum(each.held_bytes for each in readings),
        "workingSetBytes": sum(each.working_set_bytes for each in readings),
        "rssBytes": sum(each.rss_bytes for each in readings),
    }
    return {"cpu": cpu, "memory": memory}


def _pod_labels(sample: PodSample) -> dict[str, str]:
    return {"namespace": namespace_of(sample.pod), "pod": name_of(sample.pod)}
