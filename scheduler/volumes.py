"""Placing a pod by its claims: where their volumes are, or where they could get some."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wherry.api.objects import Key, annotations_of, is_deleting, key_of, name_of, uid_of
from wherry.api.types import PersistentVolume, PersistentVolumeClaim, StorageClass
from wherry.rules import volumes as rules
from wherry.rules.verdicts import Rejection

from .cluster import ClusterView
from .filters import Check
from .storage import Match, StorageView
from .views import NodeView, PodView

UNBOUND = "pod has unbound immediate PersistentVolumeClaims"
ELSEWHERE = "node(s) didn't match PersistentVolume's node affinity"
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
MISSING_VOLUME = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already "
    "in-use by another pod"
)


@dataclass(frozen=True)
class _Options:
    """What an unbound claim may get. `lack` says why nothing can be provisioned, if so."""

    claim: PersistentVolumeClaim
    storage_class: StorageClass
    volumes: Sequence[PersistentVolume] = ()
    only_on: str | None = None
    lack: str | None = None


def obstacle(pod: PodView, storage: StorageView) -> Rejection | None:
    """What keeps the pod from every node alike. The filters here rely on there being none."""
    unbound = None
    for key, ephemeral in pod.claims.items():
        claim, called = storage.claims.get(key), f'persistentvolumeclaim "{key.name}"'
        if claim is None:
            waiting = f"waiting for ephemeral volume controller to create the {called}"
            return Rejection(waiting if ephemeral else f"{called} not found", "")
        if claim["status"]["phase"] == "Lost":
            name = claim["spec"].get("volumeName", "")
            return Rejection(f'{called} bound to non-existent persistentvolume "{name}"', "")
        if is_deleting(claim):
            return Rejection(f"{called} is being deleted", "")
        if ephemeral and (problem := rules.ownership_problem(claim, pod.key, pod.uid)):
            return Rejection(problem, "")
        if not rules.is_bound(claim) and _waiting_class(claim, storage) is None:
            unbound = unbound or Rejection(UNBOUND, f"claim {key.name} has no volume yet")
    return unbound


def has_volumes(pod: PodView, cluster: ClusterView) -> Check | None:
    if not pod.claims:
        return None
    storage = cluster.storage
    names = {
        name_of(claim): claim["spec"]["volumeName"]
        for claim in _claims(pod, storage)
        if rules.is_bound(claim)
    }
    unbound = _unbound(pod, storage)

    def check(node: NodeView) -> Iterator[Rejection]:
        for claim, name in names.items():
            if (volume := storage.volumes.get(Key("", name))) is None:
                yield Rejection(MISSING_VOLUME, f"volume {name} of claim {claim} does not exist")
                return
            if not rules.is_reachable(volume, node.node):
                yield Rejection(ELSEWHERE, f"cannot reach volume {name} of claim {claim}")
                return
        if isinstance(outcome := _match(unbound, node), Rejection):
            yield outcome

    return check


def is_sole_user(pod: PodView, cluster: ClusterView) -> Check | None:
    for claim in _claims(pod, cluster.storage):
        users = cluster.users.get(key_of(claim))
        if users and "ReadWriteOncePod" in claim["spec"]["accessModes"]:
            user = min(cluster.placed[uid].pod.key.name for uid in users)
            rejections = [Rejection(IN_USE, f"claim {name_of(claim)} is used by {user}")]
            break
    else:
        return None
    return lambda _: rejections


def matches_on(pod: PodView, node: NodeView, storage: StorageView) -> Sequence[Match]:
    """For a node that `has_volumes` has passed."""
    outcome = _match(_unbound(pod, storage), node) if pod.claims else ()
    assert not isinstance(outcome, Rejection)
    return outcome


def _match(unbound: Sequence[_Options], node: NodeView) -> Sequence[Match] | Rejection:
    matches: list[Match] = []
    for options in unbound:
        claim, used = options.claim, {match.volume for match in matches}
        near = (name_of(v) for v in options.volumes if rules.is_reachable(v, node.node))
        volume = next((name for name in near if name not in used), None)
        if volume is None and (why := _cannot_provision(options, node)):
            return Rejection(NO_VOLUME, f"has no volume for claim {name_of(claim)}, and {why}")
        matches.append(Match(key_of(claim), uid_of(claim), node.name, volume))
    return tuple(matches)


def _cannot_provision(options: _Options, node: NodeView) -> str | None:
    if options.only_on not in (None, node.name):
        return f"one is being made on {options.only_on}"
    if not rules.allows_node(options.storage_class, node.node):
        return f"is outside the allowedTopologies of class {name_of(options.storage_class)}"
    return options.lack


def _unbound(pod: PodView, storage: StorageView) -> list[_Options]:
    """The smallest first. As each takes the smallest volume that will do, none is wasted."""
    return [
        _options(claim, storage_class, storage)
        for claim in sorted(_claims(pod, storage), key=rules.size_asked)
        if (storage_class := _waiting_class(claim, storage))
    ]


def _options(
    claim: PersistentVolumeClaim, storage_class: StorageClass, storage: StorageView
) -> _Options:
    filed, promise = storage.volumes.index(rules.by_holder), storage.promised_to(uid_of(claim))
    held = rules.held_for(claim, filed[key_of(claim)])
    if not held and promise and promise.volume:
        held = storage.volumes.get(Key("", promise.volume))
    if held:
        return _Options(claim, storage_class, [held], lack=f"it is to get {name_of(held)}")
    selected = annotations_of(claim).get(rules.SELECTED_NODE)
    if selected or promise:
        return _Options(claim, storage_class, only_on=selected or (promise and promise.node))
    lack = None
    if storage_class["provisioner"] == rules.NO_PROVISIONER:
        lack = f"class {name_of(storage_class)} makes none"
    elif storage_class["provisioner"] == rules.PROVISIONER:
        lack = rules.unprovisionable(claim)
    free = (
        each for each in filed[name_of(storage_class)] if not storage.is_promised(name_of(each))
    )
    return _Options(claim, storage_class, rules.candidates(claim, free), lack=lack)


def _waiting_class(claim: PersistentVolumeClaim, storage: StorageView) -> StorageClass | None:
    """The claim's class, if that leaves it to the scheduler to find the claim a volume."""
    found = storage.classes.get(Key("", rules.class_of(claim)))
    return found if rules.waits_for_consumer(found) and "volumeName" not in claim["spec"] else None


def _claims(pod: PodView, storage: StorageView) -> Iterator[PersistentVolumeClaim]:
    return filter(None, map(storage.claims.get, pod.claims))
