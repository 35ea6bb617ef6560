"""The fields that Wherry accepts but does not act on. Whoever sets one is warned.

`make generate` puts these rows, and those of the other subjects' kinds, in the docs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wherry.api.objects import Object


class Ignored(NamedTuple):
    """In a path, `[]` means each item, and a pod's `containers[]` also its other containers."""

    kind: str  # The rows of `Pod` hold for pod templates too.
    path: str
    instead: str  # What happens.
    harmless: Sequence[object] = ()  # Values that ask for what happens anyway, as `{}` always does.


_NO_DRIVER = "there is no driver for this type of volume, so the pod will not start"
_FOREIGN_VOLUMES = (
    *("awsElasticBlockStore", "azureDisk", "azureFile", "cephfs", "cinder", "csi", "fc"),
    *("flexVolume", "flocker", "gcePersistentDisk", "gitRepo", "glusterfs", "iscsi", "nfs"),
    *("photonPersistentDisk", "portworxVolume", "quobyte", "rbd", "scaleIO", "storageos"),
    "vsphereVolume",
)
_NO_DEVICES = "no device is allocated"
_NO_SELINUX = "no SELinux label is applied"
_NO_APPARMOR = "no AppArmor profile is applied"
_NO_WINDOWS = "all nodes run Linux"
_UNCONFINED = [{"type": "Unconfined"}]

_ROWS = (
    *(Ignored("Pod", f"spec.volumes[].{source}", _NO_DRIVER) for source in _FOREIGN_VOLUMES),
    Ignored("Pod", "spec.resourceClaims", _NO_DEVICES),
    Ignored("Pod", "spec.runtimeClassName", "every pod runs with Docker's default runtime"),
    Ignored("Pod", "spec.hostUsers", "the pod shares the node's user namespace", [True]),
    Ignored("Pod", "spec.securityContext.seLinuxOptions", _NO_SELINUX),
    Ignored("Pod", "spec.securityContext.seLinuxChangePolicy", _NO_SELINUX),
    Ignored("Pod", "spec.securityContext.appArmorProfile", _NO_APPARMOR, _UNCONFINED),
    Ignored("Pod", "spec.securityContext.windowsOptions", _NO_WINDOWS),
    Ignored(
        "Pod",
        "spec.securityContext.supplementalGroupsPolicy",
        "the groups that the image gives the user are added too",
        ["Merge"],
    ),
    Ignored("Pod", "spec.containers[].resources.claims", _NO_DEVICES),
    Ignored("Pod", "spec.containers[].volumeDevices", "no block device is attached"),
    Ignored(
        "Pod",
        "spec.containers[].volumeMounts[].recursiveReadOnly",
        "mounts below this one stay writable",
        ["Disabled"],
    ),
    Ignored("Pod", "spec.containers[].securityContext.seLinuxOptions", _NO_SELINUX),
    Ignored("Pod", "spec.containers[].securityContext.appArmorProfile", _NO_APPARMOR, _UNCONFINED),
    Ignored("Pod", "spec.containers[].securityContext.windowsOptions", _NO_WINDOWS),
    Ignored("Service", "spec.ipFamilyPolicy", "the Service has IPv4 only", ["SingleStack"]),
    Ignored("Service", "spec.trafficDistribution", "traffic is spread over all endpoints"),
    Ignored("Service", "spec.loadBalancerIP", "the load balancer's address is chosen for it"),
    Ignored("Node", "spec.externalID", "a node is known by its name and `spec.providerID`"),
)

# These are gone from a spec before it is stored, so an admission step has to warn of them.
_DROPPED = "its feature gate is off, so it is dropped"
_GATED_ROWS = (
    Ignored("Pod", "spec.hostnameOverride", _DROPPED),
    Ignored("Pod", "spec.volumes[].image", f"{_DROPPED}, with the volume's mounts"),
    Ignored("Pod", "spec.volumes[].projected.sources[].clusterTrustBundle", _DROPPED),
    Ignored("Pod", "spec.volumes[].projected.sources[].podCertificate", _DROPPED),
    Ignored("Pod", "spec.containers[].restartPolicy", f"{_DROPPED}, but for sidecars", ["Always"]),
    Ignored("Pod", "spec.containers[].restartPolicyRules", _DROPPED),
    Ignored("Pod", "spec.containers[].lifecycle.stopSignal", _DROPPED),
    Ignored("Pod", "spec.containers[].env[].valueFrom.fileKeyRef", _DROPPED),
    Ignored(
        "StatefulSet",
        "spec.updateStrategy.rollingUpdate.maxUnavailable",
        f"{_DROPPED}, and pods are updated one at a time",
    ),
)


def rows() -> Sequence[Ignored]:
    return (*_ROWS, *_GATED_ROWS)


def ignored_in(kind: str, thing: Object, prefix: str = "") -> Iterator[str]:
    """A warning for each such field that is set. `prefix` leads to `thing`, if it is a template."""
    return _warnings(thing, _TREES.get(kind) or _Step(), prefix)


def gated_in(thing: Object, prefix: str = "", kind: str = "Pod") -> Iterator[str]:
    return _warnings(thing, _GATED_TREES.get(kind) or _Step(), prefix)


def not_acted_on(path: str, instead: str) -> str:
    return f"{path}: Wherry does not act on this field: {instead}"


def _warnings(thing: Object, tree: "_Step", prefix: str) -> Iterator[str]:
    found: list[tuple[str, Ignored]] = []
    _search(thing, tree, (), found)
    for path, row in found:
        yield not_acted_on(prefix + path, row.instead)


@dataclass
class _Step:
    """The paths as a tree, so that an object is walked once, and only where it has something."""

    below: dict[str, "_Step"] = field(default_factory=dict)
    row: Ignored | None = None


def _search(
    value: Any, step: _Step, trail: tuple[str | int, ...], found: list[tuple[str, Ignored]]
) -> None:
    if step.row and value != {} and value not in step.row.harmless:
        path = "".join(f"[{each}]" if isinstance(each, int) else f".{each}" for each in trail)
        found.append((path[1:], step.row))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _search(item, step, (*trail, index), found)
    elif isinstance(value, dict):
        for name in value:
            if name in step.below and value[name] not in (None, {}):
                _search(value[name], step.below[name], (*trail, name), found)


def _trees(rows: Sequence[Ignored]) -> dict[str, _Step]:
    trees: dict[str, _Step] = {}
    for row in rows:
        step = trees.setdefault(row.kind, _Step())
        for name in row.path.replace("[]", "").split("."):
            step = step.below.setdefault(name, _Step())
        step.row = row
    spec = trees["Pod"].below["spec"].below
    spec.setdefault("initContainers", _Step()).below = spec["containers"].below
    spec.setdefault("ephemeralContainers", _Step()).below = spec["containers"].below
    return trees


_TREES = _trees(_ROWS)
_GATED_TREES = _trees(_GATED_ROWS)
