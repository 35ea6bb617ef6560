"""Finds each claim its volume, and binds the two.

The volume's `claimRef` is written first, and decides: it is one compare-and-swap, and the rest
follows from it. A claim whose volume is gone or another's is Lost, and never gets another.
"""

from dataclasses import dataclass

from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS as CLAIMS
from wherry.api.kinds import PERSISTENT_VOLUMES as VOLUMES
from wherry.api.objects import Json, Key, annotations_of, dig, is_deleting, key_of, name_of, uid_of
from wherry.api.types import Node, PersistentVolume, PersistentVolumeClaim, StorageClass
from wherry.client.cache import Cache
from wherry.rules import volumes as rules
from wherry.rules.volumes import BIND_COMPLETED, BOUND_BY_CONTROLLER, SELECTED_NODE

from .provisioning import provision
from .steps import REST, Note, Patch, Step, set_status

NO_CLASS = "no persistent volumes available for this claim and no storage class is set"
NO_CONSUMER = "waiting for first consumer to be created before binding"


@dataclass(frozen=True)
class Storage:
    volumes: Cache[PersistentVolume]
    classes: Cache[StorageClass]
    nodes: Cache[Node]


def plan(claim: PersistentVolumeClaim, storage: Storage) -> Step:
    name = claim["spec"].get("volumeName")
    volume = storage.volumes.get(Key("", name)) if name else None
    if BIND_COMPLETED in annotations_of(claim):
        return _keep_bound(claim, volume)
    if is_deleting(claim):
        return REST
    if not name:
        return _find_volume(claim, storage)
    if volume is None:  # It may yet be made.
        return REST
    if rules.holder_of(volume) is None:
        if why := rules.mismatch(volume, claim):
            message = f'Cannot bind to requested volume "{name}": {why}'
            return Step(note=Note("VolumeMismatch", message))
    elif not rules.is_held_by(volume, claim):
        message = f'volume "{name}" already bound to a different claim.'
        return Step(note=Note("FailedBinding", message))
    return _bind(claim, volume)


def _find_volume(claim: PersistentVolumeClaim, storage: Storage) -> Step:
    filed, class_name = storage.volumes.index(rules.by_holder), rules.class_of(claim)
    if held := rules.held_for(claim, filed[key_of(claim)]):
        return _bind(claim, held)
    storage_class = storage.classes.get(Key("", class_name))
    if rules.waits_for_consumer(storage_class):  # The scheduler picks the volume, or else the node.
        if SELECTED_NODE not in annotations_of(claim):
            return Step(note=Note("WaitForFirstConsumer", NO_CONSUMER, is_warning=False))
    elif free := rules.candidates(claim, filed[class_name]):
        return _bind(claim, free[0])
    if storage_class:
        return provision(claim, storage_class, storage.nodes, storage.volumes)
    if class_name:
        missing = f'storageclass.storage.k8s.io "{class_name}" not found'
        return Step(note=Note("ProvisioningFailed", missing))
    if rules.wants_default_class(claim) and (name := rules.default_class(storage.classes.all())):
        return Step(Patch(CLAIMS, claim, {"spec": {"storageClassName": name}}))
    return Step(note=Note("FailedBinding", NO_CLASS, is_warning=False))


def _keep_bound(claim: PersistentVolumeClaim, volume: PersistentVolume | None) -> Step:
    if volume is None:
        message = "Bound claim has lost its PersistentVolume. Data on the volume is lost!"
        return _lose(claim, Note("ClaimLost", message))
    if rules.holder_of(volume) and not rules.is_held_by(volume, claim):
        message = "Two claims are bound to the same volume, this one is bound incorrectly"
        return _lose(claim, Note("ClaimMisbound", message))
    if (step := _bind(claim, volume)) != REST:
        return step
    return _grow(claim, volume) if rules.folder_node(volume) else REST


def _bind(claim: PersistentVolumeClaim, volume: PersistentVolume) -> Step:
    if dig(volume, "spec.claimRef.uid") != uid_of(claim):
        return Step(Patch(VOLUMES, volume, rules.reservation(volume, claim)))
    if volume["status"]["phase"] != "Bound":
        return set_status(VOLUMES, volume, phase="Bound", message=None)
    if not rules.is_bound(claim):
        notes = {BIND_COMPLETED: "yes"}
        if "volumeName" not in claim["spec"]:
            notes[BOUND_BY_CONTROLLER] = "yes"
        change = {"metadata": {"annotations": notes}, "spec": {"volumeName": name_of(volume)}}
        return Step(Patch(CLAIMS, claim, change))
    status: Json = {"phase": "Bound", "accessModes": volume["spec"]["accessModes"]}
    # Later changes of size are for whoever resizes the volume to report.
    if claim["status"]["phase"] != "Bound" or rules.folder_node(volume):
        status["capacity"] = volume["spec"]["capacity"]
    return set_status(CLAIMS, claim, **status)


def _grow(claim: PersistentVolumeClaim, volume: PersistentVolume) -> Step:
    """A folder has no size but on paper."""
    if rules.size_asked(claim) <= rules.size_of(volume):
        return REST
    capacity = {"storage": claim["spec"]["resources"]["requests"]["storage"]}
    return Step(Patch(VOLUMES, volume, {"spec": {"capacity": capacity}}))


def _lose(claim: PersistentVolumeClaim, why: Note) -> Step:
    return set_status(CLAIMS, claim, why, phase="Lost", accessModes=None, capacity=None)
