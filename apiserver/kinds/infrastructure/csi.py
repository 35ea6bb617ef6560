"""What a CSI driver says of itself: CSIDriver, CSINode, CSIStorageCapacity and attributes."""

from collections.abc import Iterator, Sequence
from typing import Any

from wherry.api.kinds import (
    CSI_DRIVERS,
    CSI_NODES,
    CSI_STORAGE_CAPACITIES,
    VOLUME_ATTRIBUTES_CLASSES,
)
from wherry.api.names import dns_subdomain
from wherry.api.objects import Json, Object, dig
from wherry.api.types import CSIDriver, CSINode, CSIStorageCapacity, VolumeAttributesClass

from ...field_errors import FieldError, duplicate, invalid, not_allowed, required, too_long
from ...resource import AGE, NAME, Column, Resource
from ..checks import (
    NOT_NEGATIVE,
    all_of,
    each,
    fields,
    immutable,
    is_dns_subdomain,
    is_qualified_name,
    not_negative,
    one_of,
    repeats,
)
from ..metadata import check_selector
from ..reading import text_column
from ..storage.storage_class import check_parameters, is_provisioner
from .lists import unchanged, unique
from .unused import unused_in

UNSET = "<unset>"
_DRIVER_DEFAULTS = {
    "attachRequired": True,
    "podInfoOnMount": False,
    "storageCapacity": False,
    "fsGroupPolicy": "ReadWriteOnceWithFSType",
    "requiresRepublish": False,
    "seLinuxMount": False,
}


def is_driver_name(name: str, at: str) -> Iterator[FieldError]:
    if not name:
        yield required(at)
    if len(name) > 63:
        yield too_long(at, 63)
    yield from (invalid(at, name, problem) for problem in dns_subdomain(name.lower()))


def default_driver(driver: Json) -> None:
    driver["spec"] = _DRIVER_DEFAULTS | {"volumeLifecycleModes": ["Persistent"]} | driver["spec"]


def prepare_driver(driver: Json, old: CSIDriver | None) -> None:
    driver["spec"].pop("nodeAllocatableUpdatePeriodSeconds", None)  # Its feature gate is off.


def validate_driver(driver: CSIDriver, old: CSIDriver | None) -> Iterator[FieldError]:
    spec = driver["spec"]
    yield from _check_driver(spec, "spec")
    for mode in spec["volumeLifecycleModes"]:
        yield from one_of("Persistent", "Ephemeral")(mode, "spec.volumeLifecycleModes")
    if old:
        was = old["spec"]["attachRequired"]
        yield from immutable(spec["attachRequired"], was, "spec.attachedRequired")
        yield from unchanged(spec, old["spec"], "volumeLifecycleModes", at="spec.")


def _token_lifetime(seconds: int, at: str) -> Iterator[FieldError]:
    if seconds < 600:
        yield invalid(at, seconds, "may not specify a duration less than 10 minutes")
    if seconds > 2**32:
        yield invalid(at, seconds, "may not specify a duration larger than 2^32 seconds")


_check_driver = fields(
    fsGroupPolicy=one_of("File", "None", "ReadWriteOnceWithFSType"),
    tokenRequests=all_of(unique("audience"), each(fields(expirationSeconds=_token_lifetime))),
)


def validate_node(node: CSINode, old: CSINode | None) -> Iterator[FieldError]:
    drivers: Sequence[Object] = node["spec"].get("drivers") or ()
    before = {driver["name"]: driver for driver in dig(old, "spec.drivers") or ()}
    for index, driver in enumerate(drivers):
        yield from _node_driver(driver, f"spec.drivers[{index}]")
        if before.get(driver["name"], driver) != driver:
            yield invalid("spec.drivers", driver, "field is immutable")
    yield from unique("name")(drivers, "spec.drivers")


def _node_driver(driver: Object, at: str) -> Iterator[FieldError]:
    yield from is_driver_name(driver["name"], f"{at}.name")
    if not (node_id := driver["nodeID"]):
        yield required(f"{at}.nodeID")
    elif len(node_id) > 256:
        yield invalid(f"{at}.nodeID", node_id, "must be 256 characters or less")
    yield from not_negative(dig(driver, "allocatable.count", 0), f"{at}.allocatable.count")
    keys = driver.get("topologyKeys") or ()
    yield from (duplicate(at, key) for _, key in repeats(keys))
    for key in keys:
        yield from is_qualified_name(key, at) if key else [required(at)]


def validate_capacity(
    capacity: CSIStorageCapacity, old: CSIStorageCapacity | None
) -> Iterator[FieldError]:
    yield from check_selector(capacity.get("nodeTopology", {}), "nodeTopology")
    yield from is_dns_subdomain(capacity["storageClassName"], "storageClassName")
    if (amount := capacity.get("capacity", "")).startswith("-"):
        yield invalid("capacity", amount, NOT_NEGATIVE)
    yield from unchanged(capacity, old, "nodeTopology", "storageClassName")


def validate_attributes(new: Object, old: Object | None) -> Iterator[FieldError]:
    yield from is_provisioner(new["driverName"], "driverName")
    if not (parameters := new.get("parameters", {})):
        yield required("parameters", "must contain at least one key/value pair")
    yield from check_parameters(parameters)
    for field in "driverName", "parameters":
        if old and new.get(field) != old.get(field):
            yield not_allowed(field, f"updates to {field} are forbidden.")


def _flag(name: str, field: str) -> Column[Any]:
    return Column(name, lambda driver, _: driver["spec"][field], "boolean")


def _audiences(driver: CSIDriver) -> str:
    requests = driver["spec"].get("tokenRequests")
    return ",".join(request["audience"] for request in requests) if requests else UNSET


CSI_DRIVER = Resource[CSIDriver](
    CSI_DRIVERS,
    default=default_driver,
    prepare=prepare_driver,
    validate=validate_driver,
    warn=unused_in,
    update_needs_version=True,
    returns_deleted=True,
    columns=[
        NAME,
        _flag("AttachRequired", "attachRequired"),
        _flag("PodInfoOnMount", "podInfoOnMount"),
        _flag("StorageCapacity", "storageCapacity"),
        Column("TokenRequests", lambda driver, _: _audiences(driver)),
        _flag("RequiresRepublish", "requiresRepublish"),
        Column("Modes", lambda driver, _: ",".join(driver["spec"]["volumeLifecycleModes"])),
        AGE,
    ],
)
CSI_NODE = Resource[CSINode](
    CSI_NODES,
    validate=validate_node,
    warn=unused_in,
    update_needs_version=True,
    returns_deleted=True,
    columns=[
        NAME,
        Column("Drivers", lambda node, _: len(node["spec"].get("drivers") or ()), "integer"),
        AGE,
    ],
)
CSI_STORAGE_CAPACITY = Resource[CSIStorageCapacity](
    CSI_STORAGE_CAPACITIES,
    validate=validate_capacity,
    warn=unused_in,
    update_needs_version=True,
    columns=[
        NAME,
        Column("Created At", lambda each, _: dig(each, "metadata.creationTimestamp", ""), "date"),
    ],
)
VOLUME_ATTRIBUTES_CLASS = Resource[VolumeAttributesClass](
    VOLUME_ATTRIBUTES_CLASSES,
    short_names=["vac"],
    validate=validate_attributes,
    warn=unused_in,
    returns_deleted=True,
    columns=[NAME, text_column("DriverName", "driverName"), AGE],
)
