"""PersistentVolumeClaim: a wish for storage. Later it can only get a class, a volume, or grow."""

from collections.abc import Iterator
from datetime import datetime

from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS
from wherry.api.objects import Json, Object, annotations_of, dig, editable
from wherry.api.quantity import parse_quantity
from wherry.api.types import PersistentVolumeClaim
from wherry.rules.volumes import OLD_CLASS

from ...field_errors import FieldError, invalid, not_allowed
from ...resource import AGE, NAME, Column, Part, Resource
from ..checks import NOT_NEGATIVE, immutable
from ..podspec.claim_template import check_claim_spec
from ..podspec.defaults import round_up
from ..reading import text_column
from .columns import ATTRIBUTES, CLASS, MODE, STATUS, short_modes
from .unused import unused_in

_SIZE = "resources.requests.storage"
_OLD_SOURCES = (("", "PersistentVolumeClaim"), ("snapshot.storage.k8s.io", "VolumeSnapshot"))


def default(claim: Json) -> None:
    spec, status = claim["spec"], claim["status"]
    spec.setdefault("volumeMode", "Filesystem")
    status.setdefault("phase", "Pending")
    for amounts in *spec["resources"].values(), status.get("capacity", {}):
        round_up(amounts)


def prepare(claim: Json, old: PersistentVolumeClaim | None) -> None:
    """`dataSourceRef` is the newer form of `dataSource`, and each is filled in from the other."""
    spec = claim["spec"]
    if "namespace" in spec.get("dataSourceRef", {}):  # Its feature gate is off in 1.34.
        del spec["dataSourceRef"]
    if "dataSourceRef" in spec:
        spec.setdefault("dataSource", dict(spec["dataSourceRef"]))
        return
    source = spec.pop("dataSource", {})
    if (source.get("apiGroup") or "", source.get("kind")) in _OLD_SOURCES:
        spec["dataSource"], spec["dataSourceRef"] = source, dict(source)


def validate(
    claim: PersistentVolumeClaim, old: PersistentVolumeClaim | None
) -> Iterator[FieldError]:
    yield from check_claim_spec(claim["spec"], "spec")
    if old is None:
        return
    if _fixed_part(claim["spec"], old) != _fixed_part(old["spec"], old):
        why = (
            "spec is immutable after creation except resources.requests and "
            "volumeAttributesClassName for bound claims"
        )
        yield not_allowed("spec", why)
    new_size, old_size, granted = (
        parse_quantity(dig(thing, path, "0"))
        for thing, path in (
            (claim["spec"], _SIZE),
            (old["spec"], _SIZE),
            (old, "status.capacity.storage"),
        )
    )
    if new_size < old_size and new_size <= granted:
        yield not_allowed(f"spec.{_SIZE}", "field can not be less than status.capacity")
    yield from _same_class(claim, old)


def validate_status(
    claim: PersistentVolumeClaim, old: PersistentVolumeClaim
) -> Iterator[FieldError]:
    for name, amount in claim["status"].get("capacity", {}).items():
        if parse_quantity(amount) < 0:
            yield invalid(f"status.capacity[{name}]", amount, NOT_NEGATIVE)


def warn(claim: PersistentVolumeClaim) -> Iterator[str]:
    for side in "requests", "limits":
        size = dig(claim, f"spec.resources.{side}.storage", "0")
        if parse_quantity(size).denominator != 1:
            why = f'fractional byte value "{size}" is invalid, must be an integer'
            yield f"spec.resources.{side}[storage]: {why}"
    yield from unused_in(claim)


def _fixed_part(spec: Object, old: PersistentVolumeClaim) -> Json:
    """The spec without what may still be set or changed."""
    fixed = editable(spec)
    for field in "volumeName", "storageClassName":
        if field not in old["spec"]:
            fixed.pop(field, None)
    if old["status"]["phase"] == "Bound":
        fixed["resources"].get("requests", {}).pop("storage", None)
        fixed.pop("volumeAttributesClassName", None)
    for amounts in fixed["resources"].values():
        amounts.update({name: parse_quantity(amount) for name, amount in amounts.items()})
    return fixed


def _same_class(claim: PersistentVolumeClaim, old: PersistentVolumeClaim) -> Iterator[FieldError]:
    """A class given in the old annotation may move to the field, but not change."""
    was, noted = annotations_of(old).get(OLD_CLASS), annotations_of(claim).get(OLD_CLASS)
    if was is not None and "storageClassName" in claim["spec"].keys() - old["spec"].keys():
        yield from immutable(claim["spec"]["storageClassName"], was, "spec.storageClassName")
        noted = was if noted is None else noted
    yield from immutable(noted or "", was or "", f"metadata.annotations.{OLD_CLASS}")


def _capacity(claim: PersistentVolumeClaim, now: datetime) -> str:
    return str(dig(claim, "status.capacity.storage", "0")) if "volumeName" in claim["spec"] else ""


PERSISTENT_VOLUME_CLAIM = Resource[PersistentVolumeClaim](
    PERSISTENT_VOLUME_CLAIMS,
    short_names=["pvc"],
    subresources=[Part("status", ["status", "metadata"], validate_status)],
    default=default,
    prepare=prepare,
    validate=validate,
    warn=warn,
    returns_deleted=True,
    columns=[
        NAME,
        STATUS,
        text_column("Volume", "spec.volumeName"),
        Column("Capacity", _capacity),
        Column("Access Modes", lambda claim, _: short_modes(dig(claim, "status.accessModes", ()))),
        CLASS,
        ATTRIBUTES,
        AGE,
        MODE,
    ],
)
