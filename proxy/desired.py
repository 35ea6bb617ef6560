"""What this node's table should hold, kept equal to the caches. It does no I/O.

An event only notes what it concerns. `catch_up` then works out those parts alone, so a pod that
becomes ready costs one Service's worth of work however many Services there are.
"""

import logging
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from wherry.api.objects import Key, Object, dig, key_of, labels_of, name_of, namespace_of
from wherry.api.types import EndpointSlice, Namespace, NetworkPolicy, Node, Pod, Service
from wherry.client.cache import Cache, T
from wherry.rules import network_policy
from wherry.rules.network_policy import SYSTEM_NAMESPACE
from wherry.rules.pod_network import CLUSTER_DNS_ADDRESS, ingress_source

from . import routes
from .claims import Claims, Conflict
from .context import Settings
from .guards import Guards
from .health import HealthCheck, health_check
from .node_rules import node_entries
from .peers import Mesh, matters, member, mesh_of
from .policy_rules import gates
from .route_rules import dispatch, route_entries
from .routes import Claim, Here
from .table import Table

log = logging.getLogger(__name__)

SERVICE_LABEL = "kubernetes.io/service-name"


@dataclass(frozen=True)
class Caches:
    nodes: Cache[Node]
    namespaces: Cache[Namespace]
    pods: Cache[Pod]
    services: Cache[Service]
    slices: Cache[EndpointSlice]
    policies: Cache[NetworkPolicy]


class Warn(Protocol):
    def __call__(self, about: Object, reason: str, message: str) -> None: ...


class Desired:
    """`wake` is called when there is something to catch up with."""

    def __init__(
        self, caches: Caches, settings: Settings, warn: Warn, wake: Callable[[], None]
    ) -> None:
        self.table, self.claims = Table(), Claims()
        self.health_checks: dict[Key, HealthCheck] = {}
        self.udp_changes = 0  # A count, for whoever clears away the flows that they leave behind.
        self._caches, self._settings, self._warn, self._wake = caches, settings, warn, wake
        self._here, self._mesh = Here(settings.name, settings.address), Mesh()
        self._guards = Guards(self.table, settings.name)
        self._stale_services: set[Key] = set()
        self._stale_pods: set[Key] = set()
        self._stale_policies: set[Key] = set()
        self._mesh_is_stale, self._system_is_stale = False, True
        self._slices = caches.slices.index(_service_of)

        self.table.put("frame", [*dispatch(), *gates()])
        self.table.put("node", node_entries(self._mesh))
        self._claim("dns", routes.dns_claims())
        self._note(caches.services, self._stale_services, _itself)
        self._note(caches.slices, self._stale_services, _service_of)
        self._note(caches.pods, self._stale_pods, _itself)
        self._note(caches.policies, self._stale_policies, _itself)
        caches.nodes.listen(self._node_changed)
        caches.namespaces.listen(self._namespace_changed)

    def catch_up(self) -> None:
        if self._mesh_is_stale:
            self._update_mesh()
        for stale, update in (
            (self._stale_services, self._update_service),
            (self._stale_pods, self._update_pod),
            (self._stale_policies, self._update_policy),
        ):
            while stale:
                key = stale.pop()
                try:
                    update(key)
                except Exception:  # One bad object must not hold up the rules for all.
                    log.exception("cannot make rules for %s", key)
        if self._system_is_stale:
            self._update_system()
        self._guards.catch_up()

    def _note(
        self, cache: Cache[T], stale: set[Key], keys_for: Callable[[Object], Iterable[Key]]
    ) -> None:
        def changed(old: T | None, new: T | None) -> None:
            for state in filter(None, (old, new)):
                stale.update(keys_for(state))
            self._wake()

        cache.listen(changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if matters(old, new, self._settings.name):
            self._mesh_is_stale = True
            self._wake()

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if (namespace := new or old) and labels_of(old or {}) != labels_of(new or {}):
            self._stale_pods.update(map(key_of, self._caches.pods.in_namespace(name_of(namespace))))
            self._system_is_stale |= name_of(namespace) == SYSTEM_NAMESPACE
            self._wake()

    def _update_mesh(self) -> None:
        self._mesh = mesh_of(self._caches.nodes.all(), self._settings)
        self.table.put("node", node_entries(self._mesh))
        own = member(self._caches.nodes.get(Key("", self._here.name)))
        if own and own.zone != self._here.zone:
            self._here = self._here._replace(zone=own.zone)
            self._stale_services.update(map(key_of, self._caches.services.all()))
        self._mesh_is_stale, self._system_is_stale = False, True

    def _update_service(self, key: Key) -> None:
        service, slices = self._caches.services.get(key), self._slices[key]
        claims = routes.service_claims(service, slices, self._here) if service else []
        self._claim(("service", key), claims)
        self.health_checks.pop(key, None)
        if service and claims and (check := health_check(service, slices, self._here)):
            self.health_checks[key] = check

    def _update_pod(self, key: Key) -> None:
        pod, before = self._caches.pods.get(key), self._guards.party(key)
        party = network_policy.pod_party(pod, self._labels_of(key.namespace)) if pod else None
        if (guarded := party if party and party.uid else None) == before:
            return
        self._guards.put_party(key, guarded)
        if not any(each.node == self._here.name for each in (before, party) if each):
            return
        if pod and party and party.node == self._here.name:
            self._claim(("pod", key), routes.host_port_claims(pod, self._here))
            if party.address:
                self._warn_of_host_addresses(pod)
        else:
            self._claim(("pod", key), [])

    def _update_policy(self, key: Key) -> None:
        policy = self._caches.policies.get(key)
        self._guards.put_policy(key, network_policy.parse_policy(policy) if policy else None)

    def _update_system(self) -> None:
        system = self._labels_of(SYSTEM_NAMESPACE)
        ranges = filter(None, [self._mesh.own_range, *(x.pod_range for x in self._mesh.peers)])
        ingresses = [network_policy.ingress_party(ingress_source(x), system) for x in ranges]
        self._guards.put_system(network_policy.dns_party(CLUSTER_DNS_ADDRESS, system), ingresses)
        self._system_is_stale = False

    def _claim(self, owner: Hashable, claims: Iterable[Claim]) -> None:
        for frontend in self.claims.put(owner, claims):
            route = self.claims.routes.get(frontend)
            self.table.put(frontend, route_entries(frontend, route) if route else ())
            self.udp_changes += frontend.protocol == "udp"
        for conflict in self.claims.conflicts(owner):
            self._warn(conflict.loser.claimant, "AddressInUse", _describe(conflict))

    def _warn_of_host_addresses(self, pod: Pod) -> None:
        for port in routes.mapped_ports(pod):
            if not routes.is_offered(port, self._here):
                message = (
                    f"host port {port['hostPort']} is not opened: hostIP {port['hostIP']} is not "
                    f"the node's address. Leave hostIP out, or set it to {self._here.address}."
                )
                self._warn(pod, "HostPortNotOpened", message)

    def _labels_of(self, namespace: str) -> Mapping[str, str]:
        return labels_of(self._caches.namespaces.get(Key("", namespace)) or {})


def _describe(conflict: Conflict) -> str:
    winner = conflict.winner.claimant
    holder = f"{dig(winner, 'kind')} {key_of(winner)}" if winner else "the cluster's DNS"
    return f"{conflict.loser.frontend} already leads to {holder}. Choose another address or port."


def _itself(thing: Object) -> list[Key]:
    return [key_of(thing)]


def _service_of(part: Object) -> list[Key]:
    name = labels_of(part).get(SERVICE_LABEL)
    return [Key(namespace_of(part), name)] if name else []
