"""From a container's history to the requests that suit it, and a VerticalPodAutoscaler's policy.

A container that lacks CPU only waits, so CPU covers 90% of the samples. One that lacks memory is
killed, so memory covers the peak. Both get a margin. CPU is in millicores, and memory in bytes.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from wherry.api.objects import Object, dig
from wherry.api.quantity import parse_quantity, whole
from wherry.api.times import human_duration

from .resources import amounts, format_amount
from .usage_history import DAYS_KEPT, History

RESOURCES = ("cpu", "memory")
MEBIBYTE = 2**20
MARGIN = 1.15
LEAST = {"cpu": 10, "memory": 16 * MEBIBYTE}
SAMPLE_INTERVAL = timedelta(seconds=5)

Amounts = Mapping[str, int]


@dataclass(frozen=True)
class Sizes:
    lower: Amounts
    target: Amounts
    upper: Amounts


def recommend(history: History, policy: Object | None = None) -> Sizes:
    """The bounds close in as data comes: the upper one is 25 times the estimate after an hour,
    and twice after a day. Their formulas are those of Kubernetes' add-on."""
    peak = max(history.totals.memory_peak, _after_kill(history.totals.oom_bytes, policy or {}))
    days = max(evidence(history), timedelta(minutes=1)) / timedelta(days=1)

    def sizes(cpu_share: float, memory: float, factor: float) -> Amounts:
        cpu, memory = (MARGIN * factor * n for n in (history.cpu_percentile(cpu_share), memory))
        found = {"cpu": math.ceil(cpu), "memory": math.ceil(memory / MEBIBYTE) * MEBIBYTE}
        known = RESOURCES if history.samples else ["memory"]  # Killed before it was measured.
        return {name: max(found[name], LEAST[name]) for name in known}

    return Sizes(
        lower=sizes(0.5, history.memory_percentile(0.5), (1 + 0.001 / days) ** -2),
        target=sizes(0.9, peak, 1),
        upper=sizes(0.95, peak, 1 + 1 / days),
    )


def evidence(history: History) -> timedelta:
    """How long it was watched. Many pods do not make that longer, nor do times with no pod."""
    span = min(history.last - history.first, timedelta(days=DAYS_KEPT))
    return SAMPLE_INTERVAL * min(history.samples, span / SAMPLE_INTERVAL)


def basis(history: History) -> str:
    return f"{history.samples} samples in {human_duration(history.last - history.first)}"


def policy_for(autoscaler: Object, container: str) -> Object:
    policies = dig(autoscaler, "spec.resourcePolicy.containerPolicies", ())
    by_name: dict[str, Object] = {each["containerName"]: each for each in policies}
    return by_name.get(container) or by_name.get("*") or {}


def allowed(wanted: Amounts, policy: Object) -> dict[str, int]:
    """Within the policy's bounds, and only what it controls."""
    least, most = amounts(policy.get("minAllowed", {})), amounts(policy.get("maxAllowed", {}))
    return {
        name: min(max(amount, least[name]), most[name]) if most[name] else max(amount, least[name])
        for name, amount in controlled(wanted, policy).items()
    }


def controlled(wanted: Amounts, policy: Object) -> dict[str, int]:
    names = () if policy.get("mode") == "Off" else policy.get("controlledResources", RESOURCES)
    return {name: amount for name, amount in wanted.items() if name in names}


def quantities(sizes: Amounts) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in sizes.items()}


def _after_kill(had: int, policy: Object) -> float:
    """What it wanted is unknown, and more than it had: a fifth more, and at least 100Mi."""
    ratio = float(parse_quantity(policy.get("oomBumpUpRatio", "1.2")))
    return had and max(had * ratio, had + whole(policy.get("oomMinBumpUp", "100Mi")))
