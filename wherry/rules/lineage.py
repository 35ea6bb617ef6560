"""Which workload a pod belongs to: the thing that a person would resize."""

from collections.abc import Callable
from typing import NamedTuple

from wherry.api import kinds
from wherry.api.kinds import Kind
from wherry.api.objects import Key, Object, controlled_by, controller_of, namespace_of

Name = tuple[str, str, str]  # Group, kind and name.

WORKLOAD_KINDS: tuple[Kind[Object], ...] = (
    *(kinds.DEPLOYMENTS, kinds.STATEFUL_SETS, kinds.DAEMON_SETS, kinds.REPLICA_SETS),
    *(kinds.REPLICATION_CONTROLLERS, kinds.CRON_JOBS, kinds.JOBS),
)
_BY_NAME = {(kind.group, kind.name): kind for kind in WORKLOAD_KINDS}


class Lineage(NamedTuple):
    """Owner references."""

    workload: Object  # A pod with no controller is its own.
    owner: Object | None  # The workload's controller, such as an operator's custom resource.

    @property
    def names(self) -> list[Name]:
        """An autoscaler may name either."""
        return [name_in(each) for each in self if each]


def lineage_of(pod: Object, find: Callable[[Kind[Object], Key], Object | None]) -> Lineage | None:
    """None if `find` lacks one of its built-in owners."""
    reference: Object | None = controller_of(pod)
    if reference is None:
        return Lineage(controlled_by({**pod, "apiVersion": "v1", "kind": "Pod"}), None)
    for may_climb in True, False:
        if (kind := _BY_NAME.get(name_in(reference)[:2])) is None:
            return Lineage(reference, None)
        found = find(kind, Key(namespace_of(pod), reference["name"]))
        if found is None or found["metadata"]["uid"] != reference["uid"]:
            return None
        above = controller_of(found)
        if not (above and may_climb and is_a_step(found)):
            break
        reference = above
    return Lineage(reference, above)


def is_a_step(thing: Object) -> bool:
    """Whether it is one of a series that its controller makes, and so no workload of its own."""
    above = controller_of(thing)
    return above is not None and (thing["kind"] == "ReplicaSet" or above["kind"] == "CronJob")


def name_in(reference: Object) -> Name:
    """A reference with no `apiVersion` means the built-in kind."""
    kind = reference["kind"]
    usual = next((group for group, name in _BY_NAME if name == kind), "")
    version = reference.get("apiVersion")
    return version.rpartition("/")[0] if version else usual, kind, reference["name"]
