"""ResourceClaim and its template: which devices a pod wants, and which it was given."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from wherry.api.kinds import NAMESPACES, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS
from wherry.api.objects import Json, Key, Object, dig, is_deleting, labels_of
from wherry.api.types import ResourceClaimTemplate, ResourceV1ResourceClaim

from ...admission.step import Change, step
from ...field_errors import FieldError, invalid, not_allowed, not_supported, refusal, required
from ...resource import AGE, NAME, Column, Part, Resource
from ..addresses import is_network
from ..checks import (
    NEEDED,
    Check,
    Needed,
    all_of,
    chosen_from,
    fields,
    is_dns_label,
    is_dns_subdomain,
)
from ..metadata import check_annotations, check_labels
from ..podspec.placement import check_node_selector
from .csi import is_driver_name
from .device_class import (
    MOST_ITEMS,
    check_config,
    check_selectors,
    is_attribute_name,
    is_pool_name,
    is_raw_object,
)
from .lists import at_most, check_condition, no_longer_than, unchanged, unique
from .unused import unused_in

ADMIN_LABEL = "resource.kubernetes.io/admin-access"
_DEVICE = ("driver", "pool", "device")


def _spec_of(thing: Object) -> tuple[Json, str]:
    """A claim's spec, or that in a template, with its path."""
    return (
        (thing["spec"]["spec"], "spec.spec") if "spec" in thing["spec"] else (thing["spec"], "spec")
    )


def _requests(spec: Object) -> Sequence[Json]:
    return spec["devices"].get("requests") or ()


def _wishes(spec: Object) -> Iterator[Json]:
    """Each way in which a request can be met."""
    for request in _requests(spec):
        yield from [request["exactly"]] if "exactly" in request else ()
        yield from request.get("firstAvailable", ())


def default(thing: Json) -> None:
    for wish in _wishes(_spec_of(thing)[0]):
        if wish.setdefault("allocationMode", "ExactCount") == "ExactCount":
            wish.setdefault("count", 1)


def prepare(thing: Json, old: Object | None) -> None:
    """The feature gates of these fields are off."""
    spec, _ = _spec_of(thing)
    for wish in _wishes(spec):
        wish.pop("capacity", None)
        wish.pop("tolerations", None)
    for constraint in spec["devices"].get("constraints", ()):
        constraint.pop("distinctAttribute", None)


def validate(new: Object, old: Object | None) -> Iterator[FieldError]:
    spec, at = _spec_of(new)
    names = _request_names(spec)
    check = fields(
        requests=all_of(at_most(MOST_ITEMS, _request), unique("name")),
        constraints=at_most(MOST_ITEMS, fields(requests=names, matchAttribute=Needed(_full_name))),
        config=at_most(MOST_ITEMS, all_of(fields(requests=names), check_config)),
    )
    yield from check(spec["devices"], f"{at}.devices")
    check_metadata = fields(labels=check_labels, annotations=check_annotations)
    yield from check_metadata(new["spec"].get("metadata", {}), "spec.metadata")
    yield from unchanged(new, old, "spec")


def _request(request: Object, at: str) -> Iterator[FieldError]:
    yield from is_dns_label(request["name"], f"{at}.name")
    ways = fields(
        exactly=_wish,
        firstAvailable=all_of(at_most(8, all_of(fields(name=is_dns_label), _wish)), unique("name")),
    )
    if "exactly" in request and "firstAvailable" in request:
        why = (
            "exactly one of `exactly` or `firstAvailable` is required, but multiple fields are set"
        )
        yield invalid(at, None, why)
    elif "exactly" in request or "firstAvailable" in request:
        yield from ways(request, at)
    else:
        yield required(at, "exactly one of `exactly` or `firstAvailable` is required")


def _wish(wish: Object, at: str) -> Iterator[FieldError]:
    yield from fields(deviceClassName=Needed(is_dns_subdomain), selectors=check_selectors)(wish, at)
    mode, count = wish["allocationMode"], wish.get("count", 0)
    if mode not in ("All", "ExactCount"):
        yield not_supported(f"{at}.allocationMode", mode, ["All", "ExactCount"])
    elif mode == "All" and count:
        yield invalid(f"{at}.count", count, "must not be specified when allocationMode is 'All'")
    elif count < 0:
        yield invalid(f"{at}.count", count, "must be greater than zero")


def _full_name(name: str, at: str) -> Iterator[FieldError]:
    yield from is_attribute_name(name, at)
    if "/" not in name:
        yield invalid(at, name, "must include a domain")


def _request_name(spec: Object) -> Check:
    known = {request["name"] for request in _requests(spec)} | {
        f"{request['name']}/{way['name']}"
        for request in _requests(spec)
        for way in request.get("firstAvailable", ())
    }
    why = (
        "must be the name of a request in the claim or the name of a request and a subrequest "
        "separated by '/'"
    )
    return lambda name, at: () if name in known else [invalid(at, name, why)]


def _request_names(spec: Object) -> Check:
    return all_of(at_most(MOST_ITEMS, _request_name(spec)), unique())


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
        request=_request_name(spec),
        driver=is_driver_name,
        pool=Needed(is_pool_name),
        device=is_dns_label,
    )
    origin = fields(source=chosen_from("FromClaim", "FromClass"), requests=_request_names(spec))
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
    conditions=all_of(at_most(8, check_condition), unique("type")),
    data=is_raw_object,
    networkData=fields(
        interfaceName=no_longer_than(256),
        hardwareAddress=no_longer_than(128),
        ips=all_of(at_most(16, is_network), unique()),
    ),
)


@step("CREATE", kinds=[RESOURCE_CLAIMS, RESOURCE_CLAIM_TEMPLATES])
async def guard_admin_access(change: Change) -> None:
    """Such a claim reaches devices that others are using, so its namespace must allow that."""
    for index, request in enumerate(_requests(_spec_of(change.new)[0])):
        if not dig(request, "exactly.adminAccess"):
            continue
        namespace = await change.call.server.store.get(NAMESPACES, Key("", change.key.namespace))
        if labels_of(namespace or {}).get(ADMIN_LABEL) != "true":
            why = f"admin access to devices requires the `{ADMIN_LABEL}: true` label on the"
            at = f"spec.devices.requests[{index}].adminAccess"
            fault = not_allowed(at, f"{why} containing namespace")
            raise refusal(change.kind, change.key.name, [fault])


def _state(claim: Object, now: datetime) -> str:
    states = ["deleted"] if is_deleting(claim) else []
    if "allocation" in claim["status"]:
        states += ["allocated", "reserved"] if "reservedFor" in claim["status"] else ["allocated"]
    return ",".join(states) or "pending"


RESOURCE_CLAIM = Resource[ResourceV1ResourceClaim](
    RESOURCE_CLAIMS,
    subresources=[Part("status", ["status"], validate_status)],
    default=default,
    prepare=prepare,
    validate=validate,
    warn=unused_in,
    returns_deleted=True,
    columns=[NAME, Column("State", _state), AGE],
)
RESOURCE_CLAIM_TEMPLATE = Resource[ResourceClaimTemplate](
    RESOURCE_CLAIM_TEMPLATES,
    default=default,
    prepare=prepare,
    validate=validate,
    warn=unused_in,
    returns_deleted=True,
)
