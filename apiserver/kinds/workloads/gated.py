"""Warnings for the fields that these kinds lose because their feature gates are off in 1.34."""

from wherry.api import kinds
from wherry.api.objects import Object, dig

from ...admission.step import Change, step
from ..ignored import Ignored, gated_in

IGNORED = [
    Ignored(
        "StatefulSet",
        "spec.updateStrategy.rollingUpdate.maxUnavailable",
        "its feature gate is off, so it is dropped, and pods are updated one at a time",
    )
]
_TEMPLATE_AT: dict[kinds.Kind[Object], str] = {
    kinds.STATEFUL_SETS: "spec.template",
    kinds.DAEMON_SETS: "spec.template",
    kinds.REPLICATION_CONTROLLERS: "spec.template",
    kinds.JOBS: "spec.template",
    kinds.CRON_JOBS: "spec.jobTemplate.spec.template",
    kinds.POD_TEMPLATES: "template",
}


@step("CREATE", "UPDATE", kinds=list(_TEMPLATE_AT))
async def warn_of_gated_fields(change: Change) -> None:
    at = _TEMPLATE_AT[change.kind]
    change.call.warnings += gated_in(dig(change.new, at, {}), f"{at}.")
    change.call.warnings += [
        f"{row.path}: Wherry does not act on this field: {row.instead}"
        for row in IGNORED
        if row.kind == change.kind.name and dig(change.new, row.path) is not None
    ]
