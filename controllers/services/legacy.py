"""The Endpoints object of a Service with a selector, for clients that know no EndpointSlices."""

from collections.abc import Hashable, Iterable

from wherry.api.objects import Json, annotations_of, key_of, labels_of
from wherry.api.types import Endpoints, Service

from .members import Member
from .sources import inherited_labels

MANAGED_BY = ("endpoints.kubernetes.io/managed-by", "endpoint-controller")
OVER_CAPACITY = "endpoints.kubernetes.io/over-capacity"
MOST_ADDRESSES = 1000


def plan(service: Service, members: Iterable[Member], old: Endpoints | None) -> Json | None:
    """The object to write, unless it is as it should be."""
    has_ports = "ports" in service["spec"]
    listed = [each for each in members if _is_listed(each) and (each.ports or not has_ports)]
    listed.sort(key=lambda each: (not _is_ready(each), each.endpoint["targetRef"]["name"]))
    notes = {k: v for k, v in annotations_of(old or {}).items() if k != OVER_CAPACITY}
    if len(listed) > MOST_ADDRESSES:
        notes[OVER_CAPACITY] = "truncated"
    metadata = {
        **(old["metadata"] if old else key_of(service)._asdict()),
        "labels": inherited_labels(service) | dict([MANAGED_BY]),
        "annotations": notes,
    }
    new = _without_empty(
        {
            **(old or {}),
            "metadata": _without_empty(metadata),
            "subsets": _subsets(listed[:MOST_ADDRESSES]),
        }
    )
    return None if new == dict(old or {}) else new


def is_ours(endpoints: Endpoints) -> bool:
    return MANAGED_BY in labels_of(endpoints).items()


def _subsets(members: Iterable[Member]) -> list[Json]:
    subsets: dict[Hashable, Json] = {}
    for each in members:
        shape = tuple((port["name"], port["port"]) for port in each.ports)
        if shape not in subsets:
            subsets[shape] = _without_empty({"ports": list(map(_without_empty, each.ports))})
        address = {name: each.endpoint.get(name) for name in ("hostname", "nodeName", "targetRef")}
        address["ip"] = each.endpoint["addresses"][0]
        where = "addresses" if _is_ready(each) else "notReadyAddresses"
        subsets[shape].setdefault(where, []).append(_without_empty(address))
    return list(subsets.values())


def _is_ready(member: Member) -> bool:
    return bool(member.endpoint["conditions"]["ready"])


def _is_listed(member: Member) -> bool:
    """This kind cannot say "terminating", so such a pod is left out."""
    return _is_ready(member) or not member.endpoint["conditions"]["terminating"]


def _without_empty(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
