"""VolumeAttachment: the wish that a CSI driver attach a volume to a node, and its answer."""

from collections.abc import Iterator

from wherry.api.kinds import VOLUME_ATTACHMENTS
from wherry.api.objects import Json, Object, dig
from wherry.api.types import VolumeAttachment

from ...field_errors import FieldError, not_allowed, required, too_long
from ...resource import AGE, NAME, Column, Part, Resource
from ..checks import fields, is_dns_subdomain, present
from ..reading import text_column
from ..storage.volume import check_access_modes, check_source
from .csi import is_driver_name
from .lists import no_longer_than, unchanged
from .unused import unused_in

MOST_METADATA_BYTES = 256 * 1024
_ONLY_ONE = "must specify exactly one of inlineVolumeSpec and persistentVolumeName"
_check_error = fields(message=no_longer_than(1024))


def validate(new: VolumeAttachment, old: VolumeAttachment | None) -> Iterator[FieldError]:
    spec: Object = new["spec"]
    yield from is_driver_name(spec["attacher"], "spec.attacher")
    yield from _source(spec["source"], "spec.source")
    yield from is_dns_subdomain(spec["nodeName"], "spec.nodeName")
    yield from unchanged(new, old, "spec")


def _source(source: Object, at: str) -> Iterator[FieldError]:
    if not source:
        yield required(at, _ONLY_ONE)
    elif len(source) > 1:
        yield not_allowed(at, _ONLY_ONE)
    elif "inlineVolumeSpec" in source:
        yield from _inline(source["inlineVolumeSpec"], f"{at}.inlineVolumeSpec")
    elif name := source["persistentVolumeName"]:
        yield from is_dns_subdomain(name, f"{at}.persistentVolumeName")
    else:
        yield required(f"{at}.persistentVolumeName", "must specify non empty persistentVolumeName")


def _inline(spec: Object, at: str) -> Iterator[FieldError]:
    """A volume that a pod holds in itself: it has no claim, class or size."""
    for field in present(spec, ("claimRef", "capacity", "nodeAffinity", "storageClassName")):
        yield not_allowed(f"{at}.{field}", "may not be specified in the context of inline volumes")
    if "csi" not in spec:
        yield required(f"{at}.csi", "has to be specified in the context of inline volumes")
    for field, only in ("persistentVolumeReclaimPolicy", "Retain"), ("volumeMode", "Filesystem"):
        if spec.get(field, only) != only:
            why = f"may only be {only} in the context of inline volumes"
            yield not_allowed(f"{at}.{field}", why)
    yield from check_access_modes(spec, at)
    yield from check_source(spec, at)


def prepare_status(attachment: Json, old: VolumeAttachment) -> None:
    for field in present(attachment["status"], ("attachError", "detachError")):
        attachment["status"][field].pop("errorCode", None)  # Its feature gate is off.


def validate_status(new: VolumeAttachment, old: VolumeAttachment) -> Iterator[FieldError]:
    notes = new["status"].get("attachmentMetadata", {})
    if sum(len(key) + len(value) for key, value in notes.items()) > MOST_METADATA_BYTES:
        yield too_long("status.attachmentMetadata", MOST_METADATA_BYTES)
    yield from fields(attachError=_check_error, detachError=_check_error)(new["status"], "status")


VOLUME_ATTACHMENT = Resource[VolumeAttachment](
    VOLUME_ATTACHMENTS,
    subresources=[Part("status", ["status", "metadata"], validate_status, prepare_status)],
    validate=validate,
    warn=unused_in,
    update_needs_version=True,
    returns_deleted=True,
    columns=[
        NAME,
        text_column("Attacher", "spec.attacher"),
        text_column("PV", "spec.source.persistentVolumeName"),
        text_column("Node", "spec.nodeName"),
        Column("Attached", lambda each, _: dig(each, "status.attached", False), "boolean"),
        AGE,
    ],
)
