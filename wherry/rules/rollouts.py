"""A Deployment's history and limits, as its controller and the command line must both read them.

The history is its ReplicaSets: each holds one pod template and a revision number in an annotation.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from wherry.api.objects import Json, annotations_of, dig, editable, name_of
from wherry.api.types import Deployment, PodTemplateSpec, ReplicaSet

HASH_LABEL = "pod-template-hash"  # Keeps the pods of one Deployment's ReplicaSets apart.
REVISION = "deployment.kubernetes.io/revision"
REVISION_HISTORY = "deployment.kubernetes.io/revision-history"  # Its numbers before rollbacks.
DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas"  # The Deployment's, when last sized.
MAX_REPLICAS = "deployment.kubernetes.io/max-replicas"  # The same, plus the surge.
CHANGE_CAUSE = "kubernetes.io/change-cause"

# All other annotations pass from a Deployment to its current ReplicaSet, and back in a rollback.
NOT_COPIED = frozenset(
    {
        REVISION,
        REVISION_HISTORY,
        DESIRED_REPLICAS,
        MAX_REPLICAS,
        "deprecated.deployment.rollback.to",
        "kubectl.kubernetes.io/last-applied-configuration",
    }
)
_EMPTY_MEANS_ALL = frozenset({"labelSelector", "namespaceSelector", "selector"})


class Limits(NamedTuple):
    surge: int  # Pods beyond `replicas`.
    unavailable: int  # Available pods short of `replicas`.


def current_of(deployment: Deployment, owned: Iterable[ReplicaSet]) -> ReplicaSet | None:
    """The oldest that has the Deployment's template. Not by hash: those collide and shift."""
    wanted = essence(deployment["spec"]["template"])
    alike = (each for each in owned if essence(each["spec"]["template"]) == wanted)
    return min(alike, key=birth, default=None)


def revision_of(thing: Deployment | ReplicaSet) -> int:
    return annotated_number(thing, REVISION) or 0


def annotated_number(thing: Deployment | ReplicaSet, annotation: str) -> int | None:
    """Anyone may write an annotation, so nonsense counts as none."""
    text = annotations_of(thing).get(annotation, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None


def by_revision(owned: Iterable[ReplicaSet]) -> list[ReplicaSet]:
    """Oldest first."""
    return sorted(owned, key=lambda each: (revision_of(each), birth(each)))


def birth(replica_set: ReplicaSet) -> tuple[str, str]:
    return replica_set["metadata"].get("creationTimestamp", ""), name_of(replica_set)


def copied_annotations(thing: Deployment | ReplicaSet) -> dict[str, str]:
    return {key: value for key, value in annotations_of(thing).items() if key not in NOT_COPIED}


def without_hash(template: PodTemplateSpec) -> Json:
    """A ReplicaSet's template as its Deployment had it."""
    result = editable(template)
    dig(result, "metadata.labels", {}).pop(HASH_LABEL, None)
    return result


def essence(template: PodTemplateSpec) -> Any:
    """Equal for templates that mean the same: Go clients add and drop empty fields as they copy."""
    return _without_empties(without_hash(template))


def limits(deployment: Deployment) -> Limits:
    """Percentages round to the safe side: 25% of 10 is a surge of 3, but only 2 unavailable."""
    if is_recreated(deployment):
        return Limits(0, 0)
    replicas = deployment["spec"]["replicas"]
    given = dig(deployment, "spec.strategy.rollingUpdate", {})
    surge = amount(given.get("maxSurge", "25%"), replicas, round_up=True)
    unavailable = amount(given.get("maxUnavailable", "25%"), replicas, round_up=False)
    if surge == unavailable == 0:  # Rounding has left no room to move.
        unavailable = 1
    return Limits(surge, min(unavailable, replicas))


def amount(given: int | str, total: int, *, round_up: bool) -> int:
    """A number as it is, or a percentage of `total`."""
    if isinstance(given, int):
        return given
    return (int(given.removesuffix("%")) * total + (99 if round_up else 0)) // 100


def is_recreated(deployment: Deployment) -> bool:
    return deployment["spec"].get("strategy", {}).get("type") == "Recreate"


def _without_empties(tree: Any) -> Any:
    if isinstance(tree, list):
        return [_without_empties(each) for each in tree]
    if not isinstance(tree, dict):
        return tree
    fields = ((key, _without_empties(value)) for key, value in tree.items() if value is not None)
    return {key: value for key, value in fields if value not in ([], {}) or key in _EMPTY_MEANS_ALL}
