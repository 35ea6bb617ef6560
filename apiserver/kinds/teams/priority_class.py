"""PriorityClass: a name for a pod's priority. At most one is the default, and two are built in."""

from collections.abc import Iterator

from wherry.api.errors import forbidden
from wherry.api.kinds import PRIORITY_CLASSES
from wherry.api.objects import Json, name_of
from wherry.api.types import PriorityClass

from ...admission.step import Change, step
from ...field_errors import FieldError, not_allowed
from ...resource import AGE, NAME, Claim, Column, Resource
from ...settings import Settings
from ..checks import immutable, one_of
from ..reading import number_column, text_column

HIGHEST_FOR_USERS = 1_000_000_000
SYSTEM_CLASSES = {
    "system-cluster-critical": (
        2_000_000_000,
        "Used for system critical pods that must run in the cluster, "
        "but can be moved to another node if necessary.",
    ),
    "system-node-critical": (
        2_000_001_000,
        "Used for system critical pods that must not be moved from their current node.",
    ),
}
_is_policy = one_of("PreemptLowerPriority", "Never")


def default(priority_class: Json) -> None:
    priority_class.setdefault("value", 0)
    priority_class.setdefault("preemptionPolicy", "PreemptLowerPriority")


def validate(new: PriorityClass, old: PriorityClass | None) -> Iterator[FieldError]:
    if old is not None and new["value"] != old["value"]:
        yield not_allowed("value", "may not be changed in an update.")
    elif new["metadata"].get("name", "").startswith("system-"):
        if problem := _unlike_system_class(new):
            why = "priority class names with 'system-' prefix are reserved for system use only"
            yield not_allowed("metadata.name", f"{why}. error: {problem}")
    elif new["value"] > HIGHEST_FOR_USERS:
        why = f"maximum allowed value of a user defined priority is {HIGHEST_FOR_USERS}"
        yield not_allowed("value", why)
    if old is None:
        yield from _is_policy(new["preemptionPolicy"], "preemptionPolicy")
    else:
        yield from immutable(new["preemptionPolicy"], old["preemptionPolicy"], "preemptionPolicy")


def _unlike_system_class(priority_class: PriorityClass) -> str:
    name = name_of(priority_class)
    if name not in SYSTEM_CLASSES:
        return f"{name} is not a known system priority class"
    if priority_class["value"] != (value := SYSTEM_CLASSES[name][0]):
        return f"value of {name} PriorityClass must be {value}"
    if priority_class.get("globalDefault"):
        return f"globalDefault of {name} PriorityClass must be false"
    return ""


def claims(priority_class: PriorityClass) -> Iterator[Claim]:
    """Of two defaults made at once, one is thus decided again, and then sees the other."""
    if priority_class.get("globalDefault"):
        yield Claim("defaults", "priority-class")


@step("CREATE", "UPDATE", kinds=[PRIORITY_CLASSES])
async def allow_one_default(change: Change) -> None:
    if not change.new.get("globalDefault"):
        return
    for other in change.call.server.store.peek_all(PRIORITY_CLASSES):
        if other.get("globalDefault") and name_of(other) != change.key.name:
            why = f"PriorityClass {name_of(other)} is already marked as default"
            raise forbidden(change.kind, change.key.name, f"{why}. Only one default can exist")


@step("DELETE", kinds=[PRIORITY_CLASSES])
async def keep_system_classes(change: Change) -> None:
    if change.key.name in SYSTEM_CLASSES:
        why = "this is a system priority class and cannot be deleted"
        raise forbidden(change.kind, change.key.name, why)


def built_in(settings: Settings) -> Iterator[Json]:
    for name, (value, description) in SYSTEM_CLASSES.items():
        yield {"metadata": {"name": name}, "value": value, "description": description}


PRIORITY_CLASS = Resource[PriorityClass](
    PRIORITY_CLASSES,
    short_names=["pc"],
    default=default,
    validate=validate,
    generation=lambda priority_class: priority_class["value"],
    claims=claims,
    columns=[
        NAME,
        number_column("Value", "value"),
        Column("Global-Default", lambda each, _: each.get("globalDefault", False), "boolean"),
        AGE,
        text_column("PreemptionPolicy", "preemptionPolicy"),
    ],
    built_in=built_in,
)
