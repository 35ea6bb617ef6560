"""The next step for one Node, given its container's fate.

Each step is a single patch that holds only for the version of the Node that was read before the
container was inspected. A kubelet writes a new boot id before it starts any pod, so if it came
back in between, the patch fails: no fence ever stands over a running pod.
"""

import re
from dataclasses import dataclass
from datetime import datetime

from wherry.api.objects import Json, annotations_of, condition, conditions_of, with_condition
from wherry.api.times import format_time
from wherry.api.types import Node, Taint
from wherry.rules.fencing import FENCE, FENCED_BOOT_ANNOTATION, boot_id, is_fenced, is_known_dead
from wherry.rules.nodes import readiness, taints_patch
from wherry.rules.taints import OUT_OF_SERVICE, has_taint, taints_of

from .fate import Dead, Fate, Running, Stopped

# The engine that has the Node's container. Without it, one that was removed while we were down
# could not be told from one that runs on another machine.
ENGINE_ANNOTATION = "wherry.dev/engine"
STOPPED_ANNOTATION = "wherry.dev/stopped-run"  # So that a stop is still a stop after our restart.

_PROVIDER_ID = re.compile(r"wherry://([^/]+)/([a-zA-Z0-9][a-zA-Z0-9_.-]*)")


@dataclass(frozen=True)
class Step:
    patch: Json
    subresource: str = ""
    fences: bool = False
    lifts: bool = False  # Only to be taken once the Node's pods are gone.


def plan(node: Node, fate: Fate, engine_id: str, now: datetime) -> Step | None:
    """For a Node that `is_on` this engine."""
    notes = annotations_of(node)
    by_hand = has_taint(node, OUT_OF_SERVICE) and not is_fenced(node)
    if isinstance(fate, Dead) and not is_known_dead(node) and not by_hand:
        fence: Taint = {**FENCE, "timeAdded": format_time(now)}
        patch = taints_patch(node, [*_other_taints(node), fence])
        return Step(_noting(patch, {FENCED_BOOT_ANNOTATION: boot_id(node)}), fences=True)
    if isinstance(fate, Dead) and is_known_dead(node) and readiness(node) != "False":
        ready = {**condition(node, "Ready"), "type": "Ready", "status": "False"}
        ready |= {"reason": "NodeShutdown", "message": f"The node's container {fate.cause}."}
        status = {"conditions": with_condition(conditions_of(node), ready, now)}
        return Step({**_unchanged(node), "status": status}, subresource="status")
    if isinstance(fate, Running | Stopped) and is_fenced(node) and not is_known_dead(node):
        patch = taints_patch(node, _other_taints(node))
        return Step(_noting(patch, {FENCED_BOOT_ANNOTATION: None}), lifts=True)
    wanted = {ENGINE_ANNOTATION: engine_id or None}
    if isinstance(fate, Running | Stopped):
        wanted[STOPPED_ANNOTATION] = fate.run if isinstance(fate, Stopped) else None
    if not has_taint(node, OUT_OF_SERVICE):  # Someone took our taint off, and left the note.
        wanted[FENCED_BOOT_ANNOTATION] = None
    changes = {key: value for key, value in wanted.items() if notes.get(key) != value}
    return Step(_noting(_unchanged(node), changes)) if changes else None


def container_of(node: Node, cluster: str) -> str | None:
    named = _PROVIDER_ID.fullmatch(node.get("spec", {}).get("providerID", ""))
    return named[2] if named and named[1] == cluster else None


def is_on(node: Node, engine_id: str, *, exists: bool, running: bool) -> bool:
    """Whether the Node's container is, or was, one of this engine's."""
    noted = annotations_of(node).get(ENGINE_ANNOTATION)
    return running or noted == engine_id or (exists and noted is None)


def _other_taints(node: Node) -> list[Taint]:
    return [taint for taint in taints_of(node) if taint["key"] != OUT_OF_SERVICE]


def _unchanged(node: Node) -> Json:
    return {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}}


def _noting(patch: Json, annotations: dict[str, str | None]) -> Json:
    return {**patch, "metadata": {**patch["metadata"], "annotations": annotations}}
