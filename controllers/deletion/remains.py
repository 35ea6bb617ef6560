"""What is left in a namespace that is being deleted, and the conditions that say so."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from wherry.api.kinds import Kind
from wherry.api.objects import Json, Object, conditions_of, with_condition
from wherry.api.types import Namespace

from .garbage import finalizers_of


@dataclass(frozen=True)
class Remains:
    objects: dict[Kind[Object], Sequence[Object]] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)  # Of our lists and deletes.
    undiscovered: Mapping[str, str] = field(default_factory=dict)  # By API version: the cause.

    def __bool__(self) -> bool:
        return bool(any(self.objects.values()) or self.refusals or self.undiscovered)


def status(namespace: Namespace, remains: Remains, now: datetime) -> Json:
    conditions = list(conditions_of(namespace))
    for type_, (reason, message), (fault, opening, causes) in _findings(remains):
        verdict = {"type": type_, "status": "False", "reason": reason, "message": message}
        if causes:
            listed = opening + ", ".join(sorted(causes))
            verdict |= {"status": "True", "reason": fault, "message": listed}
        conditions = [*with_condition(conditions, verdict, now)]
    return {"phase": "Terminating", "conditions": conditions}


def _findings(remains: Remains) -> list[tuple[str, tuple[str, str], tuple[str, str, list[str]]]]:
    """For each condition: its type, what it says if all is well, and what it says if not."""
    undiscovered = [f"{version}: {why}" for version, why in remains.undiscovered.items()]
    kinds = [
        f"{kind.plural}.{kind.group} has {len(things)} resource instances"
        for kind, things in remains.objects.items()
        if things
    ]
    held = Counter(
        name
        for things in remains.objects.values()
        for each in things
        for name in finalizers_of(each)
    )
    finalizers = [f"{name} in {number} resource instances" for name, number in held.items()]
    return [
        (
            "NamespaceDeletionDiscoveryFailure",
            ("ResourcesDiscovered", "All resources successfully discovered"),
            ("DiscoveryFailed", "Discovery failed for some groups: ", undiscovered),
        ),
        (
            "NamespaceDeletionGroupVersionParsingFailure",
            ("ParsedGroupVersions", "All legacy kube types successfully parsed"),
            ("GroupVersionParsingFailed", "", []),
        ),
        (
            "NamespaceDeletionContentFailure",
            ("ContentDeleted", "All content successfully deleted, may be waiting on finalization"),
            ("ContentDeletionFailed", "Failed to delete all resource types: ", remains.refusals),
        ),
        (
            "NamespaceContentRemaining",
            ("ContentRemoved", "All content successfully removed"),
            ("SomeResourcesRemain", "Some resources are remaining: ", kinds),
        ),
        (
            "NamespaceFinalizersRemaining",
            ("ContentHasNoFinalizers", "All content-preserving finalizers finished"),
            (
                "SomeFinalizersRemain",
                "Some content in the namespace has finalizers remaining: ",
                finalizers,
            ),
        ),
    ]
