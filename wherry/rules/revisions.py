"""The history of a StatefulSet or DaemonSet, as its controller and the command line both read it.

Each ControllerRevision holds one pod template, as the strategic merge patch that puts it back:
`rollout undo` sends its `data` as it is.
"""

import json
from collections.abc import Iterable
from typing import cast

from wherry.api.objects import Json, Object, dig, name_of
from wherry.api.types import ControllerRevision, PodTemplateSpec

from .rollouts import essence

REVISION_LABEL = "controller-revision-hash"  # On a pod: the revision that it was made from.
TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


def data_for(template: PodTemplateSpec) -> Json:
    """With sorted keys: kubectl compares the bytes to see if a rollback would do nothing."""
    patch = {"spec": {"template": {"$patch": "replace", **template}}}
    return cast(Json, json.loads(json.dumps(patch, sort_keys=True)))


def template_in(revision: ControllerRevision) -> PodTemplateSpec:
    """Anyone may write a revision, so one that holds no template gives an empty one."""
    template = dig(revision, "data.spec.template")
    if not isinstance(template, dict) or not isinstance(dig(template, "metadata.labels", {}), dict):
        return {}
    return cast(PodTemplateSpec, {k: v for k, v in template.items() if k != "$patch"})


def is_current(revision: ControllerRevision, workload: Object) -> bool:
    """By the templates themselves: hashes collide, and shift."""
    kept, wanted = template_in(revision), workload["spec"]["template"]
    return bool(kept == wanted or essence(kept) == essence(wanted))


def in_order(revisions: Iterable[ControllerRevision]) -> list[ControllerRevision]:
    """Oldest first."""
    return sorted(revisions, key=lambda each: (each.get("revision", 0), name_of(each)))
