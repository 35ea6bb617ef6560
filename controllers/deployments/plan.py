"""A Deployment's next step. It never touches a pod: it makes ReplicaSets and sets their sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from wherry.api.objects import Json, condition, is_deleting, name_of
from wherry.api.types import ReplicaSet
from wherry.rules.rollouts import is_recreated, revision_of

from . import progress, revisions
from .progress import Verdict
from .sizes import Rollout, Sizes, is_empty, rolled, room, scaled, size, was_scaled


@dataclass(frozen=True)
class Plan:
    status: Json
    revision: int  # For the Deployment's own annotation.
    create: Json | None = None
    change: Sequence[tuple[ReplicaSet, Json]] = ()  # With a merge patch for each.
    delete: Sequence[ReplicaSet] = ()
    wake_at: datetime | None = None


def plan(rollout: Rollout, has_pods: Callable[[ReplicaSet], bool], now: datetime) -> Plan:
    """`has_pods` tells whether any of a ReplicaSet's may still run, terminating ones too."""
    deployment = rollout.deployment
    if is_deleting(deployment):
        return Plan(progress.status(rollout, now), revision_of(deployment))
    sizes, first_size = _step(rollout, has_pods)
    create = news = None
    if first_size is not None:
        create = revisions.new_replica_set(rollout, first_size)
        message = f'Created new replica set "{name_of(create)}"'
        news = Verdict("True", "NewReplicaSetCreated", message)
    status = progress.status(rollout, now, news)
    changes = [
        (each, revisions.change_to(rollout, each, sizes.get(name_of(each), size(each))))
        for each in rollout.sets
    ]
    at_rest = deployment["spec"].get("paused") or progress.is_complete(rollout)
    numbered = create or rollout.current
    return Plan(
        status,
        revisions.current_revision(rollout) if numbered else revision_of(deployment),
        create,
        change=[(each, change) for each, change in changes if change],
        delete=revisions.beyond_history(rollout) if at_rest else (),
        wake_at=progress.deadline(deployment, condition({"status": status}, "Progressing")),
    )


def _step(rollout: Rollout, has_pods: Callable[[ReplicaSet], bool]) -> tuple[Sizes, int | None]:
    """The sizes of the ReplicaSets that exist, and that of a new one if it is time to make it."""
    current = rollout.current
    if rollout.deployment["spec"].get("paused"):
        return scaled(rollout), None
    if is_recreated(rollout.deployment):
        if any(not is_empty(each) or has_pods(each) for each in rollout.old):
            return {name_of(each): 0 for each in rollout.old}, None
        return ({name_of(current): rollout.replicas}, None) if current else ({}, rollout.replicas)
    if was_scaled(rollout):
        return scaled(rollout), None
    if current:
        return rolled(rollout, current), None
    return {}, min(room(rollout), rollout.replicas)
