"""`resourceclaims/status`: the devices that a scheduler chose, and what their drivers report."""

from collections.abc import Iterator

from wherry.api.objects import Object, dig, is_deleting

from ...field_errors import FieldError, invalid, not_allowed
from ..addresses import is_network
from ..checks import (
    NEEDED,
    Check,
    Needed,
    all_of,
    chosen_from,
    fields,
    is_dns_label,
)
from ..podspec.placement import check_node_selector
from .csi import is_driver_name
from .device_class import (
    MOST_ITEMS,
    check_config,
    is_pool_name,
    is_raw_object,
)
from .lists import at_most, check_condition, no_longer_than, unchanged, unique

_DEVICE = ("driver", "pool", "device")


def validate_status(new: Object, old: Object) -> Iterator[FieldError]:
    status, before = new["status"], old["status"]
    consumer = fields(resource=NEEDED, name=NEEDED, uid=NEEDED)
    yield from fields(reservedFor=all_of(at_most(256, consumer), unique("uid")))(status, "status")
    if consumers := status.get("reservedFor"):
        if "allocation" not in status:
            why = "may not be specified when `allocated` is not set"
            yield not_allowed("status.reservedFor", why)
        elif is_deleting(new) and any(c not in before.get("reservedFor", ()) for c in consumers):
            why = (
                "new entries may not be added while `deallocationRequested` or `deletionTimestamp`"
            )
            yield not_allowed("status.reservedFor", f"{why} are set")
    if "allocation" in status and "allocation" in before:
        yield from unchanged(status, before, "allocation", at="status.")
    elif "allocation" in status:
        yield from _allocation(new["spec"])(status["allocation"], "status.allocation")
    yield from _device_statuses(status)


def _allocation(spec: Object) -> Check:
    result = fields(
        request=request_name(spec),
        driver=is_driver_name,
        pool=Needed(is_pool_name),
        device=is_dns_label,
    )
    origin = fields(source=chosen_from("FromClaim", "FromClass"), requests=request_names(spec))
    devices = fields(
        results=at_most(MOST_ITEMS, result), config=at_most(64, all_of(origin, check_config))
    )
    return fields(devices=devices, nodeSelector=check_node_selector)


def _device_statuses(status: Object) -> Iterator[FieldError]:
    def identity(device: Object) -> str:
        return "/".join(device[part] for part in _DEVICE)

    allocated = set(map(identity, dig(status, "allocation.devices.results", ())))
    devices = status.get("devices", ())
    yield from unique(identity, "deviceID")(devices, "status.devices")
    for index, device in enumerate(devices):
        at = f"status.devices[{index}]"
        if identity(device) not in allocated:
            yield invalid(at, identity(device), "must be an allocated device in the claim")
        yield from _check_device_status(device, at)


_check_device_status = fields(
    driver=is_driver_name,
    pool=Needed(is_pool_name),
    device=is_dns_label,
    conditions=all_of(at_most(8, check_condition), unique("type")),
    data=is_raw_object,
    networkData=fields(
        interfaceName=no_longer_than(256),
        hardwareAddress=no_longer_than(128),
        ips=all_of(at_most(16, is_network), unique()),
    ),
)


def request_name(spec: Object) -> Check:
    requests = spec["devices"].get("requests") or ()
    known = {request["name"] for request in requests} | {
        f"{request['name']}/{way['name']}"
        for request in requests
        for way in request.get("firstAvailable", ())
    }
    why = (
        "must be the name of a request in the claim or the name of a request and a subrequest "
        "separated by '/'"
    )
    return lambda name, at: () if name in known else [invalid(at, name, why)]


def request_names(spec: Object) -> Check:
    return all_of(at_most(MOST_ITEMS, request_name(spec)), unique())
