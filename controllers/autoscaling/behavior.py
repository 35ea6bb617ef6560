"""An autoscaler's `behavior`: windows that outwait a passing wish, and policies that pace a change.

Both need the recent past, which is kept in memory alone. What a restart has lost is assumed to be
whatever would hold the replicas where they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from fractions import Fraction
from math import ceil, floor

from wherry.api.objects import Object, dig
from wherry.api.quantity import parse_quantity

LONGEST_WINDOW = timedelta(hours=1)
LONGEST_PAUSE = timedelta(minutes=1)  # Between two looks, beyond which the past has a hole.

_DOUBLE = {"type": "Percent", "value": 100, "periodSeconds": 15}
_FOUR_PODS = {"type": "Pods", "value": 4, "periodSeconds": 15}
_DEFAULTS = {
    "scaleUp": {"stabilizationWindowSeconds": 0, "policies": [_FOUR_PODS, _DOUBLE]},
    "scaleDown": {"stabilizationWindowSeconds": 300, "policies": [_DOUBLE]},
}


@dataclass(frozen=True)
class Past:
    wishes: Mapping[int, datetime] = field(default_factory=dict)  # When each count was last wanted.
    changes: tuple[tuple[datetime, int], ...] = ()  # Replicas added, or taken if negative.
    unknown_change: datetime | None = None  # When an earlier leader last scaled.

    def resumed(self, replicas: int, now: datetime) -> "Past":
        is_whole = any(now - at <= LONGEST_PAUSE for at in self.wishes.values())
        return self if is_whole else self.wishing(replicas, now)

    def wishing(self, replicas: int, now: datetime) -> "Past":
        kept = {count: at for count, at in self.wishes.items() if now - at < LONGEST_WINDOW}
        return replace(self, wishes=kept | {replicas: now})

    def changed(self, by: int, now: datetime) -> "Past":
        kept = [each for each in self.changes if now - each[0] < LONGEST_WINDOW]
        return replace(self, changes=(*kept, (now, by)))


def rules_for(spec: Object, going_up: bool) -> Object:
    direction = "scaleUp" if going_up else "scaleDown"
    return {**_DEFAULTS[direction], **dig(spec, f"behavior.{direction}", {})}


def tolerance(spec: Object) -> tuple[Fraction, Fraction]:
    down, up = (parse_quantity(rules_for(spec, up).get("tolerance", "0.1")) for up in (False, True))
    return 1 - down, 1 + up


def stabilized(rules: Object, current: int, wanted: int, past: Past, now: datetime) -> int:
    """Only as far as every wish within the window would go."""
    start = now - timedelta(seconds=rules["stabilizationWindowSeconds"])
    wishes = [wanted, *(count for count, at in past.wishes.items() if at > start)]
    return max(current, min(wishes)) if wanted > current else min(current, max(wishes))


def paced(rules: Object, current: int, wanted: int, past: Past, now: datetime) -> int:
    """Only as far as the policies allow. With "4 pods in 60 s", and 3 added 40 s ago, 1 more."""
    if rules.get("selectPolicy") == "Disabled":
        return current
    sign = 1 if wanted > current else -1
    steps = []
    for policy in rules["policies"]:
        start = now - timedelta(seconds=policy["periodSeconds"])
        then = current - sum(by for at, by in past.changes if at > start)
        step = policy["value"] * (1 if policy["type"] == "Pods" else Fraction(then, 100))
        edge = ceil(then + step) if sign > 0 else floor(then - step)
        is_spent = past.unknown_change is not None and past.unknown_change > start
        steps.append(0 if is_spent else max(sign * (edge - current), 0))
    most: int = (min if rules.get("selectPolicy") == "Min" else max)(steps)
    return current + sign * min(most, abs(wanted - current))
