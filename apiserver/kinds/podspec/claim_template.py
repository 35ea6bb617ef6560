"""Validation of the claim that an `ephemeral` volume asks to have made for it."""

from collections.abc import Iterator, Sequence

from wherry.api.objects import Object, dig
from wherry.api.quantity import parse_quantity

from ...field_errors import FieldError, invalid, not_allowed, required
from ..checks import NEEDED, Needed, fields, is_dns_label, is_dns_subdomain, one_of
from ..metadata import check_annotations, check_labels, check_selector

_is_access_mode = one_of("ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod")


def check_claim_template(template: Object, at: str) -> Iterator[FieldError]:
    metadata = template.get("metadata", {})
    yield from check_annotations(metadata.get("annotations", {}), f"{at}.metadata.annotations")
    yield from check_labels(metadata.get("labels", {}), f"{at}.metadata.labels")
    for field, value in metadata.items():
        if value is not None and field not in ("annotations", "labels"):
            yield not_allowed(f"{at}.metadata.{field}", "cannot be set")
    yield from check_claim_spec(template["spec"], f"{at}.spec")


def check_claim_spec(spec: Object, at: str) -> Iterator[FieldError]:
    yield from _check_fields(spec, at)
    size = dig(spec, "resources.requests.storage")
    if size is None:
        yield required(f"{at}.resources[storage]")
    elif parse_quantity(size) <= 0:
        yield invalid(f"{at}.resources[storage]", size, "must be greater than zero")
    if "dataSource" in spec and "dataSourceRef" in spec:
        if dig(spec, "dataSourceRef.namespace"):
            why = "may not be specified when dataSourceRef.namespace is specified"
            yield invalid(at, f"{at}.dataSource", why)
        elif any(
            spec["dataSource"].get(field) != spec["dataSourceRef"].get(field)
            for field in ("apiGroup", "kind", "name")
        ):
            yield invalid(at, f"{at}.dataSource", "must match dataSourceRef")


def _access_modes(modes: Sequence[str], at: str) -> Iterator[FieldError]:
    for mode in modes:
        yield from _is_access_mode(mode, at)
    if "ReadWriteOncePod" in modes and {"ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce"} & {
        *modes
    }:
        yield not_allowed(at, "may not use ReadWriteOncePod with other access modes")


def _data_source(source: Object, at: str) -> Iterator[FieldError]:
    yield from fields(name=NEEDED, kind=NEEDED)(source, at)
    if group := source.get("apiGroup"):
        yield from is_dns_subdomain(group, f"{at}.apiGroup")
    elif source["kind"] != "PersistentVolumeClaim":
        why = "must be 'PersistentVolumeClaim' when referencing the default apiGroup"
        yield invalid(at, source["kind"], why)
    if namespace := source.get("namespace"):
        yield from is_dns_label(namespace, f"{at}.namespace")


def _class_name(name: str, at: str) -> Iterator[FieldError]:
    if name:  # An empty one asks for no class at all.
        yield from is_dns_subdomain(name, at)


_check_fields = fields(
    accessModes=Needed(_access_modes, "at least 1 access mode is required"),
    selector=check_selector,
    storageClassName=_class_name,
    volumeMode=one_of("Block", "Filesystem"),
    dataSource=_data_source,
    dataSourceRef=_data_source,
    volumeAttributesClassName=_class_name,
)
