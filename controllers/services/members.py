"""Which pods each Service selects, and what each is as an endpoint.

This is kept current change by change: a pod's change looks at the Services that select it, or
did, and wakes a loop only if the pod as an endpoint has changed.
"""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from wherry.api.objects import (
    Json,
    Key,
    Object,
    is_deleting,
    key_of,
    labels_of,
    name_of,
    uid_of,
)
from wherry.api.selectors import NOTHING, Selector
from wherry.api.types import Node, Pod, Service
from wherry.client.cache import Cache
from wherry.client.selecting import Selectors, selected
from wherry.rules.endpoints import selector_of, target_port
from wherry.rules.fencing import runs_nothing
from wherry.rules.pods import is_finished, is_ready, node_name

from ..nodes.pod_status import its_node

ZONE_LABEL = "topology.kubernetes.io/zone"


class Member(NamedTuple):
    endpoint: Object  # As an EndpointSlice lists it.
    ports: list[Json]  # A named target port can be another number in each pod.


def member(service: Service, pod: Pod, node: Node | None) -> Member | None:
    """None while the pod has no address, and once it has ended: the address may be reused."""
    address = pod.get("status", {}).get("podIP")
    if not address or ":" in address or is_finished(pod):
        return None
    # A dead node's pods are out at once, before anyone has corrected their status.
    is_lost = runs_nothing(node) if node else bool(node_name(pod))
    serving, terminating = is_ready(pod) and not is_lost, is_deleting(pod)
    regardless = service["spec"].get("publishNotReadyAddresses", False) and not is_lost
    is_named = pod["spec"].get("subdomain") == name_of(service)
    optional = {
        "hostname": pod["spec"].get("hostname") if is_named else None,
        "nodeName": node_name(pod),
        "zone": labels_of(node or {}).get(ZONE_LABEL),
    }
    endpoint = {
        "addresses": [address],
        "conditions": {
            "ready": regardless or (serving and not terminating),
            "serving": serving,
            "terminating": terminating,
        },
        "targetRef": {"kind": "Pod", **key_of(pod)._asdict(), "uid": uid_of(pod)},
        **{field: value for field, value in optional.items() if value},
    }
    return Member(endpoint, list(_ports(service, pod)))


class Members:
    def __init__(
        self,
        services: Cache[Service],
        pods: Cache[Pod],
        nodes: Cache[Node],
        on_change: Callable[[Key], object],
    ) -> None:
        self._nodes, self._on_change = nodes, on_change
        self._pods, self._selecting = pods, Selectors(services, _selector)
        self._pods_on = pods.index(its_node)
        self._members: dict[Key, dict[str, Member]] = {}  # By Service, then by the pod's name.
        services.listen(self._service_changed)
        pods.listen(self._pod_changed)
        nodes.listen(self._node_changed)

    def of(self, service: Key) -> Collection[Member]:
        return self._members.get(service, {}).values()

    def _service_changed(self, old: Service | None, new: Service | None) -> None:
        if old and new and old["spec"] == new["spec"]:
            return
        self._members.pop(key_of(new or old or {}), None)
        if new and selector_of(new):
            for pod in selected(self._pods, key_of(new).namespace, _selector(new)):
                self._set(new, name_of(pod), self._member(new, pod))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and not (new and labels_of(old) == labels_of(new)):
            for service in self._selecting.of(old):
                if not (new and _selector(service).matches(labels_of(new))):
                    self._set(service, name_of(old), None)
        if new:
            for service in self._selecting.of(new):
                self._set(service, name_of(new), self._member(service, new))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if _standing(old) != _standing(new):
            for pod in self._pods_on[name_of(new or old or {})]:
                self._pod_changed(pod, pod)

    def _member(self, service: Service, pod: Pod) -> Member | None:
        return member(service, pod, self._nodes.get(Key("", node_name(pod))))

    def _set(self, service: Service, pod: str, new: Member | None) -> None:
        members = self._members.setdefault(key_of(service), {})
        if members.get(pod) == new:
            return
        if new:
            members[pod] = new
        else:
            del members[pod]
        self._on_change(key_of(service))


def _ports(service: Service, pod: Pod) -> Iterator[Json]:
    for port in service["spec"].get("ports", ()):
        if number := target_port(port, pod):
            found: Json = {"name": port.get("name", ""), "port": number}
            found["protocol"] = port["protocol"]
            if "appProtocol" in port:
                found["appProtocol"] = port["appProtocol"]
            yield found


def _selector(service: Service) -> Selector:
    return Selector.equal_to(labels) if (labels := selector_of(service)) else NOTHING


def _standing(node: Node | None) -> object:
    return node and (runs_nothing(node), labels_of(node).get(ZONE_LABEL))
