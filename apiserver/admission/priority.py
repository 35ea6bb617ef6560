"""A pod's priority comes from the class that it names. It cannot be chosen as a number."""

from wherry.api.errors import forbidden
from wherry.api.kinds import PODS

from .step import Change, step

PRIORITIES = {
    "": 0,
    "system-cluster-critical": 2_000_000_000,
    "system-node-critical": 2_000_001_000,
}


@step("CREATE", "UPDATE", kinds=[PODS])
async def resolve_priority(change: Change) -> None:
    spec = change.new["spec"]
    if change.operation == "UPDATE":  # A manifest that is applied again does not have these.
        for field in ("priority", "preemptionPolicy"):
            if field in change.old["spec"]:
                spec.setdefault(field, change.old["spec"][field])
        return
    name = spec.get("priorityClassName", "")
    if name not in PRIORITIES:
        raise forbidden(PODS, change.key.name, f"no PriorityClass with name {name} was found")
    for field, value, called in (
        ("priority", PRIORITIES[name], "integer value of priority"),
        ("preemptionPolicy", "PreemptLowerPriority", "string value of PreemptionPolicy"),
    ):
        if spec.setdefault(field, value) != value:
            why = (
                f"the {called} ({spec[field]}) must not be provided in pod spec; priority "
                f"admission controller computed {value} from the given PriorityClass name"
            )
            raise forbidden(PODS, change.key.name, why)
