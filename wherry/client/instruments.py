"""What a process counts and times about itself, for its `/metrics`.

Recording is a lookup and an addition. Prometheus' library is imported only at the first scrape: it
would slow every start, and its thread-safe instruments cost several times as much on each request.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, Literal

from wherry import KUBERNETES_VERSION

if TYPE_CHECKING:
    from prometheus_client import Metric

Labels = tuple[str, ...]

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
MOST_SERIES = 2000  # Of one instrument. What comes after has OTHER for each label.
OTHER = "other"

_INSTRUMENTS: dict[str, "Counter | Histogram | Gauge"] = {}


@dataclass
class Family:
    """One metric's values at a moment."""

    name: str
    type: Literal["counter", "gauge", "histogram"]
    help: str
    samples: list[tuple[str, dict[str, str], float]] = field(default_factory=list)

    def add(self, labels: dict[str, str], value: float, suffix: str = "") -> None:
        self.samples.append((self.name + suffix, labels, value))


class Counter:
    def __init__(self, name: str, help_: str, *labels: str) -> None:
        self._name, self._help, self._labels = name, help_, labels
        self._values: dict[Labels, int] = {}
        _INSTRUMENTS[name] = self

    def add(self, *labels: str) -> None:
        if labels not in self._values and len(self._values) >= MOST_SERIES:
            labels = (OTHER,) * len(labels)
        self._values[labels] = self._values.get(labels, 0) + 1

    def family(self) -> Family:
        family = Family(self._name, "counter", self._help)
        for labels, value in self._values.items():
            family.add(dict(zip(self._labels, labels, strict=True)), value)
        return family


class Histogram:
    def __init__(
        self, name: str, help_: str, *labels: str, bounds: Sequence[float] = SECONDS
    ) -> None:
        self._name, self._help, self._labels, self._bounds = name, help_, labels, bounds
        self._values: dict[Labels, list[float]] = {}  # Each bucket's own count, then the sum.
        _INSTRUMENTS[name] = self

    def observe(self, value: float, *labels: str) -> None:
        if (cells := self._values.get(labels)) is None:
            if len(self._values) >= MOST_SERIES:
                labels = (OTHER,) * len(labels)
            cells = self._values.setdefault(labels, [0] * (len(self._bounds) + 2))
        cells[bisect_left(self._bounds, value)] += 1
        cells[-1] += value

    def family(self) -> Family:
        family = Family(self._name, "histogram", self._help)
        bounds = [*(f"{bound:g}" for bound in self._bounds), "+Inf"]
        for values, (*counts, total) in self._values.items():
            labels = dict(zip(self._labels, values, strict=True))
            for bound, count in zip(bounds, accumulate(counts), strict=True):
                family.add({**labels, "le": bound}, count, "_bucket")
            family.add(labels, total, "_sum")
            family.add(labels, sum(counts), "_count")
        return family


class Gauge:
    """It keeps no value: `read` is called at each scrape."""

    def __init__(self, name: str, help_: str, *labels: str) -> None:
        self._name, self._help, self._labels = name, help_, labels
        self.read: Callable[[], Iterable[tuple[Labels, float]]] = list
        _INSTRUMENTS[name] = self

    def family(self) -> Family:
        family = Family(self._name, "gauge", self._help)
        for labels, value in self.read():
            family.add(dict(zip(self._labels, labels, strict=True)), value)
        return family


def own_metrics() -> bytes:
    """Every instrument that has a value, and the process's CPU, memory and descriptors."""
    from prometheus_client import PROCESS_COLLECTOR

    build = Family("kubernetes_build_info", "gauge", "The version of Kubernetes that is spoken.")
    build.add({"git_version": KUBERNETES_VERSION}, 1)
    families = [build, *(each.family() for each in _INSTRUMENTS.values())]
    return exposed(families, PROCESS_COLLECTOR.collect())


def exposed(
    families: Iterable[Family], more: Iterable["Metric"] = (), at: float | None = None
) -> bytes:
    """In Prometheus' text format. With `at`, each sample bears that time."""
    from prometheus_client import Metric, generate_latest

    class Snapshot:
        def collect(self) -> Iterator[Metric]:
            yield from more
            for family in (each for each in families if each.samples):
                stem = family.name.removesuffix("_total" if family.type == "counter" else "")
                metric = Metric(stem, family.help, family.type)
                for sample in family.samples:
                    metric.add_sample(*sample, timestamp=at)
                yield metric

    return generate_latest(Snapshot())
