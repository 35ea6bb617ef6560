"""Kubernetes drops the fields of features that are off without a word. Wherry says that it does."""

from wherry.api.kinds import DEPLOYMENTS, PODS, REPLICA_SETS

from ..kinds.ignored import gated_in
from .step import Change, step


@step("CREATE", "UPDATE", kinds=[PODS, REPLICA_SETS, DEPLOYMENTS])
async def warn_of_gated_fields(change: Change) -> None:
    if change.kind == PODS:
        change.call.warnings += gated_in(change.new)
    else:
        change.call.warnings += gated_in(change.new["spec"]["template"], "spec.template.")
