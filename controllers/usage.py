"""What pods use, as last measured: the collector writes it, and any loop may read it or listen.

An autoscaler should take only the news from here and the figures from the metrics APIs, as an
installed adapter may have taken those over.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from wherry.api.objects import Key

log = logging.getLogger(__name__)

SAMPLE_SECONDS = 5
STALE_SECONDS = 20  # What is older is forgotten, so a silent node's pods have no figures at all.


@dataclass(frozen=True, slots=True)
class ContainerUsage:
    cpu_cores: float  # The mean over the window.
    memory_bytes: int  # The working set at its end.
    periods: int = 0  # Since the sample before: tenths of a second in which it ran under a limit...
    throttled_periods: int = 0  # ...and those of them in which the limit stopped it.


@dataclass(frozen=True, slots=True)
class PodUsage:
    key: Key
    uid: str
    at: datetime
    window_seconds: float
    containers: Mapping[str, ContainerUsage]  # Those that run. One in a crash loop is missing.
    oom_kills: Mapping[str, int] = field(default_factory=dict)  # Since the sample before, if any.


@dataclass(frozen=True, slots=True)
class NodeUsage:
    at: datetime
    window_seconds: float
    cpu_cores: float
    memory_bytes: int


class Usage:
    def __init__(self) -> None:
        self.pods: dict[Key, PodUsage] = {}
        self.nodes: dict[str, NodeUsage] = {}
        self._listeners: list[Callable[[Sequence[PodUsage]], object]] = []

    def listen(self, listener: Callable[[Sequence[PodUsage]], object]) -> None:
        """It hears of each sample once, a kubelet's at a time, when the API already serves them."""
        self._listeners.append(listener)

    def publish(self, fresh: Sequence[PodUsage], gone: Iterable[PodUsage] = ()) -> None:
        for each in gone:
            if self.pods.get(each.key) is each:  # Else a namesake runs on another node.
                del self.pods[each.key]
        self.pods.update((each.key, each) for each in fresh)
        for listener in self._listeners if fresh else ():
            try:
                listener(fresh)
            except Exception:  # One loop's fault must not end the measuring for all.
                log.exception("a listener failed on a sample")
