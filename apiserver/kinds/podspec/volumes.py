"""Validation of a pod's volumes. Each has a name of its own and exactly one source."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from itertools import islice

from wherry.api.objects import Object

from ...field_errors import MOST_ERRORS, FieldError, duplicate, invalid, not_allowed, required
from ..checks import NEEDED, Check, Needed, between, each, fields, is_dns_label, one_of, present
from .claim_template import check_claim_template
from .environment import check_file_field_ref, check_resource_ref
from .foreign_volumes import FOREIGN_SOURCES
from .paths import is_file_path, no_backsteps

_NAMESPACE_FILE = {
    "path": "namespace",
    "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"},
}
# Admission adds this to nearly every pod. It is known to be sound, and so is not checked each time.
TOKEN_PROJECTION = {
    "sources": [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [_NAMESPACE_FILE]}},
    ],
    "defaultMode": 0o644,
}

_is_mode = between(0, 0o777, "must be a number between 0 and 0777 (octal), both inclusive")
_check_name = fields(name=Needed(is_dns_label))
# Where Kubernetes' path of a fault is not spelt like the field.
_CHECKED_AS = {"gcePersistentDisk": "persistentDisk"}
_REFUSED_AS = {"cephfs": "cephFS", "downwardAPI": "downwarAPI"}


def check_volumes(volumes: Sequence[Object], at: str) -> Generator[FieldError, None, Object]:
    """Returns the sound volumes by name: only those can be mounted."""
    sound: dict[str, Object] = {}
    for index, volume in enumerate(volumes):
        here, name = f"{at}[{index}]", volume["name"]
        faults = list(islice(_volume(volume, here), MOST_ERRORS))
        if name in sound:
            faults.append(duplicate(f"{here}.name", name))
        if not faults:
            sound[name] = volume
        yield from faults
    return sound


def _volume(volume: Object, at: str) -> Iterator[FieldError]:
    sources = present(volume, _SOURCES) if len(volume) > 2 else volume.keys() - {"name"}
    for place, source in enumerate(sources):
        if place == 0:
            yield from _SOURCES[source](volume[source], f"{at}.{_CHECKED_AS.get(source, source)}")
        else:
            here = f"{at}.{_REFUSED_AS.get(source, source)}"
            yield not_allowed(here, "may not specify more than 1 volume type")
    yield from _check_name(volume, at)


def _empty_dir(source: Object, at: str) -> Iterator[FieldError]:
    if source.get("sizeLimit", "").startswith("-"):
        yield not_allowed(f"{at}.sizeLimit", "SizeLimit field must be a valid resource quantity")


def _downward_files(files: Sequence[Object], at: str) -> Iterator[FieldError]:
    """Kubernetes names these by the volume's path alone."""
    at = at.removesuffix(".items")
    for file in files:
        yield from _check_file(file, at)
        if "fieldRef" in file:
            yield from check_file_field_ref(file["fieldRef"], f"{at}.fieldRef")
            if "resourceFieldRef" in file:
                why = "fieldRef and resourceFieldRef can not be specified simultaneously"
                yield invalid(at, "resource", why)
        elif "resourceFieldRef" not in file:
            yield required(at, "one of fieldRef and resourceFieldRef is required")
        elif "containerName" in file["resourceFieldRef"]:
            yield from check_resource_ref(file["resourceFieldRef"], f"{at}.resourceFieldRef")
        else:
            yield required(f"{at}.resourceFieldRef.containerName")


def _projected(source: Object, at: str) -> Iterator[FieldError]:
    if source == TOKEN_PROJECTION:
        return
    yield from _is_mode(source["defaultMode"], f"{at}.defaultMode")
    paths = set()
    for index, projection in enumerate(source.get("sources") or ()):
        here = f"{at}.sources[{index}]"
        yield from _check_projection(projection, here)
        for field, part in projection.items():
            if field == "serviceAccountToken":
                yield from _check_file(part, at)
            for item in part.get("items", ()):
                if item["path"] and item["path"] in paths:
                    shown = item["path"] if field == "downwardAPI" else part.get("name", "")
                    yield invalid(at, shown, "conflicting duplicate paths")
                paths.add(item["path"])
        if len(projection) > 1:
            yield not_allowed(here, "may not specify more than 1 volume type per source")


def _token(source: Object, at: str) -> Iterator[FieldError]:
    seconds = source["expirationSeconds"]
    if not 600 <= seconds <= 2**32:
        bound = "less than 10 minutes" if seconds < 600 else "larger than 2^32 seconds"
        yield invalid(f"{at}.expirationSeconds", seconds, f"may not specify a duration {bound}")


_check_file = fields(path=Needed(is_file_path), mode=_is_mode)
_keyed_files = each(fields(key=NEEDED, path=Needed(is_file_path), mode=_is_mode))
_check_projection = fields(
    secret=fields(name=NEEDED, items=_keyed_files),
    configMap=fields(name=NEEDED, items=_keyed_files),
    downwardAPI=fields(items=_downward_files),
    serviceAccountToken=_token,
)
_HOST_PATH_TYPES = (
    *("", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate"),
    *("File", "FileOrCreate", "Socket"),
)
_OWN_SOURCES: Mapping[str, Check] = {
    "emptyDir": _empty_dir,
    "hostPath": fields(path=Needed(no_backsteps), type=one_of(*_HOST_PATH_TYPES)),
    "secret": fields(secretName=NEEDED, defaultMode=_is_mode, items=_keyed_files),
    "persistentVolumeClaim": fields(claimName=NEEDED),
    "downwardAPI": fields(defaultMode=_is_mode, items=_downward_files),
    "configMap": fields(name=NEEDED, defaultMode=_is_mode, items=_keyed_files),
    "projected": _projected,
    "ephemeral": fields(volumeClaimTemplate=Needed(check_claim_template)),
}
# Of two sources in one volume, the later in this order is the one at fault.
_ORDER = (
    *("emptyDir", "hostPath", "gitRepo", "gcePersistentDisk", "awsElasticBlockStore", "secret"),
    *("nfs", "iscsi", "glusterfs", "flocker", "persistentVolumeClaim", "rbd", "cinder", "cephfs"),
    *("quobyte", "downwardAPI", "fc", "flexVolume", "configMap", "azureFile", "vsphereVolume"),
    *("photonPersistentDisk", "portworxVolume", "azureDisk", "storageos", "projected", "scaleIO"),
    *("csi", "ephemeral"),
)
_SOURCES = {name: _OWN_SOURCES.get(name) or FOREIGN_SOURCES[name] for name in _ORDER}
