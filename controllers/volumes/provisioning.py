"""Makes a volume for a claim that no existing one serves, or asks another provisioner to.

The built-in one only writes a PersistentVolume; the node makes the folder when a pod first needs
it. The volume is named after the claim's UID, so no crash can give a claim two.
"""

from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS as CLAIMS
from wherry.api.kinds import PERSISTENT_VOLUMES as VOLUMES
from wherry.api.objects import Json, Key, annotations_of, labels_of, name_of, uid_of
from wherry.api.types import Node, PersistentVolume, PersistentVolumeClaim, StorageClass
from wherry.client.cache import Cache
from wherry.rules import volumes as rules
from wherry.rules.nodes import readiness
from wherry.rules.taints import taints_of
from wherry.rules.volumes import NO_PROVISIONER, PROVISIONED_BY, PROVISIONER, SELECTED_NODE

from .reclaiming import is_simulated, its_node
from .steps import Create, Note, Step, annotate

HOST = "kubernetes.io/hostname"
ASKED_OF = (
    "volume.kubernetes.io/storage-provisioner",
    "volume.beta.kubernetes.io/storage-provisioner",
)


def provision(
    claim: PersistentVolumeClaim,
    storage_class: StorageClass,
    nodes: Cache[Node],
    volumes: Cache[PersistentVolume],
) -> Step:
    provisioner = storage_class["provisioner"]
    if provisioner == NO_PROVISIONER:
        return _failed(f"no volume plugin matched name: {provisioner}")
    if provisioner != PROVISIONER:
        return _ask(claim, provisioner)
    if why := rules.unprovisionable(claim):
        return _failed(why)
    if volumes.get(Key("", _volume_name(claim))):
        return _failed(f'volume "{_volume_name(claim)}" exists, but cannot serve this claim')
    if selected := annotations_of(claim).get(SELECTED_NODE):
        if (node := nodes.get(Key("", selected))) is None:  # The scheduler will choose again.
            gone = Note("ProvisioningFailed", f'the selected node "{selected}" does not exist')
            return Step(annotate(CLAIMS, claim, {SELECTED_NODE: None}), gone)
    elif (node := _best_node(storage_class, nodes, volumes)) is None:
        return _failed("no node is ready that the class allows")
    message = f"Successfully provisioned volume {_volume_name(claim)}"
    made = Note("ProvisioningSucceeded", message, is_warning=False)
    return Step(Create(VOLUMES, _volume(claim, storage_class, node)), made)


def _ask(claim: PersistentVolumeClaim, provisioner: str) -> Step:
    if any(annotations_of(claim).get(key) != provisioner for key in ASKED_OF):
        return Step(annotate(CLAIMS, claim, dict.fromkeys(ASKED_OF, provisioner)))
    message = (
        f"Waiting for a volume to be created either by the external provisioner '{provisioner}' "
        "or manually by the system administrator. If volume creation is delayed, please verify "
        "that the provisioner is running and correctly registered."
    )
    return Step(note=Note("ExternalProvisioning", message, is_warning=False))


def _best_node(
    storage_class: StorageClass, nodes: Cache[Node], volumes: Cache[PersistentVolume]
) -> Node | None:
    """Where any pod may run, if possible on a real disk, and with the fewest volumes so far."""
    held = volumes.index(its_node)

    def drawbacks(node: Node) -> tuple[bool, bool, int, str]:
        closed = bool(taints_of(node) or node["spec"].get("unschedulable"))
        return closed, is_simulated(node), len(held[name_of(node)]), name_of(node)

    ready = (node for node in nodes.all() if readiness(node) == "True")
    allowed = (node for node in ready if rules.allows_node(storage_class, node))
    return min(allowed, key=drawbacks, default=None)


def _volume(claim: PersistentVolumeClaim, storage_class: StorageClass, node: Node) -> Json:
    name, host = _volume_name(claim), name_of(node)
    term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [host]}]}
    if labels_of(node).get(HOST) != host:
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [host]}]}
    notes = {PROVISIONED_BY: PROVISIONER, SELECTED_NODE: host, rules.BOUND_BY_CONTROLLER: "yes"}
    return {
        "metadata": {"name": name, "annotations": notes},
        "spec": {
            "accessModes": claim["spec"]["accessModes"],
            "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
            "claimRef": rules.reference_to(claim),
            "local": {"path": f"{rules.STORAGE_FOLDER}/{name}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
            "storageClassName": name_of(storage_class),
            "volumeMode": "Filesystem",
        },
    }


def _volume_name(claim: PersistentVolumeClaim) -> str:
    return f"pvc-{uid_of(claim)}"


def _failed(why: str) -> Step:
    return Step(note=Note("ProvisioningFailed", why))
