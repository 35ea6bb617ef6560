"""A workload's revisions, alike whether ReplicaSets keep them or ControllerRevisions do."""

from dataclasses import dataclass
from typing import cast

from wherry.api.kinds import CONTROLLER_REVISIONS, DEPLOYMENTS, REPLICA_SETS
from wherry.api.objects import Object, annotations_of, dig
from wherry.api.types import ControllerRevision, Deployment, ReplicaSet
from wherry.client.blocking import BlockingClient
from wherry.client.protocol import Patch, PatchStyle
from wherry.rules import revisions, rollouts

from .describe_workloads import owned
from .targets import Target


@dataclass(frozen=True)
class Revision:
    keeper: Object  # The ReplicaSet or ControllerRevision.
    template: Object
    is_current: bool
    way_back: tuple[Patch, PatchStyle]

    @property
    def cause(self) -> str:
        return annotations_of(self.keeper).get(rollouts.CHANGE_CAUSE, "")


def history_of(client: BlockingClient, target: Target) -> dict[int, Revision]:
    """By number, oldest first."""
    workload = target.thing
    if target.kind == DEPLOYMENTS:
        return {
            number: _of_replica_set(each, cast(Deployment, workload))
            for each in rollouts.by_revision(owned(client, REPLICA_SETS, workload))
            if (number := rollouts.revision_of(each))
        }
    return {
        each["revision"]: _of_controller_revision(each, workload)
        for each in revisions.in_order(owned(client, CONTROLLER_REVISIONS, workload))
        if dig(revisions.template_in(each), "spec.containers")
    }


def _of_replica_set(replica_set: ReplicaSet, deployment: Deployment) -> Revision:
    template = replica_set["spec"]["template"]
    kept = {k: v for k, v in annotations_of(deployment).items() if k in rollouts.NOT_COPIED}
    values = {
        "/spec/template": rollouts.without_hash(template),
        "/metadata/annotations": kept | rollouts.copied_annotations(replica_set),
    }
    steps = [{"op": "add", "path": path, "value": value} for path, value in values.items()]
    cause = {k: v for k, v in annotations_of(replica_set).items() if k == rollouts.CHANGE_CAUSE}
    metadata = {**template["metadata"], "annotations": {**annotations_of(template), **cause}}
    is_current = rollouts.current_of(deployment, [replica_set]) is not None
    return Revision(replica_set, {**template, "metadata": metadata}, is_current, (steps, "json"))


def _of_controller_revision(revision: ControllerRevision, workload: Object) -> Revision:
    template, is_current = revisions.template_in(revision), revisions.is_current(revision, workload)
    return Revision(revision, template, is_current, (revisions.data_for(template), "strategic"))
