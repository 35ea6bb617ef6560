"""The scheduler's picture of claims, volumes and classes, and what it has promised of them.

A promise lasts while its pod is being bound, so that the next pod sees the volume taken before the
watch shows it so. Should the picture lag all the same, the API refuses the second write.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from wherry.api.objects import Key
from wherry.api.types import PersistentVolume, PersistentVolumeClaim, StorageClass
from wherry.client.cache import Cache


class Match(NamedTuple):
    """How an unbound claim is to get storage that its pod's node can reach."""

    claim: Key
    claim_uid: str
    node: str
    volume: str | None  # None to have one provisioned.


class StorageView:
    def __init__(self) -> None:
        self.claims = Cache[PersistentVolumeClaim]()
        self.volumes = Cache[PersistentVolume]()
        self.classes = Cache[StorageClass]()
        self._by_pod: dict[str, Sequence[Match]] = {}
        self._by_claim: dict[str, list[Match]] = {}
        self._taken: Counter[str | None] = Counter()

    def promise(self, pod_uid: str, matches: Sequence[Match]) -> None:
        if matches:
            self._by_pod[pod_uid] = matches
        for match in matches:
            self._by_claim.setdefault(match.claim_uid, []).append(match)
            self._taken[match.volume] += 1

    def withdraw(self, pod_uid: str) -> Sequence[Match]:
        for match in (matches := self._by_pod.pop(pod_uid, ())):
            self._by_claim[match.claim_uid].remove(match)
            if not self._by_claim[match.claim_uid]:
                del self._by_claim[match.claim_uid]
            self._taken[match.volume] -= 1
            if not self._taken[match.volume]:
                del self._taken[match.volume]
        return matches

    def promised_to(self, claim_uid: str) -> Match | None:
        return next(iter(self._by_claim.get(claim_uid, ())), None)

    def is_promised(self, volume: str) -> bool:
        return volume in self._taken
