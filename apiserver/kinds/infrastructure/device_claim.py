"""ResourceClaim and its template: which devices a pod wants, and which it was given."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from wherry.api.kinds import NAMESPACES, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS
from wherry.api.objects import Json, Key, Object, dig, is_deleting, labels_of
from wherry.api.types import ResourceClaimTemplate, ResourceV1ResourceClaim

from ...admission.step import Change, step
from ...field_errors import FieldError, invalid, not_allowed, not_supported, refusal, required
from ...resource import AGE, NAME, Column, Part, Resource
from ..checks import (
    Needed,
    all_of,
    fields,
    is_dns_label,
    is_dns_subdomain,
    is_qualified_name,
    one_of,
    present,
)
from ..metadata import check_annotations, check_labels, is_label_value
from .device_class import (
    MOST_ITEMS,
    check_config,
    check_selectors,
    is_attribute_name,
)
from .device_status import request_names, validate_status
from .lists import at_most, unchanged, unique
from .unused import unused_in

ADMIN_LABEL = "resource.kubernetes.io/admin-access"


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
        for toleration in wish.get("tolerations", ()):
            toleration.setdefault("operator", "Equal")


def prepare(thing: Json, old: Object | None) -> None:
    for wish in _wishes(_spec_of(thing)[0]):
        wish.pop("capacity", None)  # Its feature gate is off.


def validate(new: Object, old: Object | None) -> Iterator[FieldError]:
    spec, at = _spec_of(new)
    names = request_names(spec)
    check = fields(
        requests=all_of(at_most(MOST_ITEMS, _request), unique("name")),
        constraints=at_most(MOST_ITEMS, all_of(fields(requests=names), _constraint)),
        config=at_most(MOST_ITEMS, all_of(fields(requests=names), check_config)),
    )
    yield from check(spec["devices"], f"{at}.devices")
    yield from _template_metadata(new["spec"].get("metadata", {}), "spec.metadata")
    yield from unchanged(new, old, "spec")


def _template_metadata(metadata: Object, at: str) -> Iterator[FieldError]:
    yield from fields(labels=check_labels, annotations=check_annotations)(metadata, at)
    for field in sorted(metadata.keys() - {"labels", "annotations"}):
        yield not_allowed(f"{at}.{field}", "cannot be set")


def _request(request: Object, at: str) -> Iterator[FieldError]:
    one = "exactly one of `exactly` or `firstAvailable` is required"
    if "exactly" in request and "firstAvailable" in request:
        yield invalid(at, None, f"{one}, but multiple fields are set")
    elif "exactly" not in request and "firstAvailable" not in request:
        yield required(at, one)
    ways = all_of(at_most(8, all_of(fields(name=is_dns_label), _wish)), unique("name"))
    yield from fields(name=is_dns_label, exactly=_wish, firstAvailable=ways)(request, at)


def _toleration(toleration: Object, at: str) -> Iterator[FieldError]:
    yield from fields(
        key=is_qualified_name,
        operator=one_of("Equal", "Exists"),
        effect=one_of("NoExecute", "NoSchedule"),
    )(toleration, at)
    if (value := toleration.get("value")) and toleration["operator"] == "Exists":
        yield invalid(f"{at}.value", value, "must be empty for operator `Exists`")
    elif value and toleration["operator"] == "Equal":
        yield from is_label_value(value, f"{at}.value")


def _constraint(constraint: Object, at: str) -> Iterator[FieldError]:
    if not (given := present(constraint, ("matchAttribute", "distinctAttribute"))):
        yield required(f"{at}.matchAttribute")
        return
    field = given[0]
    yield from is_attribute_name(constraint[field], f"{at}.{field}")
    if constraint[field] and "/" not in constraint[field]:
        yield invalid(f"{at}.{field}", constraint[field], "must include a domain")


def _wish(wish: Object, at: str) -> Iterator[FieldError]:
    yield from fields(deviceClassName=Needed(is_dns_subdomain), selectors=check_selectors)(wish, at)
    yield from at_most(16, _toleration)(wish.get("tolerations", ()), f"{at}.tolerations")
    mode, count = wish["allocationMode"], wish.get("count", 0)
    if mode not in ("All", "ExactCount"):
        yield not_supported(f"{at}.allocationMode", mode, ["All", "ExactCount"])
    elif mode == "All" and count:
        yield invalid(f"{at}.count", count, "must not be specified when allocationMode is 'All'")
    elif count < 0:
        yield invalid(f"{at}.count", count, "must be greater than zero")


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
