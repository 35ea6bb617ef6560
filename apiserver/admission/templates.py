"""The kinds that hold a pod template, and where, for the steps that treat it like a pod."""

from collections.abc import Mapping

from wherry.api import kinds
from wherry.api.kinds import Kind
from wherry.api.objects import Object

TEMPLATE_PATHS: Mapping[Kind[Object], str] = {
    kinds.CRON_JOBS: "spec.jobTemplate.spec.template",
    kinds.DAEMON_SETS: "spec.template",
    kinds.DEPLOYMENTS: "spec.template",
    kinds.JOBS: "spec.template",
    kinds.REPLICA_SETS: "spec.template",
    kinds.REPLICATION_CONTROLLERS: "spec.template",
    kinds.STATEFUL_SETS: "spec.template",
    kinds.POD_TEMPLATES: "template",
}
