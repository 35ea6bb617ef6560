"""Confines what the ClusterRole `system:node` gives a kubelet to what concerns its own node.

RBAC can say "may read Secrets", but not "those that its pods use". This judges by the URL alone;
what a write contains is judged in `node_restriction.py`. A proxy's role is confined likewise, to
the Secrets that Ingresses name. Other roles are not.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from wherry.api.extensions import NODE_LEASE_NAMESPACE, SIMULATED_LABEL, SIMULATORS_GROUP
from wherry.api.kinds import (
    CLUSTER_ROLES,
    CONFIG_MAPS,
    INGRESS_CLASSES,
    INGRESSES,
    LEASES,
    NODES,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    PODS,
    SECRETS,
    SERVICE_ACCOUNTS,
)
from wherry.api.objects import Key, Object, dig, name_of
from wherry.api.selectors import Selector
from wherry.rules.ingresses import is_served, tls_secrets

from ..call import User
from ..target import Target
from .policy import Grant, RoleName
from .users import NODES_GROUP, is_simulator, node_of

if TYPE_CHECKING:
    from ..store.store import Store

NODE_ROLE = RoleName(CLUSTER_ROLES, Key("", "system:node"))
PROXY_ROLE = RoleName(CLUSTER_ROLES, Key("", "system:node-proxier"))
_READS = ("get", "list", "watch")
_USED_BY_PODS = {
    kind.resource
    for kind in (
        SECRETS,
        CONFIG_MAPS,
        PERSISTENT_VOLUME_CLAIMS,
        PERSISTENT_VOLUMES,
        SERVICE_ACCOUNTS,
    )
}


def is_confined(user: User, grant: Grant) -> bool:
    if grant.role == PROXY_ROLE:
        return True  # Whoever holds it: upstream's role of this name reads no Secret at all.
    return grant.role == NODE_ROLE and (
        NODES_GROUP in user.groups or SIMULATORS_GROUP in user.groups
    )


def objection(store: "Store", user: User, grant: Grant, target: Target) -> str:
    """Why this kubelet or proxy may not do what its role allows. Empty if it may."""
    resource = f"{target.plural}.{target.group}" if target.group else target.plural
    if grant.role == PROXY_ROLE:
        is_open = resource != SECRETS.resource or _is_served_tls(store, target.key)
        return "" if is_open else "a proxy can only read the TLS Secrets of Ingresses, by name"
    if is_simulator(user):
        return _objection_to_simulator(store, resource, target)
    if not (node := node_of(user)):
        return f'unknown node for user "{user.name}"'
    unrelated = f"no relationship found between node '{node}' and this object"
    if resource == NODES.resource:
        if target.verb == "delete":  # Or it could shed its taints by registering again.
            return f"node '{node}' cannot delete a Node"
        if target.name == node or _is_plain_create(target):
            return ""
        verb = "read" if target.verb in _READS else "modify"
        others = f"'{target.name}'" if target.name else "all nodes"
        return f"node '{node}' cannot {verb} {others}, only its own Node object"
    if resource == LEASES.resource:
        own = target.name == node or _is_plain_create(target)
        return _lease_objection(target, own)
    if resource == PODS.resource:
        if target.verb in ("list", "watch"):
            own = target.fields.exact("spec.nodeName") == node
            return "" if own else "can only list/watch pods with spec.nodeName field selector"
        return "" if _node_of_pod(store, target) == node else unrelated
    if resource in _USED_BY_PODS:
        if not target.name:
            return "No Object name found"
        if target.verb not in _READS and not target.subresource:
            return "can only read resources of this type"
        return "" if _is_used_on(store, node, resource, target.key) else unrelated
    return ""


def asks_for_missing_pod(store: "Store", user: User, target: Target) -> bool:
    return (
        (target.group, target.plural) == ("", PODS.plural)
        and target.verb in ("get", "update", "patch", "delete")
        and bool(target.name and (node_of(user) or is_simulator(user)))
        and store.peek(PODS, target.key) is None
    )


def marks_simulated(labels: Mapping[str, str]) -> bool:
    return labels.get(SIMULATED_LABEL) == "true"


def _objection_to_simulator(store: "Store", resource: str, target: Target) -> str:
    not_simulated = f"a simulator can only act for Nodes labelled {SIMULATED_LABEL}=true"
    if resource in _USED_BY_PODS:
        return "a simulated pod runs nothing, and needs nothing of this type"
    if resource not in (NODES.resource, PODS.resource, LEASES.resource):
        return ""
    if resource != LEASES.resource and target.verb in _READS and not target.subresource:
        return ""
    name = _node_of_pod(store, target) if resource == PODS.resource else target.name
    node = store.entry(NODES, Key("", name))
    is_ours = node is not None and marks_simulated(node.labels)
    if resource == LEASES.resource:
        return _lease_objection(target, is_ours or _is_plain_create(target))
    is_new = resource == NODES.resource and node is None and target.verb != "deletecollection"
    return "" if is_new or is_ours else not_simulated


def _is_plain_create(target: Target) -> bool:
    """Its name is in the body, where admission checks it."""
    return target.verb == "create" and not target.name


def _lease_objection(target: Target, own: bool) -> str:
    if target.namespace != NODE_LEASE_NAMESPACE:
        return f'can only access leases in the "{NODE_LEASE_NAMESPACE}" system namespace'
    return "" if own else "can only access node lease with the same name as the requesting node"


def _node_of_pod(store: "Store", target: Target) -> str:
    pod = store.entry(PODS, target.key)
    return pod.fields["spec.nodeName"] if pod else ""


def _is_used_on(store: "Store", node: str, resource: str, key: Key) -> bool:
    if resource == PERSISTENT_VOLUMES.resource:
        # Any user can make a claim name a volume. Only the binder makes a volume name a claim.
        claim = dig(store.peek(PERSISTENT_VOLUMES, key), "spec.claimRef", {})
        resource = PERSISTENT_VOLUME_CLAIMS.resource
        key = Key(claim.get("namespace", ""), claim.get("name", ""))
    if not key.namespace or not key.name:
        return False
    pods = store.peek_all(PODS, key.namespace, Selector.equal_to({"spec.nodeName": node}))
    return any((resource, key.name) in references(pod) for pod in pods)


def _is_served_tls(store: "Store", secret: Key) -> bool:
    """Every node serves every Ingress of the built-in controller."""
    classes = store.peek_all(INGRESS_CLASSES)
    return all(secret) and any(
        secret in tls_secrets(ingress) and is_served(ingress, classes)
        for ingress in store.peek_all(INGRESSES, secret.namespace)
    )


def references(pod: Object) -> Iterator[tuple[str, str | None]]:
    """The resource and name of each object in its namespace that a pod needs in order to run."""
    secrets, config_maps = SECRETS.resource, CONFIG_MAPS.resource
    claims, spec = PERSISTENT_VOLUME_CLAIMS.resource, pod["spec"]
    yield SERVICE_ACCOUNTS.resource, spec.get("serviceAccountName")
    for pull_secret in spec.get("imagePullSecrets") or ():
        yield secrets, pull_secret.get("name")
    for group in "initContainers", "containers", "ephemeralContainers":
        for container in spec.get(group) or ():
            for source in container.get("envFrom") or ():
                yield secrets, dig(source, "secretRef.name")
                yield config_maps, dig(source, "configMapRef.name")
            for variable in container.get("env") or ():
                yield secrets, dig(variable, "valueFrom.secretKeyRef.name")
                yield config_maps, dig(variable, "valueFrom.configMapKeyRef.name")
    for volume in spec.get("volumes") or ():
        yield secrets, dig(volume, "secret.secretName")
        yield config_maps, dig(volume, "configMap.name")
        yield claims, dig(volume, "persistentVolumeClaim.claimName")
        if "ephemeral" in volume:
            yield claims, f"{name_of(pod)}-{volume.get('name')}"
        for source in dig(volume, "projected.sources", ()):
            yield secrets, dig(source, "secret.name")
            yield config_maps, dig(source, "configMap.name")
