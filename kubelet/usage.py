"""What a node and its pods use, measured when someone asks: a kubelet keeps no timer for it.

The counters are the kernel's, and so outlive a kubelet. Only OOM kills need a memory here, as a
cgroup and its count vanish with a container whose first process is killed.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from wherry.api.types import Pod

from . import pretence
from .kubelet import Kubelet
from .runtime import Reading, Run
from .worker import PodWorker

SHORTEST_WINDOW_SECONDS = 1


@dataclass(frozen=True)
class Measured:
    reading: Reading
    cpu_cores: float | None  # Lately. Unknown at the first look.


@dataclass(frozen=True)
class PodSample:
    pod: Pod
    containers: Sequence[tuple[Run, Measured]]
    oom_kills: Mapping[str, int]


@dataclass(frozen=True)
class NodeSample:
    kubelet: Kubelet
    at: float
    own: Measured
    pods: Sequence[PodSample]


@dataclass
class _Trail:
    """Of one cgroup: its last reading, and the rate over the last window that was long enough."""

    at: float
    reading: Reading = field(default_factory=Reading)
    mark: tuple[float, float] | None = None  # The time and the CPU's counter as a window began.
    cpu_cores: float | None = None

    def note(self, reading: Reading, now: float) -> Measured:
        self.at, self.reading = now, reading
        began, counted = self.mark = self.mark or (now, reading.cpu_seconds)
        if now - began >= SHORTEST_WINDOW_SECONDS:
            self.cpu_cores = max(reading.cpu_seconds - counted, 0) / (now - began)
            self.mark = now, reading.cpu_seconds
        return Measured(reading, self.cpu_cores)


@dataclass
class _Ledger:
    trails: dict[str, _Trail] = field(default_factory=dict)  # By run.
    counted_kills: dict[str, int] = field(default_factory=dict)  # Likewise.
    oom_kills: Counter[str] = field(default_factory=Counter)  # By container.
    complaint: str = ""


class Sampler:
    def __init__(self) -> None:
        self._ledgers = WeakKeyDictionary[PodWorker, _Ledger]()
        self._nodes: dict[str, _Trail] = {}

    def sample(self, kubelet: Kubelet, now: float) -> NodeSample | None:
        """None if the node's cgroup cannot be read."""
        meter, name = kubelet.runtime.meter, kubelet.settings.name
        if not (trail := self._nodes.get(name)):
            trail = self._nodes[name] = _Trail(now)
        pods = [
            sample
            for worker in kubelet.workers.values()
            if (meter or (worker.is_annotated and pretence.pretends(worker.pod)))
            and (sample := self._sample_pod(kubelet, worker, now))
        ]
        if meter:
            reading = meter.reading_of_node()
        else:
            uses = [measured for pod in pods for _, measured in pod.containers]
            cpu = sum(each.cpu_cores or 0 for each in uses)
            total = pretence.Pretended(cpu, sum(each.reading.working_set_bytes for each in uses))
            reading = pretence.advanced(trail.reading, total, now - trail.at)
        return NodeSample(kubelet, now, trail.note(reading, now), pods) if reading else None

    def _sample_pod(self, kubelet: Kubelet, worker: PodWorker, now: float) -> PodSample | None:
        ledger = self._ledgers.setdefault(worker, _Ledger())
        containers, trails, counted = [], {}, {}
        for run in (run for runs in worker.facts.runs.values() for run in runs):
            kills = int(run.exit is not None and run.exit.reason == "OOMKilled")
            born = run.started_at.timestamp()
            trail = ledger.trails.get(run.id) or _Trail(born, mark=(born, 0))
            if not run.exit and (reading := self._read(kubelet, worker, run, trail, now)):
                containers.append((run, trail.note(reading, now)))
                trails[run.id], kills = trail, reading.oom_kills
            before = ledger.counted_kills.get(run.id, 0)
            counted[run.id] = max(kills, before)
            if kills > before:
                ledger.oom_kills[run.name] += kills - before
        ledger.trails, ledger.counted_kills = trails, counted
        if not containers and not ledger.oom_kills:
            return None
        return PodSample(worker.pod, containers, dict(ledger.oom_kills))

    def _read(
        self, kubelet: Kubelet, worker: PodWorker, run: Run, trail: _Trail, now: float
    ) -> Reading | None:
        if meter := kubelet.runtime.meter:
            return meter.reading_of(run.id)
        try:
            use = pretence.pretended(worker.pod, run.name)
        except ValueError as error:
            if (ledger := self._ledgers[worker]).complaint != str(error):
                ledger.complaint = str(error)
                kubelet.context.events.warning(worker.pod, "InvalidUsage", str(error))
            return None
        return pretence.advanced(trail.reading, use, max(now - trail.at, 0)) if use else None
