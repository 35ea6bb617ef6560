"""A Deployment's ReplicaSets as its history: making one, numbering them and forgetting the old."""

import hashlib
import json

from wherry.api.objects import (
    NAME_ALPHABET,
    Json,
    annotations_of,
    controlled_by,
    editable,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
)
from wherry.api.types import Deployment, ReplicaSet
from wherry.rules.rollouts import (
    DESIRED_REPLICAS,
    HASH_LABEL,
    MAX_REPLICAS,
    REVISION,
    REVISION_HISTORY,
    copied_annotations,
    essence,
    revision_of,
)

from .sizes import Rollout, is_empty, reported, size

HASH_LENGTH, NAME_LIMIT = 10, 253
NUMBERS_REMEMBERED = 100
MOST_ALTERED = 3


def new_replica_set(rollout: Rollout, replicas: int) -> Json:
    """Its name follows from the template, so an attempt that is repeated cannot make a second."""
    deployment, spec = rollout.deployment, rollout.deployment["spec"]
    digest = template_hash(deployment, reported(deployment, "collisionCount"))
    template, selector = editable(spec["template"]), editable(spec["selector"])
    labels = {**labels_of(template), HASH_LABEL: digest}
    template["metadata"] = {**template.get("metadata", {}), "labels": labels}
    selector["matchLabels"] = {**selector.get("matchLabels", {}), HASH_LABEL: digest}
    prefix = name_of(deployment)[: NAME_LIMIT - HASH_LENGTH - 1].rstrip(".")
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {
            "name": f"{prefix}-{digest}",
            "namespace": namespace_of(deployment),
            "labels": labels,
            "annotations": _as_current(rollout) | _as_sized(rollout),
            "ownerReferences": [controlled_by(deployment)],
        },
        "spec": {
            "replicas": replicas,
            "minReadySeconds": spec.get("minReadySeconds", 0),
            "selector": selector,
            "template": template,
        },
    }


def change_to(rollout: Rollout, rs: ReplicaSet, replicas: int) -> Json:
    """The merge patch that gives it that size and its place in the history. Often empty."""
    annotations = _as_sized(rollout) if replicas or size(rs) else {}
    spec = {"replicas": replicas}
    if rs is rollout.current:
        annotations |= _as_current(rollout)
        spec["minReadySeconds"] = rollout.deployment["spec"].get("minReadySeconds", 0)
    annotated = annotations.items() <= annotations_of(rs).items()
    if annotated and all(rs["spec"].get(field, 0) == value for field, value in spec.items()):
        return {}
    return {"metadata": {"annotations": annotations}, "spec": spec}


def current_revision(rollout: Rollout) -> int:
    """Always the highest: a ReplicaSet that a rollback brings back gets a new number."""
    following = max(map(revision_of, rollout.old), default=0) + 1
    return max(revision_of(rollout.current), following) if rollout.current else following


def beyond_history(rollout: Rollout) -> list[ReplicaSet]:
    """Never the latest: while a Deployment is paused, that may be the only one to scale up."""
    kept = [each for each in rollout.sets[:-1] if not is_deleting(each)]
    excess = len(kept) - rollout.deployment["spec"].get("revisionHistoryLimit", 10)
    return [each for each in kept[: max(excess, 0)] if is_empty(each)]


def keeps_being_altered(rollout: Rollout) -> bool:
    """Whether our last few ReplicaSets were all made from this template, and yet differ from it.

    A webhook that changes ReplicaSets does that. Each looks like a collision, without end.
    """
    salt = reported(rollout.deployment, "collisionCount")
    tried = {template_hash(rollout.deployment, salt - back) for back in range(MOST_ALTERED)}
    return tried <= {name_of(each)[-HASH_LENGTH:] for each in rollout.old}


def template_hash(deployment: Deployment, collisions: int) -> str:
    text = json.dumps([essence(deployment["spec"]["template"]), collisions], sort_keys=True)
    digest = hashlib.sha256(text.encode()).digest()
    return "".join(NAME_ALPHABET[byte % len(NAME_ALPHABET)] for byte in digest[:HASH_LENGTH])


def _as_current(rollout: Rollout) -> dict[str, str]:
    revision, current = current_revision(rollout), rollout.current
    annotations = copied_annotations(rollout.deployment) | {REVISION: str(revision)}
    if current and 0 < revision_of(current) < revision:
        earlier = annotations_of(current).get(REVISION_HISTORY, "").split(",")
        numbers = [*filter(None, earlier), str(revision_of(current))]
        annotations[REVISION_HISTORY] = ",".join(numbers[-NUMBERS_REMEMBERED:])
    return annotations


def _as_sized(rollout: Rollout) -> dict[str, str]:
    most = rollout.replicas + rollout.limits.surge
    return {DESIRED_REPLICAS: str(rollout.replicas), MAX_REPLICAS: str(most)}
