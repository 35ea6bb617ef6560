"""The arithmetic of a rollout: how many pods each ReplicaSet should have next."""

from collections.abc import Sequence
from dataclasses import dataclass

from wherry.api.objects import name_of
from wherry.api.types import Deployment, ReplicaSet
from wherry.rules.rollouts import (
    DESIRED_REPLICAS,
    MAX_REPLICAS,
    Limits,
    annotated_number,
    by_revision,
    current_of,
    limits,
)

Sizes = dict[str, int]  # By the ReplicaSet's name. One that is left out stays as it is.


@dataclass(frozen=True)
class Rollout:
    deployment: Deployment
    current: ReplicaSet | None  # The one with the Deployment's template.
    old: Sequence[ReplicaSet]  # The others, oldest first.

    @classmethod
    def of(cls, deployment: Deployment, owned: Sequence[ReplicaSet]) -> "Rollout":
        current = current_of(deployment, owned)
        return cls(deployment, current, by_revision(each for each in owned if each is not current))

    @property
    def sets(self) -> list[ReplicaSet]:
        return [*self.old, self.current] if self.current else list(self.old)

    @property
    def replicas(self) -> int:
        return self.deployment["spec"]["replicas"]

    @property
    def limits(self) -> Limits:
        return limits(self.deployment)

    @property
    def ceiling(self) -> int:
        """The most pods that may exist, not counting those that are terminating."""
        return self.replicas + self.limits.surge if self.replicas else 0


def rolled(rollout: Rollout, current: ReplicaSet) -> Sizes:
    """One step: the new grows into the surge, and the old shrink as far as availability allows.

    With 10 replicas, a surge of 3 and 2 unavailable: from 10 old, go to 8 old and 3 new, then
    5 new. From there each new pod that becomes available lets an old one go.
    """
    if not all(map(is_observed, rollout.sets)):
        return {}  # The counts are from before our last step.
    sizes = {name_of(each): size(each) for each in rollout.old}
    floor = rollout.replicas - rollout.limits.unavailable
    # Even old pods that are unavailable go only while enough are left that might recover.
    budget = max(sum(sizes.values()) + available(current) - floor, 0)
    for each in rollout.old:
        cut = min(size(each) - available(each), budget)
        sizes[name_of(each)] -= cut
        budget -= cut
    spare = max(sum(map(available, rollout.sets)) - floor, 0)
    for name in sizes:
        cut = min(sizes[name], spare)
        sizes[name] -= cut
        spare -= cut
    return sizes | {name_of(current): min(size(current) + room(rollout), rollout.replicas)}


def room(rollout: Rollout) -> int:
    taken = sum(max(size(each), reported(each, "replicas")) for each in rollout.sets)
    return max(rollout.ceiling - taken, 0)


def was_scaled(rollout: Rollout) -> bool:
    """Whether `spec.replicas` has changed since the ReplicaSets were last sized."""
    remembered = (annotated_number(each, DESIRED_REPLICAS) for each in rollout.sets if size(each))
    return any(number not in (None, rollout.replicas) for number in remembered)


def scaled(rollout: Rollout) -> Sizes:
    """Follow `spec.replicas` without moving the rollout on."""
    active = [each for each in rollout.sets if size(each)]
    if len(active) <= 1:
        return {name_of(each): rollout.replicas for each in active or rollout.sets[-1:]}
    current = rollout.current
    if current and size(current) == available(current) == rollout.replicas:
        return {name_of(each): 0 for each in rollout.old}
    return _in_proportion(active, rollout.ceiling)


def _in_proportion(active: Sequence[ReplicaSet], ceiling: int) -> Sizes:
    """So that a bad version gains no share: 4 and 2 under a ceiling of 6 become 6 and 3 under 9."""
    total = sum(map(size, active))
    left = ceiling - total
    # The largest first. Among equals the newer gains and the older loses.
    ordered = sorted(reversed(active) if left > 0 else active, key=size, reverse=True)
    sizes = {}
    for each in ordered:
        before = annotated_number(each, MAX_REPLICAS) or total
        share = (2 * size(each) * ceiling + before) // (2 * before) - size(each)  # Rounded.
        change = min(
            max(share, min(left, 0)), max(left, 0)
        )  # Between nothing and all that is left.
        sizes[name_of(each)] = size(each) + change
        left -= change
    for name in sizes:
        change = max(left, -sizes[name])
        sizes[name] += change
        left -= change
    return sizes


def size(rs: ReplicaSet) -> int:
    return rs["spec"]["replicas"]


def reported(thing: Deployment | ReplicaSet, field: str) -> int:
    number = thing.get("status", {}).get(field)
    return number if isinstance(number, int) else 0


def available(rs: ReplicaSet) -> int:
    """Not counting pods that it has been told to give up."""
    return min(reported(rs, "availableReplicas"), size(rs))


def is_observed(thing: Deployment | ReplicaSet) -> bool:
    return reported(thing, "observedGeneration") >= thing["metadata"].get("generation", 0)


def is_empty(rs: ReplicaSet) -> bool:
    return size(rs) == reported(rs, "replicas") == 0 and is_observed(rs)
