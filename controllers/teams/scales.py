"""How many pods their owners want. Any owner with a `scale` subresource can say."""

from collections.abc import Iterable
from typing import Any

from wherry.api.errors import NotFound
from wherry.api.kinds import DEPLOYMENTS, REPLICA_SETS, REPLICATION_CONTROLLERS, STATEFUL_SETS
from wherry.api.names import path_segment
from wherry.api.objects import Key, Object, controller_of, dig, name_of, namespace_of, uid_of
from wherry.api.types import Pod
from wherry.client import protocol
from wherry.client.informer import Informer

from ..context import Context
from ..deletion.discovery import GroupKind, group_kind
from .served import ServedKinds

_DEPLOYMENT = DEPLOYMENTS.group, DEPLOYMENTS.name


class UnknownScale(Exception):
    """Says why, in words for the budget's condition."""


class Scales:
    def __init__(self, context: Context) -> None:
        self._client, self._served = context.client, ServedKinds(context.client)
        self.informers: dict[GroupKind, Informer[Object]] = {}  # All others are asked each time.
        for kind in (DEPLOYMENTS, REPLICA_SETS, REPLICATION_CONTROLLERS, STATEFUL_SETS):
            informer: Informer[Any] | None = context.informers.existing(kind)
            if informer is not None:
                self.informers[kind.group, kind.name] = informer

    async def total(self, pods: Iterable[Pod]) -> int:
        """Each owner counts once, and a Deployment stands for all of its ReplicaSets."""
        examples = {tie["uid"]: (tie, pod) for pod in pods if (tie := controller_of(pod))}
        wanted = {}
        for reference, pod in examples.values():
            owner = await self._read(reference, pod)
            if (above := controller_of(owner)) and group_kind(above) == _DEPLOYMENT:
                owner = await self._read(above, pod)
            wanted[uid_of(owner)] = dig(owner, "spec.replicas", 0)
        return sum(wanted.values())

    async def _read(self, reference: Object, pod: Pod) -> Object:
        name, key = group_kind(reference), Key(namespace_of(pod), reference["name"])
        if name in self.informers:
            owner = self.informers[name].get(key)
        else:
            owner = await self._ask(name, key)
        if owner is None or uid_of(owner) != reference["uid"]:
            raise UnknownScale(f'found no controllers for pod "{name_of(pod)}"')
        return owner

    async def _ask(self, name: GroupKind, key: Key) -> Object | None:
        kind = await self._served.find(lambda each: (each.group, each.name) == name)
        if kind is None or path_segment(key.name):
            return None
        try:
            scale: Object = await self._client.send(protocol.get(kind, key, "scale"))
        except NotFound as error:
            if error.details.get("name"):  # It is the owner that is missing, not the subresource.
                return None
            raise UnknownScale(
                f"{kind.resource} does not implement the scale subresource"
            ) from None
        return scale
