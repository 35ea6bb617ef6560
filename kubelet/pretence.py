"""What simulated pods use: nothing measurable, unless their annotations pretend otherwise."""

from dataclasses import dataclass, replace
from functools import lru_cache

from wherry.api.objects import annotations_of
from wherry.api.quantity import parse_quantity
from wherry.api.types import Pod

from .runtime import Reading

USAGE = "wherry.dev/simulated-usage"  # For each container; with `.NAME` after it, for one.
METRICS = "wherry.dev/simulated-metrics"  # What the pod would answer to a scrape.
PERIODS_A_SECOND = 10
MOST = {"cpu": 10**6, "memory": 2**60, "throttled": 1}


@dataclass(frozen=True)
class Pretended:
    cpu: float = 0
    memory: float = 0
    throttled: float = 0  # The share of periods.


def pretends(pod: Pod) -> bool:
    return any(key.startswith(USAGE) for key in annotations_of(pod))


def pretended(pod: Pod, container: str) -> Pretended | None:
    """Raises ValueError."""
    annotations = annotations_of(pod)
    text = annotations.get(f"{USAGE}.{container}", annotations.get(USAGE))
    return None if text is None else _parse(text)


def advanced(last: Reading, use: Pretended, seconds: float) -> Reading:
    """What a cgroup would show after that long."""
    periods, memory = round(seconds * PERIODS_A_SECOND) if use.throttled else 0, int(use.memory)
    return replace(
        last,
        cpu_seconds=last.cpu_seconds + use.cpu * seconds,
        working_set_bytes=memory,
        held_bytes=memory,
        rss_bytes=memory,
        periods=last.periods + periods,
        throttled_periods=last.throttled_periods + round(periods * use.throttled),
    )


@lru_cache(maxsize=256)
def _parse(text: str) -> Pretended:
    try:
        pairs = (each.split("=") for each in text.split(","))
        values = {name.strip(): float(parse_quantity(value.strip())) for name, value in pairs}
        if all(0 <= value <= MOST.get(name, -1) for name, value in values.items()):
            return Pretended(**values)
    except ValueError:
        pass
    raise ValueError(f"{USAGE} must be like cpu=250m,memory=64Mi,throttled=0.3, not {text[:80]!r}")
