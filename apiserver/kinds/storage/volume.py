"""PersistentVolume: a piece of storage. Where it is cannot change, but whose it is can."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from wherry.api import times
from wherry.api.kinds import PERSISTENT_VOLUMES
from wherry.api.objects import Json, Object, annotations_of, dig
from wherry.api.quantity import parse_quantity
from wherry.api.types import PersistentVolume
from wherry.rules.volumes import OLD_CLASS, holder_of

from ...field_errors import FieldError, invalid, not_allowed, not_supported, required
from ...resource import AGE, NAME, Column, Part, Resource
from ..checks import (
    NEEDED,
    Check,
    Needed,
    all_of,
    fields,
    immutable,
    is_dns_label,
    is_dns_subdomain,
    one_of,
    present,
)
from ..podspec.defaults import default_spec, round_up
from ..podspec.foreign_volumes import FOREIGN_SOURCES
from ..podspec.paths import no_backsteps
from ..podspec.placement import check_node_selector
from ..reading import text_column
from .columns import ACCESS_MODES, ATTRIBUTES, CLASS, MODE, STATUS, short_modes
from .unused import unused_in

_POLICY = "persistentVolumeReclaimPolicy"
_OLD_ANNOTATIONS = {
    OLD_CLASS: 'deprecated since v1.8; use "storageClassName" attribute instead',
    "volume.beta.kubernetes.io/mount-options": (
        'deprecated since v1.31; use "mountOptions" attribute instead'
    ),
}


def default(volume: Json) -> None:
    spec = volume["spec"]
    spec.setdefault(_POLICY, "Retain")
    spec.setdefault("volumeMode", "Filesystem")
    round_up(spec.get("capacity", {}))
    default_spec({"volumes": [spec]})  # A source has the defaults that it has in a pod.
    volume["status"].setdefault("phase", "Pending")


def prepare(volume: Json, old: PersistentVolume | None) -> None:
    if old is None:
        volume["status"]["lastPhaseTransitionTime"] = times.format_time(times.now())


def prepare_status(volume: Json, old: PersistentVolume) -> None:
    status, field = volume["status"], "lastPhaseTransitionTime"
    before = old["status"].get(field)
    if status["phase"] != old["status"]["phase"] and status.get(field, before) == before:
        status[field] = times.format_time(times.now())
    elif before:
        status.setdefault(field, before)


def validate(volume: PersistentVolume, old: PersistentVolume | None) -> Iterator[FieldError]:
    spec: Object = volume["spec"]
    yield from check_access_modes(spec, "spec")
    yield from _capacity(spec.get("capacity"))
    yield from _check_fields(spec, "spec")
    yield from check_source(spec, "spec")
    if "local" in spec and "nodeAffinity" not in spec:
        yield required("spec.nodeAffinity", "Local volume requires node affinity")
    if spec[_POLICY] == "Recycle" and set(dig(spec, "hostPath.path", "")) == {"/"}:
        yield not_allowed(f"spec.{_POLICY}", "may not be 'recycle' for a hostPath mount of '/'")
    if "volumeAttributesClassName" in spec and "csi" not in spec:
        yield required("spec.csi", "has to be specified when using volumeAttributesClassName")
    if old:
        yield from _unchanged(spec, old["spec"])


def warn(volume: PersistentVolume) -> Iterator[str]:
    for key in present(annotations_of(volume), _OLD_ANNOTATIONS):
        yield f"metadata.annotations[{key}]: {_OLD_ANNOTATIONS[key]}"
    if volume["spec"]["persistentVolumeReclaimPolicy"] == "Recycle":
        yield (
            f"spec.{_POLICY}: The Recycle reclaim policy is deprecated. Instead, the recommended "
            "approach is to use dynamic provisioning."
        )
    yield from unused_in(volume)


def check_access_modes(spec: Object, at: str) -> Iterator[FieldError]:
    at, modes = f"{at}.accessModes", spec.get("accessModes", ())
    if not modes:
        yield required(at)
    yield from (not_supported(at, m, sorted(ACCESS_MODES)) for m in modes if m not in ACCESS_MODES)
    if "ReadWriteOncePod" in modes and len(ACCESS_MODES.keys() & modes) > 1:
        yield not_allowed(at, "may not use ReadWriteOncePod with other access modes")


def _capacity(capacity: Mapping[str, str] | None) -> Iterator[FieldError]:
    if not capacity:
        yield required("spec.capacity")
    if list(capacity or ()) != ["storage"]:
        yield not_supported("spec.capacity", capacity, ["storage"])
    for name, amount in (capacity or {}).items():
        if parse_quantity(amount) <= 0:
            yield invalid(f"spec.capacity[{name}]", amount, "must be greater than zero")


def check_source(spec: Object, at: str) -> Iterator[FieldError]:
    if not (sources := present(spec, _SOURCES)):
        yield required(at, "must specify a volume type")
        return
    first, *others = sources
    called = "persistentDisk" if first == "gcePersistentDisk" else first
    yield from _SOURCES[first](spec[first], f"{at}.{called}")
    for other in others:
        yield not_allowed(f"{at}.{other}", "may not specify more than 1 volume type")


def _unchanged(spec: Object, old: Object) -> Iterator[FieldError]:
    if any(spec.get(source) != old.get(source) for source in _SOURCES):
        why = "spec.persistentvolumesource is immutable after creation"
        yield not_allowed("spec.persistentvolumesource", why)
    yield from immutable(spec["volumeMode"], old["volumeMode"], "volumeMode")
    if "nodeAffinity" in old:
        yield from immutable(spec.get("nodeAffinity"), old["nodeAffinity"], "nodeAffinity")


def _claim(volume: PersistentVolume, now: datetime) -> str:
    return "/".join(holder_of(volume) or ())


_secret = fields(name=Needed(is_dns_subdomain), namespace=Needed(is_dns_label))
_csi = all_of(
    lambda source, at: FOREIGN_SOURCES["csi"]({"driver": source["driver"]}, at),
    fields(
        volumeHandle=NEEDED,
        controllerPublishSecretRef=_secret,
        controllerExpandSecretRef=_secret,
        nodePublishSecretRef=_secret,
        nodeExpandSecretRef=_secret,
    ),
)
_path_type = one_of(
    *("", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate"),
    *("File", "FileOrCreate", "Socket"),
)
_SOURCES: Mapping[str, Check] = {
    "hostPath": fields(path=Needed(no_backsteps), type=_path_type),
    **{name: check for name, check in FOREIGN_SOURCES.items() if name not in ("csi", "gitRepo")},
    "local": fields(path=Needed(no_backsteps)),
    "csi": _csi,
}
_check_fields = fields(
    persistentVolumeReclaimPolicy=one_of("Delete", "Recycle", "Retain"),
    nodeAffinity=fields(
        required=Needed(check_node_selector, "must specify required node constraints")
    ),
    storageClassName=is_dns_subdomain,
    volumeMode=one_of("Block", "Filesystem"),
    volumeAttributesClassName=is_dns_subdomain,
)

PERSISTENT_VOLUME = Resource[PersistentVolume](
    PERSISTENT_VOLUMES,
    short_names=["pv"],
    subresources=[Part("status", ["status", "metadata"], prepare=prepare_status)],
    default=default,
    prepare=prepare,
    validate=validate,
    warn=warn,
    returns_deleted=True,
    columns=[
        NAME,
        text_column("Capacity", "spec.capacity.storage"),
        Column("Access Modes", lambda volume, _: short_modes(volume["spec"]["accessModes"])),
        text_column("Reclaim Policy", f"spec.{_POLICY}"),
        STATUS,
        Column("Claim", _claim),
        CLASS,
        ATTRIBUTES,
        text_column("Reason", "status.reason"),
        AGE,
        MODE,
    ],
)
