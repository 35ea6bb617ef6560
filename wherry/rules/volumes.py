"""What the API server, the binder, the scheduler and the kubelet must agree on about storage.

A volume belongs to the claim that its `claimRef` names. That field is only ever written by
compare-and-swap, so no two claims can get one volume, whoever binds and whenever they crash.
"""

import re
from collections.abc import Iterable, Iterator

from wherry.api.objects import (
    Json,
    Key,
    Object,
    annotations_of,
    controller_of,
    dig,
    is_deleting,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from wherry.api.quantity import whole
from wherry.api.selectors import Selector
from wherry.api.types import (
    Node,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    StorageClass,
    Volume,
)

from .placement import selects_node
from .pods import node_name

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"  # Rather than by a user's hand.
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"
CLAIM_PROTECTION = "kubernetes.io/pvc-protection"
VOLUME_PROTECTION = "kubernetes.io/pv-protection"
NO_PROVISIONER = "kubernetes.io/no-provisioner"

STANDARD_CLASS = "standard"
PROVISIONER = "wherry.dev/node-folder"
STORAGE_FOLDER = "/var/lib/wherry/volumes"
FOLDER_NAME = re.compile("pvc-[-0-9a-z]{1,59}")  # The volume's name too.
# A Node's annotation `ORDER_PREFIX + FOLDER` is an order to delete that folder. The node answers
# by changing its value from ORDERED to DONE, or to what went wrong.
ORDER_PREFIX, ORDERED, DONE = "delete-volume.wherry.dev/", "ordered", "done"


def claim_name(pod: Pod, volume: Volume) -> str | None:
    """None for a volume of another type."""
    if "ephemeral" in volume:
        return f"{name_of(pod)}-{volume['name']}"
    return volume.get("persistentVolumeClaim", {}).get("claimName")


def claims_of(pod: Pod) -> Iterator[tuple[Key, bool]]:
    """Each claim that the pod uses, and whether that is an ephemeral one, made for it alone."""
    for volume in pod["spec"].get("volumes", ()):
        if name := claim_name(pod, volume):
            yield Key(namespace_of(pod), name), "ephemeral" in volume


def ownership_problem(claim: PersistentVolumeClaim, pod: Key, pod_uid: str) -> str | None:
    """Of an ephemeral volume's claim: another's may happen to have the same name."""
    if (owner := controller_of(claim)) and owner["uid"] == pod_uid:
        return None
    return f"PVC {key_of(claim)} was not created for pod {pod} (pod is not owner)"


def class_of(thing: Object) -> str:
    """Of a claim or a volume. Empty for none."""
    return annotations_of(thing).get(OLD_CLASS, thing["spec"].get("storageClassName", ""))


def wants_default_class(claim: Object) -> bool:
    """An empty name is a choice too: of no class."""
    return "storageClassName" not in claim["spec"] and OLD_CLASS not in annotations_of(claim)


def default_class(classes: Iterable[StorageClass]) -> str | None:
    """The newest that is marked so, but any of a user's before the built-in one."""
    marks = IS_DEFAULT, "storageclass.beta.kubernetes.io/is-default-class"
    marked = [each for each in classes if "true" in map(annotations_of(each).get, marks)]
    best = max(
        sorted(marked, key=name_of),
        key=lambda each: (name_of(each) != STANDARD_CLASS, each["metadata"]["creationTimestamp"]),
        default=None,
    )
    return name_of(best) if best else None


def waits_for_consumer(storage_class: StorageClass | None) -> bool:
    return bool(dig(storage_class, "volumeBindingMode") == "WaitForFirstConsumer")


def is_bound(claim: PersistentVolumeClaim) -> bool:
    return "volumeName" in claim["spec"] and BIND_COMPLETED in annotations_of(claim)


def holder_of(volume: PersistentVolume) -> Key | None:
    if (claim := volume["spec"].get("claimRef")) is None:
        return None
    return Key(claim.get("namespace", ""), claim.get("name", ""))


def is_held_by(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """A reference without a UID is a user's reservation, for any claim of that name."""
    uid = dig(volume, "spec.claimRef.uid")
    return holder_of(volume) == key_of(claim) and uid in (None, uid_of(claim))


def reference_to(claim: PersistentVolumeClaim) -> Json:
    names = key_of(claim)._asdict()
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **names, "uid": uid_of(claim)}


def reservation(volume: PersistentVolume, claim: PersistentVolumeClaim) -> Json:
    """The merge patch that gives the volume to the claim."""
    patch: Json = {"spec": {"claimRef": reference_to(claim)}}
    if holder_of(volume) is None:
        patch["metadata"] = {"annotations": {BOUND_BY_CONTROLLER: "yes"}}
    return patch


def size_of(volume: PersistentVolume) -> int:
    return whole(volume["spec"]["capacity"]["storage"])


def size_asked(claim: PersistentVolumeClaim) -> int:
    return whole(claim["spec"]["resources"]["requests"]["storage"])


def mismatch(volume: PersistentVolume, claim: PersistentVolumeClaim) -> str | None:
    """Why the volume cannot serve the claim. Its class matters unless it is held for the claim."""
    has, wants = volume["spec"], claim["spec"]
    if is_deleting(volume):
        return f'the volume is marked for deletion "{name_of(volume)}"'
    if size_of(volume) < size_asked(claim):
        return "requested PV is too small"
    if class_of(volume) != class_of(claim) and not is_held_by(volume, claim):
        return "storageClassName does not match"
    if has.get("volumeAttributesClassName", "") != wants.get("volumeAttributesClassName", ""):
        return "volumeAttributesClassName does not match"
    if has["volumeMode"] != wants["volumeMode"]:
        return "incompatible volumeMode"
    return None if {*wants["accessModes"]} <= {*has["accessModes"]} else "incompatible accessMode"


def held_for(
    claim: PersistentVolumeClaim, volumes: Iterable[PersistentVolume]
) -> PersistentVolume | None:
    held = (each for each in volumes if is_held_by(each, claim) and not mismatch(each, claim))
    return min(held, key=name_of, default=None)


def candidates(
    claim: PersistentVolumeClaim, volumes: Iterable[PersistentVolume]
) -> list[PersistentVolume]:
    """The free volumes that would do, the least wasteful first."""
    selector = Selector.of(claim["spec"].get("selector", {}))
    fitting = (
        each
        for each in volumes
        if holder_of(each) is None
        and selector.matches(labels_of(each))
        and not mismatch(each, claim)
    )
    return sorted(fitting, key=lambda v: (len(v["spec"]["accessModes"]), size_of(v), name_of(v)))


def by_holder(volume: PersistentVolume) -> list[Key | str]:
    """For `Cache.index`: a held volume is filed under its claim, and a free one under its class."""
    return [holder_of(volume) or class_of(volume)]


def is_reachable(volume: PersistentVolume, node: Node) -> bool:
    required = volume["spec"].get("nodeAffinity", {}).get("required")
    return required is None or selects_node(required, node)


def allows_node(storage_class: StorageClass, node: Node) -> bool:
    labels, terms = labels_of(node), storage_class.get("allowedTopologies")
    return not terms or any(
        all(labels.get(each["key"]) in each["values"] for each in term["matchLabelExpressions"])
        for term in terms
    )


def folder_node(volume: PersistentVolume) -> str | None:
    """The node that holds the volume's folder, if it is one that the built-in provisioner makes.

    Anyone who may write volumes can claim so, but only of the folder that has the volume's name.
    """
    name, notes = name_of(volume), annotations_of(volume)
    is_ours = notes.get(PROVISIONED_BY) == PROVISIONER and FOLDER_NAME.fullmatch(name)
    in_place = dig(volume, "spec.local.path") == f"{STORAGE_FOLDER}/{name}"
    return notes.get(SELECTED_NODE) if is_ours and in_place else None


def unprovisionable(claim: PersistentVolumeClaim) -> str | None:
    """Why the built-in provisioner makes nothing for the claim. An empty folder would be a lie."""
    spec = claim["spec"]
    if spec["volumeMode"] != "Filesystem":
        return f"{PROVISIONER} does not support block volume provisioning"
    for field in "selector", "dataSourceRef", "volumeAttributesClassName":
        if spec.get(field):
            return f"{PROVISIONER} does not support spec.{field}"
    return None


def keeps(pod: Pod, claim: PersistentVolumeClaim) -> bool:
    """Whether a claim that was deleted must stay for this pod.

    An ephemeral claim is let go once its pod has shut down, which may be waiting for that.
    """
    has_shut_down = pod["metadata"].get("deletionGracePeriodSeconds") == 0
    return bool(node_name(pod)) and any(
        not ephemeral or not (has_shut_down or ownership_problem(claim, key_of(pod), uid_of(pod)))
        for key, ephemeral in claims_of(pod)
        if key == key_of(claim)
    )
