"""What a StatefulSet should do next, and what its status should say.

A pod's name is its identity, and the API holds one pod of a name at a time. So as long as a pod is
never deleted by force, and is replaced only once it is gone, no identity runs twice.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from wherry.api.objects import Json, Object, dig, is_deleting, labels_of, name_of
from wherry.api.types import ControllerRevision, Pod, StatefulSet
from wherry.rules.pods import is_finished, phase
from wherry.rules.revisions import template_in

from ...pod_control import BURST, Trouble, backing_off, with_trouble
from ..availability import Availability, earliest, is_serving
from .claims import Claims, Reowning
from .identity import identity_labels, new_pod, ordinal_of, ordinals, revision_name


@dataclass(frozen=True)
class Members:
    """A StatefulSet as it stands."""

    sts: StatefulSet
    pods: Mapping[int, Pod]  # By ordinal.
    current: ControllerRevision  # What all pods had before this update began.
    update: ControllerRevision
    available: Availability

    @classmethod
    def of(
        cls,
        sts: StatefulSet,
        pods: Sequence[Pod],
        history: Sequence[ControllerRevision],
        update: ControllerRevision,
        now: datetime,
    ) -> "Members":
        numbered = {n: pod for pod in pods if (n := ordinal_of(sts, pod)) is not None}
        named = (each for each in history if name_of(each) == dig(sts, "status.currentRevision"))
        current = next((each for each in named if "spec" in template_in(each)), update)
        return cls(
            sts, numbered, current, update, Availability(sts["spec"].get("minReadySeconds", 0), now)
        )

    @property
    def is_ordered(self) -> bool:
        return self.sts["spec"].get("podManagementPolicy") != "Parallel"

    @property
    def to_update(self) -> range:
        """The ordinals from the partition up."""
        return ordinals(self.sts)[dig(self.sts, "spec.updateStrategy.rollingUpdate.partition", 0) :]


@dataclass
class Plan:
    """To be done in this order."""

    reown: Sequence[Reowning] = ()
    relabel: list[tuple[Pod, Object]] = field(default_factory=list)
    claims: list[Json] = field(default_factory=list)
    create: list[Json] = field(default_factory=list)
    delete: list[Pod] = field(default_factory=list)
    trouble: Trouble | None = None
    wake_at: datetime | None = None


def plan(members: Members, claims: Claims, waits: Mapping[str, datetime]) -> Plan:
    """First the pods that should be, upwards; then those that should not, downwards; then updates.

    An ordered set stops at the first that is not as it should be. `waits` is by pod name.
    """
    if is_deleting(members.sts):
        return Plan()
    matures_at = members.available.changes_at(members.pods.values())
    todo = Plan(reown=claims.to_reown(members.pods), wake_at=matures_at)
    for ordinal in ordinals(members.sts):
        _keep_alive(members, ordinal, claims, waits, todo)
        unavailable = not members.available(members.pods.get(ordinal))
        if (members.is_ordered and unavailable) or len(todo.create) >= BURST:
            return todo
    surplus = [
        members.pods[n]
        for n in sorted(members.pods, reverse=True)
        if n not in ordinals(members.sts)
    ]
    if members.is_ordered and surplus:
        todo.delete += _next_to_leave(members, surplus)
    else:
        todo.delete += [pod for pod in surplus if not is_deleting(pod)][:BURST]
        todo.delete += _next_to_update(members)
    return todo


def _keep_alive(
    members: Members, ordinal: int, claims: Claims, waits: Mapping[str, datetime], todo: Plan
) -> None:
    pod = members.pods.get(ordinal)
    if pod is None:
        if doomed := claims.doomed(ordinal):
            todo.trouble = Trouble("FailedCreate", f"pvc {name_of(doomed)} is being deleted")
            return
        revision = members.update if ordinal in members.to_update else members.current
        todo.claims += claims.missing(ordinal)
        todo.create.append(new_pod(members.sts, ordinal, revision))
    elif is_deleting(pod):
        return
    elif not is_finished(pod):
        if phase(pod) == "Pending":
            todo.claims += claims.missing(ordinal)
        if not (labels := identity_labels(members.sts, ordinal)).items() <= labels_of(pod).items():
            todo.relabel.append((pod, labels))
    elif due := waits.get(name_of(pod)):
        todo.trouble, todo.wake_at = backing_off(pod), earliest(todo.wake_at, due)
    else:
        todo.delete.append(pod)


def _next_to_leave(members: Members, surplus: Sequence[Pod]) -> list[Pod]:
    """The highest. But if it is not available, it waits until the lower ones are."""
    highest, *lower = surplus
    may_go = members.available(highest) or all(map(members.available, lower))
    return [highest] if may_go and not is_deleting(highest) else []


def _next_to_update(members: Members) -> list[Pod]:
    """The highest that is out of date, once all above it are available."""
    if dig(members.sts, "spec.updateStrategy.type") == "OnDelete":
        return []
    for ordinal in reversed(members.to_update):
        pod = members.pods.get(ordinal)
        if pod is None or is_deleting(pod) or is_finished(pod):
            break
        if revision_name(pod) != name_of(members.update):
            return [pod]
        if not members.available(pod):
            break
    return []


def status(members: Members, trouble: Trouble | None) -> Json:
    sts, pods = members.sts, members.pods.values()
    revisions = [revision_name(pod) for pod in pods if not is_deleting(pod)]
    current, update = name_of(members.current), name_of(members.update)
    ready = sum(map(is_serving, pods))
    if len(pods) == revisions.count(update) == ready == sts["spec"]["replicas"]:
        current = update
    return {
        "observedGeneration": sts["metadata"].get("generation", 0),
        "replicas": len(pods),
        "readyReplicas": ready,
        "availableReplicas": sum(map(members.available, pods)),
        "currentReplicas": revisions.count(current),
        "updatedReplicas": revisions.count(update),
        "currentRevision": current,
        "updateRevision": update,
        "collisionCount": dig(sts, "status.collisionCount", 0),
        "conditions": with_trouble(sts, trouble, members.available.now),
    }


def unused(members: Members, history: Sequence[ControllerRevision]) -> list[ControllerRevision]:
    used = {name_of(members.current), name_of(members.update)}
    used.update(map(revision_name, members.pods.values()))
    return [each for each in history if name_of(each) not in used]
