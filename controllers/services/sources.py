"""What a Service's slices should hold: the pods it selects, or else its hand-made Endpoints."""

from collections.abc import Iterable, Iterator
from ipaddress import ip_address

from wherry.api.objects import (
    Json,
    Object,
    annotations_of,
    controlled_by,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
)
from wherry.api.types import EndpointAddress, Endpoints, Service
from wherry.rules.endpoints import (
    MANAGED_BY_LABEL,
    SERVICE_NAME_LABEL,
    SKIP_MIRROR_LABEL,
    selector_of,
)

from .members import Member
from .slices import Entry, Wanted

SELECTING = "endpointslice-controller.k8s.io"
MIRRORING = "endpointslicemirroring-controller.k8s.io"
HEADLESS_LABEL = "service.kubernetes.io/headless"
MOST_MIRRORED = 1000  # Of each subset.
_LOCK_ANNOTATION = "control-plane.alpha.kubernetes.io/leader"
_NOT_COPIED = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "endpoints.kubernetes.io/last-change-trigger-time",
)


def wanted_slices(
    service: Service | None, members: Iterable[Member], endpoints: Endpoints | None
) -> Wanted:
    if service and selector_of(service):
        entries = (Entry("IPv4", each.ports, each.endpoint) for each in members)
        metadata = _metadata(service, inherited_labels(service), SELECTING)
        return Wanted(metadata, entries, at_least_one=True)
    if service and endpoints and is_mirrored(service, endpoints):
        notes = {k: v for k, v in annotations_of(endpoints).items() if k not in _NOT_COPIED}
        metadata = _metadata(endpoints, labels_of(endpoints), MIRRORING)
        return Wanted({**metadata, "annotations": notes}, _mirrored(endpoints))
    return Wanted({}, ())


def is_mirrored(service: Service, endpoints: Endpoints) -> bool:
    return not (
        service["spec"].get("type") == "ExternalName"
        or labels_of(endpoints).get(SKIP_MIRROR_LABEL) == "true"
        or _LOCK_ANNOTATION in annotations_of(endpoints)
        or is_deleting(endpoints)
    )


def inherited_labels(service: Service) -> dict[str, str]:
    labels = {name: value for name, value in labels_of(service).items() if name != HEADLESS_LABEL}
    return labels | ({HEADLESS_LABEL: ""} if service["spec"].get("clusterIP") == "None" else {})


def _metadata(owner: Object, labels: Object, manager: str) -> Json:
    metadata: Json = {
        "namespace": namespace_of(owner),
        "generateName": f"{name_of(owner)}-",
        "labels": {**labels, SERVICE_NAME_LABEL: name_of(owner), MANAGED_BY_LABEL: manager},
    }
    if not is_deleting(owner):  # Else we would undo an orphaning.
        metadata["ownerReferences"] = [controlled_by(owner)]
    return metadata


def _mirrored(endpoints: Endpoints) -> Iterator[Entry]:
    for subset in endpoints.get("subsets", ()):
        ports = [{"name": "", **port} for port in subset.get("ports", ())]
        addresses = [(each, True) for each in subset.get("addresses", ())]
        addresses += [(each, False) for each in subset.get("notReadyAddresses", ())]
        for address, ready in addresses[:MOST_MIRRORED]:
            family, text = _canonical(address["ip"])
            endpoint = {"addresses": [text], "conditions": {"ready": ready}, **_details(address)}
            yield Entry(family, ports, endpoint)


def _details(address: EndpointAddress) -> Json:
    return {name: value for name, value in address.items() if name != "ip"}


def _canonical(text: str) -> tuple[str, str]:
    """Endpoints may spell an address as `010.0.0.1` or `::ffff:10.0.0.1`."""
    head, colon, last = text.rpartition(":")
    if "." in last:
        last = ".".join(str(int(number)) for number in last.split("."))
    address = ip_address(head + colon + last)
    address = getattr(address, "ipv4_mapped", None) or address
    return f"IPv{address.version}", str(address)
