"""The fields of volumes, claims and classes that Wherry accepts but does not act on."""

from collections.abc import Iterator

from wherry.api.objects import Object, dig

from ..ignored import Ignored, not_acted_on
from ..podspec.foreign_volumes import FOREIGN_SOURCES

_NO_DRIVER = "there is no driver for this type of volume, so a pod that uses it will not start"
_NO_DEVICE = "no block device is attached"
_NO_OPTIONS = "the folder is mounted without options"
_NO_COPY = "the built-in provisioner copies no data, so it makes no volume for this claim"
_NO_ATTRIBUTES = "a volume has no attributes to change"

IGNORED = [
    *(
        Ignored("PersistentVolume", f"spec.{source}", _NO_DRIVER)
        for source in FOREIGN_SOURCES
        if source != "gitRepo"  # Only a pod can have that one.
    ),
    Ignored("PersistentVolume", "spec.volumeMode", _NO_DEVICE, ["Filesystem"]),
    Ignored("PersistentVolume", "spec.mountOptions", _NO_OPTIONS),
    Ignored("PersistentVolume", "spec.local.fsType", "the path must be a folder already", [""]),
    Ignored("PersistentVolume", "spec.volumeAttributesClassName", _NO_ATTRIBUTES),
    Ignored(
        "PersistentVolume",
        "spec.persistentVolumeReclaimPolicy",
        "once released the volume is Failed, and keeps its data",
        ["Retain", "Delete"],
    ),
    Ignored("PersistentVolumeClaim", "spec.volumeMode", _NO_DEVICE, ["Filesystem"]),
    Ignored("PersistentVolumeClaim", "spec.dataSourceRef", _NO_COPY),
    Ignored("PersistentVolumeClaim", "spec.resources.limits", "a volume's size is not enforced"),
    Ignored("PersistentVolumeClaim", "spec.volumeAttributesClassName", _NO_ATTRIBUTES, [""]),
    Ignored("StorageClass", "mountOptions", _NO_OPTIONS),
    Ignored("StorageClass", "parameters", "the built-in provisioner takes none"),
]


def unused_in(thing: Object) -> Iterator[str]:
    for row in IGNORED:
        if row.kind == thing["kind"] and dig(thing, row.path) not in (None, *row.harmless):
            yield not_acted_on(row.path, row.instead)
