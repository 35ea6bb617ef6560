"""Gets a pod's claims bound as the scheduler has matched them, before the pod itself is bound.

We make one write for each claim: its name on a free volume, or our node on the claim. The binder or
a provisioner does the rest. Both writes stand if we crash, and the next search abides by them.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

from wherry.api.errors import Conflict
from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS as CLAIMS
from wherry.api.kinds import PERSISTENT_VOLUMES as VOLUMES
from wherry.api.kinds import Kind
from wherry.api.objects import (
    Json,
    Key,
    Object,
    annotations_of,
    is_deleting,
    key_of,
    uid_of,
    version_of,
)
from wherry.api.types import PersistentVolume, PersistentVolumeClaim
from wherry.client.asynchronous import Client
from wherry.rules import volumes as rules
from wherry.rules.volumes import SELECTED_NODE

from .cluster import ClusterView
from .storage import Match

PATIENCE_SECONDS = 600  # As in Kubernetes: another provisioner may be slow.


class MatchFailed(Exception):
    """The pod needs a new search."""


class ClaimBinder:
    def __init__(self, client: Client, cluster: ClusterView) -> None:
        self._client, self._cluster = client, cluster
        self._waiters: dict[Hashable, set[asyncio.Event]] = {}

    async def request(self, match: Match) -> int:
        """Returns the revision from which on the API shows the request."""
        while True:
            claim = _the_claim(match, await self._client.find(CLAIMS, match.claim))
            with suppress(Conflict):
                if "volumeName" in claim["spec"]:
                    return 0
                if match.volume is None:
                    return await self._select_node(match, claim)
                volume = await self._client.get(VOLUMES, Key("", match.volume))
                if rules.is_held_by(volume, claim):
                    return version_of(volume)
                if not rules.candidates(claim, [volume]):
                    raise MatchFailed(f'volume "{match.volume}" is no longer available')
                return await self._write(VOLUMES, volume, rules.reservation(volume, claim))

    async def wait(
        self, pod_uid: str, requests: Sequence[tuple[Match, int]], is_wanted: Callable[[], bool]
    ) -> None:
        """Until all are bound. It looks again when `notify` names the pod or one of the claims."""
        changed = asyncio.Event()
        topics: set[Hashable] = {pod_uid, *(match.claim for match, _ in requests)}
        for topic in topics:
            self._waiters.setdefault(topic, set()).add(changed)
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                while is_wanted() and sum(self._is_done(*each) for each in requests) < len(
                    requests
                ):
                    changed.clear()
                    await changed.wait()
        except TimeoutError:
            raise MatchFailed("context deadline exceeded") from None
        finally:
            for topic in topics:
                self._waiters[topic].remove(changed)
                if not self._waiters[topic]:
                    del self._waiters[topic]

    def notify(self, topic: Hashable) -> None:
        for waiter in self._waiters.get(topic, ()):
            waiter.set()

    def _is_done(self, match: Match, since: int) -> bool:
        storage, node = self._cluster.storage, self._cluster.nodes.get(match.node)
        claim = _the_claim(match, storage.claims.get(match.claim))
        if node is None:
            raise MatchFailed(f'node "{match.node}" is gone')
        if rules.is_bound(claim):
            volume = storage.volumes.get(Key("", claim["spec"]["volumeName"]))
            if volume and not rules.is_reachable(volume, node.node):
                raise MatchFailed(f'PVC "{match.claim.name}" got a volume on another node')
            return volume is not None
        if match.volume is None:
            if version_of(claim) >= since and SELECTED_NODE not in annotations_of(claim):
                raise MatchFailed(f'provisioning failed for PVC "{match.claim.name}"')
        elif not _may_still_get(claim, storage.volumes.get(Key("", match.volume)), since):
            raise MatchFailed(f'ClaimRef got reset for pv "{match.volume}"')
        return False

    async def _select_node(self, match: Match, claim: PersistentVolumeClaim) -> int:
        if (selected := annotations_of(claim).get(SELECTED_NODE)) == match.node:
            return version_of(claim)
        if selected:
            raise MatchFailed(f'PVC "{match.claim.name}" is being provisioned on {selected}')
        change = {"metadata": {"annotations": {SELECTED_NODE: match.node}}}
        return await self._write(CLAIMS, claim, change)

    async def _write(self, kind: Kind[Object], thing: Object, change: Json) -> int:
        change.setdefault("metadata", {})["resourceVersion"] = str(version_of(thing))
        return version_of(await self._client.patch(kind, key_of(thing), change))


def _the_claim(match: Match, claim: PersistentVolumeClaim | None) -> PersistentVolumeClaim:
    if claim is None or uid_of(claim) != match.claim_uid or is_deleting(claim):
        raise MatchFailed(f'PVC "{match.claim.name}" was deleted')
    return claim


def _may_still_get(
    claim: PersistentVolumeClaim, volume: PersistentVolume | None, since: int
) -> bool:
    if "volumeName" in claim["spec"]:  # Some volume, at any rate.
        return True
    return volume is not None and (version_of(volume) < since or rules.is_held_by(volume, claim))
