"""A StatefulSet's claims. It never deletes one: it names an owner, and the garbage collector does.

With `whenDeleted: Delete` the owner is the set. With `whenScaled: Delete` it is the pod, from just
before that is deleted for good.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS
from wherry.api.objects import (
    Json,
    Key,
    Object,
    annotations_of,
    controlled_by,
    dig,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from wherry.api.types import PersistentVolumeClaim, Pod, StatefulSet

from .identity import claim_name, claim_templates, ordinals, pod_name

Reowning = tuple[
    PersistentVolumeClaim, Sequence[Object]
]  # With the references that it should have.


@dataclass(frozen=True)
class Claims:
    sts: StatefulSet
    find: Callable[[Key], PersistentVolumeClaim | None]
    owned: Sequence[PersistentVolumeClaim] = ()  # By the set, though their pods may be long gone.

    def missing(self, ordinal: int) -> list[Json]:
        return [self._new(template, ordinal) for template, claim in self._of(ordinal) if not claim]

    def doomed(self, ordinal: int) -> PersistentVolumeClaim | None:
        """One that is going with an earlier pod. A new pod waits, and gets a new one."""
        gone = "Pod", pod_name(self.sts, ordinal)
        for _, claim in self._of(ordinal):
            if claim and (is_deleting(claim) or gone in map(_named, _references(claim))):
                return claim
        return None

    def to_reown(self, pods: Mapping[int, Pod]) -> list[Reowning]:
        wanted: dict[str, Reowning] = {}
        for claim in filter(self._is_from_a_template, self.owned):
            wanted[name_of(claim)] = claim, self._owners(claim, None, False)
        for ordinal, pod in pods.items():
            for _, each in self._of(ordinal):
                if each:
                    surplus = ordinal not in ordinals(self.sts)
                    wanted[name_of(each)] = each, self._owners(each, pod, surplus)
        return [
            (c, refs)
            for c, refs in wanted.values()
            if refs != _references(c) and not is_deleting(c)
        ]

    def _is_from_a_template(self, claim: Object) -> bool:
        ordinal = name_of(claim).rpartition("-")[2]
        return ordinal.isdigit() and any(each is claim for _, each in self._of(int(ordinal)))

    def _owners(self, claim: Object, pod: Pod | None, surplus: bool) -> list[Object]:
        ours = {uid_of(self.sts), uid_of(pod) if pod else None}
        others = [each for each in _references(claim) if each["uid"] not in ours]
        if any(each.get("controller") for each in others):
            return others  # Whoever controls it decides when it goes.
        if pod and surplus and self._deletes("whenScaled"):
            return [*others, controlled_by(pod)]
        return [*others, controlled_by(self.sts)] if self._deletes("whenDeleted") else others

    def _deletes(self, when: str) -> bool:
        return bool(dig(self.sts, f"spec.persistentVolumeClaimRetentionPolicy.{when}") == "Delete")

    def _of(self, ordinal: int) -> Iterator[tuple[Object, PersistentVolumeClaim | None]]:
        for template in claim_templates(self.sts):
            name = claim_name(self.sts, template, ordinal)
            yield template, self.find(Key(namespace_of(self.sts), name))

    def _new(self, template: Object, ordinal: int) -> Json:
        return {
            "apiVersion": PERSISTENT_VOLUME_CLAIMS.api_version,
            "kind": PERSISTENT_VOLUME_CLAIMS.name,
            "metadata": {
                "name": claim_name(self.sts, template, ordinal),
                "namespace": namespace_of(self.sts),
                "labels": {**labels_of(template), **dig(self.sts, "spec.selector.matchLabels", {})},
                "annotations": annotations_of(template),
                "finalizers": dig(template, "metadata.finalizers"),
                "ownerReferences": self._owners(template, None, False),
            },
            "spec": template["spec"],
        }


def _references(claim: Object) -> list[Object]:
    return list(dig(claim, "metadata.ownerReferences", ()))


def _named(reference: Object) -> tuple[str, str]:
    return reference["kind"], reference["name"]
