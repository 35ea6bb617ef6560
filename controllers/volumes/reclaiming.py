"""A volume's phase, and what becomes of it once its claim is gone.

A provisioned folder is deleted by its node, on an order in the Node's annotations. The volume stays
until the node has answered, however long it is down. No other data is ever deleted.
"""

from collections.abc import Iterator

from wherry.api.extensions import SIMULATED_LABEL
from wherry.api.kinds import NODES
from wherry.api.kinds import PERSISTENT_VOLUMES as VOLUMES
from wherry.api.objects import annotations_of, dig, is_deleting, labels_of, name_of, uid_of
from wherry.api.types import Node, PersistentVolume, PersistentVolumeClaim
from wherry.rules import volumes as rules
from wherry.rules.volumes import (
    BOUND_BY_CONTROLLER,
    DONE,
    ORDER_PREFIX,
    ORDERED,
    PROVISIONED_BY,
    PROVISIONER,
    VOLUME_PROTECTION,
)

from .steps import REST, Delete, Note, Patch, Step, annotate, set_finalizer, set_status


def plan(volume: PersistentVolume, claim: PersistentVolumeClaim | None, node: Node | None) -> Step:
    """`claim` has the name in the volume's `claimRef`; `node` is the one with its folder."""
    return next((step for step in _steps(volume, claim, node) if step != REST), REST)


def withdraw_order(node: Node, folder: str) -> Step:
    if ORDER_PREFIX + folder not in annotations_of(node):
        return REST
    return Step(annotate(NODES, node, {ORDER_PREFIX + folder: None}))


def is_claim_gone(volume: PersistentVolume, claim: PersistentVolumeClaim | None) -> bool:
    uid = dig(volume, "spec.claimRef.uid")
    return uid is not None and (claim is None or uid_of(claim) != uid)


def is_simulated(node: Node) -> bool:
    return labels_of(node).get(SIMULATED_LABEL) == "true"


def its_node(volume: PersistentVolume) -> list[str]:
    """For `Cache.index`."""
    return [node] if (node := rules.folder_node(volume)) else []


def its_orders(node: Node) -> list[str]:
    """For `Cache.index`: the names of the volumes."""
    notes = annotations_of(node)
    return [key.removeprefix(ORDER_PREFIX) for key in notes if key.startswith(ORDER_PREFIX)]


def _steps(
    volume: PersistentVolume, claim: PersistentVolumeClaim | None, node: Node | None
) -> Iterator[Step]:
    """In order of urgency. Each counts only if all before it are `REST`."""
    deleting, policy = is_deleting(volume), volume["spec"]["persistentVolumeReclaimPolicy"]
    is_free = dig(volume, "spec.claimRef.uid") is None
    released = is_claim_gone(volume, claim)
    if not deleting:
        yield set_finalizer(VOLUMES, volume, VOLUME_PROTECTION, True)
    if is_free:
        yield set_status(VOLUMES, volume, phase="Available", message=None)
    elif claim and not released and claim["spec"].get("volumeName") not in (None, name_of(volume)):
        released = policy == "Delete" and PROVISIONED_BY in annotations_of(volume)
        if not released:  # Its claim has taken another.
            yield _unbind(volume)
    if released:
        yield _mark_released(volume)
    is_taken = claim and claim["spec"].get("volumeName") == name_of(volume) and not is_free
    unused = released or (deleting and not is_taken and volume["status"]["phase"] != "Bound")
    if unused and policy == "Delete" and rules.folder_node(volume):
        yield _delete_folder(volume, node)
        if not _is_folder_gone(volume, node):
            return
        if not deleting:
            yield Step(Delete(VOLUMES, volume))
    elif node:  # It was kept after all.
        yield withdraw_order(node, name_of(volume))
    if unused and deleting:
        yield set_finalizer(VOLUMES, volume, VOLUME_PROTECTION, False)


def _unbind(volume: PersistentVolume) -> Step:
    """What a user has reserved stays reserved."""
    if BOUND_BY_CONTROLLER not in annotations_of(volume):
        return Step(Patch(VOLUMES, volume, {"spec": {"claimRef": {"uid": None}}}))
    change = {"metadata": {"annotations": {BOUND_BY_CONTROLLER: None}}, "spec": {"claimRef": None}}
    return Step(Patch(VOLUMES, volume, change))


def _mark_released(volume: PersistentVolume) -> Step:
    policy = volume["spec"]["persistentVolumeReclaimPolicy"]
    is_anothers = annotations_of(volume).get(PROVISIONED_BY, PROVISIONER) != PROVISIONER
    if policy == "Recycle":
        note = Note("VolumeFailedRecycle", "No recycler plugin found for the volume!")
    elif policy == "Delete" and not is_anothers and not rules.folder_node(volume):
        note = Note("VolumeFailedDelete", f"only what {PROVISIONER} has made can be deleted")
    else:
        return set_status(VOLUMES, volume, phase="Released", message=None)
    return set_status(VOLUMES, volume, note, phase="Failed", message=note.message)


def _delete_folder(volume: PersistentVolume, node: Node | None) -> Step:
    if _is_folder_gone(volume, node):
        return REST
    if node is None:
        why = (
            f'its node "{rules.folder_node(volume)}" does not exist. If that is gone for good, '
            "delete this volume"
        )
        return Step(note=Note("VolumeFailedDelete", why))
    order = ORDER_PREFIX + name_of(volume)
    if (answer := annotations_of(node).get(order)) is None:
        return Step(annotate(NODES, node, {order: ORDERED}))
    return REST if answer == ORDERED else Step(note=Note("VolumeFailedDelete", answer))


def _is_folder_gone(volume: PersistentVolume, node: Node | None) -> bool:
    if node is None:  # It may register again, unless a user says that it will not.
        return is_deleting(volume)
    return is_simulated(node) or annotations_of(node).get(ORDER_PREFIX + name_of(volume)) == DONE
