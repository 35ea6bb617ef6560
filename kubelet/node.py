"""This node's own Node object: registering it, keeping its status true, and its Lease.

The status is written only when the API's differs from ours, which also undoes a controller's
"NotReady". That the node lives is told by the Lease alone, which waits for nothing else.
"""

import asyncio
import logging
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from wherry import KUBERNETES_VERSION
from wherry.api import times
from wherry.api.errors import ApiError, Conflict, NotFound
from wherry.api.extensions import NODE_LEASE_NAMESPACE, SIMULATED_LABEL
from wherry.api.kinds import LEASES, NODES
from wherry.api.objects import (
    Json,
    Key,
    condition,
    conditions_of,
    dig,
    labels_of,
    name_of,
    status_update,
    uid_of,
    with_condition,
)
from wherry.api.types import Node
from wherry.client.asynchronous import Client
from wherry.client.backoff import Backoff

from .context import Settings
from .runtime import Machine

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS, LEASE_SECONDS = 10, 40
RETRY = Backoff(first_seconds=0.05, most_seconds=1, jitter=0.5)
CALM = {
    "MemoryPressure": ("KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    "DiskPressure": ("KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    "PIDPressure": ("KubeletHasSufficientPID", "kubelet has sufficient PID available"),
}
PRESSED = {
    "MemoryPressure": ("KubeletHasInsufficientMemory", "kubelet has insufficient memory available"),
    "DiskPressure": ("KubeletHasDiskPressure", "kubelet has disk pressure"),
}


@dataclass(frozen=True)
class Troubles:
    not_ready: str = ""  # Why.
    pressures: Collection[str] = ()


def node_status(
    node: Node, settings: Settings, machine: Machine, troubles: Troubles, now: datetime
) -> Json:
    extended = {name: q for name, q in dig(node, "status.capacity", {}).items() if "/" in name}
    capacity = {**extended, **machine.capacity, **settings.capacity}
    wanted = [
        (type_, "True", *PRESSED[type_]) if type_ in troubles.pressures else (type_, "False", *calm)
        for type_, calm in CALM.items()
    ]
    problem = troubles.not_ready
    if not dig(node, "spec.podCIDR") and SIMULATED_LABEL not in settings.labels:
        problem = problem or "the pod network is not ready: the Node has no spec.podCIDR yet"
    if problem:
        wanted.append(("Ready", "False", "KubeletNotReady", problem))
    else:
        wanted.append(("Ready", "True", "KubeletReady", "kubelet is posting ready status"))
    conditions = conditions_of(node)
    for values in wanted:
        new = dict(zip(("type", "status", "reason", "message"), values, strict=True))
        if not new.items() <= condition(node, new["type"]).items():
            new["lastHeartbeatTime"] = times.format_time(now)
            conditions = with_condition(conditions, new, now)
    info = {**dig(node, "status.nodeInfo", {}), **machine.info}
    return {
        **node.get("status", {}),
        "capacity": capacity,
        "allocatable": capacity,
        "conditions": conditions,
        "addresses": [
            {"type": "InternalIP", "address": settings.address},
            {"type": "Hostname", "address": settings.name},
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": settings.port}},
        "nodeInfo": info | {"kubeletVersion": KUBERNETES_VERSION, "kubeProxyVersion": ""},
    }


def node_labels(settings: Settings, machine: Machine) -> dict[str, str]:
    platform = {"os": machine.info["operatingSystem"], "arch": machine.info["architecture"]}
    return {
        "kubernetes.io/hostname": settings.name,
        **{f"{age}kubernetes.io/{key}": v for key, v in platform.items() for age in ("", "beta.")},
        **settings.labels,
    }


async def register(client: Client, settings: Settings, machine: Machine) -> Node:
    """Returns only once the API holds this boot's id. No pod may start before that."""
    failures = 0
    while True:
        try:
            node = await client.find(NODES, Key("", settings.name))
            if node is None:
                node = await client.create(NODES, _new_node(settings, machine))
            node = await _restore_identity(client, node, settings, machine)
            return await post_status(client, node, settings, machine, Troubles())
        except ApiError as error:
            failures += 1
            if failures % 30 == 1 and not isinstance(error, Conflict):
                log.warning("cannot register %s, will keep trying: %s", settings.name, error)
            await asyncio.sleep(RETRY.delay(failures))


async def post_status(
    client: Client, node: Node, settings: Settings, machine: Machine, troubles: Troubles
) -> Node:
    status = node_status(node, settings, machine, troubles, times.now())
    if status == dig(node, "status"):
        return node
    return await client.replace(NODES, status_update(node, status), subresource="status")


async def renew_lease(client: Client, node: Node) -> None:
    name = name_of(node)
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid_of(node)}
    spec = {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS}
    spec["renewTime"] = times.format_micro_time(times.now())
    key = Key(NODE_LEASE_NAMESPACE, name)
    lease = {"metadata": {**key._asdict(), "ownerReferences": [owner]}, "spec": spec}
    try:
        await client.patch(LEASES, key, lease)
    except NotFound:
        await client.create(LEASES, {"apiVersion": LEASES.api_version, "kind": "Lease", **lease})


def _new_node(settings: Settings, machine: Machine) -> Json:
    spec = {"providerID": settings.provider_id, "taints": settings.taints}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": settings.name, "labels": node_labels(settings, machine)},
        "spec": {key: value for key, value in spec.items() if value},
        "status": node_status({}, settings, machine, Troubles(), times.now()),
    }


async def _restore_identity(
    client: Client, node: Node, settings: Settings, machine: Machine
) -> Node:
    """A Node that someone else made, or changed while we were away, may lack these."""
    change: Json = {}
    if not (labels := node_labels(settings, machine)).items() <= labels_of(node).items():
        change["metadata"] = {"labels": labels}
    if settings.provider_id and not dig(node, "spec.providerID"):
        change["spec"] = {"providerID": settings.provider_id}
    return await client.patch(NODES, Key("", settings.name), change) if change else node
