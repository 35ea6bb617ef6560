"""A pod's priority comes from the class that it names, or the default one. It is never chosen as
a number, so whoever may not use a class cannot have its priority."""

from wherry.api.errors import forbidden
from wherry.api.kinds import PODS, PRIORITY_CLASSES
from wherry.api.objects import Json, Key, Object, name_of

from .step import Change, step

NO_CLASS = {"value": 0, "preemptionPolicy": "PreemptLowerPriority"}


@step("CREATE", "UPDATE", kinds=[PODS])
async def resolve_priority(change: Change) -> None:
    spec, store = change.new["spec"], change.call.server.store
    if change.operation == "UPDATE":  # A manifest that is applied again does not have these.
        for field in ("priority", "preemptionPolicy"):
            if field in change.old["spec"]:
                spec.setdefault(field, change.old["spec"][field])
        return
    if name := spec.get("priorityClassName"):
        chosen = await store.lookup(PRIORITY_CLASSES, Key("", name))
        if chosen is None:
            raise forbidden(PODS, change.key.name, f"no PriorityClass with name {name} was found")
    else:
        classes = store.peek_all(PRIORITY_CLASSES)
        if chosen := next((each for each in classes if each.get("globalDefault")), None):
            spec["priorityClassName"] = name_of(chosen)
    _give_priority(change.key.name, spec, chosen or NO_CLASS)


def _give_priority(pod: str, spec: Json, chosen: Object) -> None:
    for field, value, called in (
        ("priority", chosen["value"], "integer value of priority"),
        ("preemptionPolicy", chosen["preemptionPolicy"], "string value of PreemptionPolicy"),
    ):
        if spec.setdefault(field, value) != value:
            why = (
                f"the {called} ({spec[field]}) must not be provided in pod spec; priority "
                f"admission controller computed {value} from the given PriorityClass name"
            )
            raise forbidden(PODS, pod, why)
