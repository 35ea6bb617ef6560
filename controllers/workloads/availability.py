"""A pod is available once it has been ready for its workload's `minReadySeconds`."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from wherry.api.types import Pod
from wherry.rules.pods import is_alive, is_ready

from ..replica_sets.scale_down import available_at


def is_serving(pod: Pod) -> bool:
    """One that is being deleted may still say that it is ready, but must not be counted on."""
    return is_alive(pod) and is_ready(pod)


def earliest(*moments: datetime | None) -> datetime | None:
    return min(filter(None, moments), default=None)


@dataclass(frozen=True)
class Availability:
    min_ready_seconds: int
    now: datetime

    def __call__(self, pod: Pod | None) -> bool:
        due = self._due(pod) if pod else None
        return due is not None and due <= self.now

    def changes_at(self, pods: Iterable[Pod]) -> datetime | None:
        """No event says that the time is over."""
        return earliest(*(due for pod in pods if (due := self._due(pod)) and due > self.now))

    def _due(self, pod: Pod) -> datetime | None:
        if not is_serving(pod):
            return None
        return available_at(pod, self.min_ready_seconds) if self.min_ready_seconds else self.now
