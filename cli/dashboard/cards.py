"""An object as the page shows it: a few plain fields, and a level that gives it its colour.

A level only repeats the object's own status. To find the cause is the job of `why`.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

from wherry.api import kinds
from wherry.api.extensions import SIMULATED_LABEL
from wherry.api.objects import (
    Json,
    Object,
    condition,
    controller_of,
    dig,
    holds,
    is_deleting,
    labels_of,
)
from wherry.api.types import Ingress, Node, Pod
from wherry.rules import endpoints, pod_summary
from wherry.rules.ingresses import routes_of
from wherry.rules.nodes import readiness
from wherry.rules.pods import all_containers, is_ready, node_name, phase
from wherry.rules.resources import allocatable

Level = Literal["ok", "busy", "bad", "idle"]
_ON_ITS_WAY = ("Pending", "ContainerCreating", "PodInitializing", "Running", "SchedulingGated")


def card(kind: kinds.Kind[Object], thing: Object, now: datetime) -> Json:
    metadata = thing["metadata"]
    owner = controller_of(thing) or next(iter(metadata.get("ownerReferences", ())), None)
    shown = KINDS[kind](thing, now)
    if is_deleting(thing):
        shown |= _standing("busy", "Terminating") | {"ending": True}
    return {
        "uid": metadata["uid"],
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "namespace": metadata.get("namespace", ""),
        "name": metadata["name"],
        "owner": owner and {key: dig(owner, key) for key in ("uid", "apiVersion", "kind", "name")},
        **shown,
    }


def _standing(level: Level, text: str) -> Json:
    return {"level": level, "text": text}


def _pod(pod: Pod, now: datetime) -> Json:
    word = pod_summary.status_word(pod, now)
    standing = _standing("bad", word)
    if phase(pod) == "Succeeded":
        standing = _standing("idle", word)
    elif is_ready(pod):
        standing = _standing("ok", word)
    elif condition(pod, "PodScheduled").get("reason") == "Unschedulable":
        standing = _standing("bad", "Unschedulable")
    elif word in _ON_ITS_WAY or word.removeprefix("Init:")[:1].isdigit():
        standing = _standing("busy", "Not ready" if word == "Running" else word)
    names = [each["name"] for each in all_containers(pod["spec"])]
    main = pod["spec"]["containers"][0]["name"]
    return standing | {"node": node_name(pod), "containers": [*dict.fromkeys([main, *names])]}


def _node(node: Node, _: datetime) -> Json:
    standing = _standing("bad", "NotReady")
    if readiness(node) == "True":
        is_cordoned = dig(node, "spec.unschedulable")
        standing = _standing("busy", "Cordoned") if is_cordoned else _standing("ok", "Ready")
    room = allocatable(node)
    return standing | {
        "room": {"cpu": room["cpu"], "memory": room["memory"]},
        "simulated": SIMULATED_LABEL in labels_of(node),
        "taints": [*dict.fromkeys(each["key"] for each in dig(node, "spec.taints", ()))],
    }


def _counted(wanted: str, ready: str) -> Callable[[Object, datetime], Json]:
    def workload(thing: Object, _: datetime) -> Json:
        counts = {"desired": dig(thing, wanted, 0), "actual": dig(thing, ready, 0)}
        level: Level = "busy" if counts["actual"] != counts["desired"] else "ok"
        if holds(thing, "ReplicaFailure") or _fails(thing, "Progressing"):
            level = "bad"
        elif not any(counts.values()):
            level = "idle"
        return _standing(level, f"{counts['actual']} of {counts['desired']} ready") | counts

    return workload


def _job(job: Object, _: datetime) -> Json:
    counts = {"desired": dig(job, "spec.completions", 1), "actual": dig(job, "status.succeeded", 0)}
    if holds(job, "Failed"):
        return _standing("bad", "Failed") | counts
    level: Level = "idle" if holds(job, "Complete") or holds(job, "Suspended") else "ok"
    return _standing(level, f"{counts['actual']} of {counts['desired']} done") | counts


def _cron_job(cron_job: Object, _: datetime) -> Json:
    is_off = dig(cron_job, "spec.suspend")
    return (
        _standing("idle", "Suspended") if is_off else _standing("ok", cron_job["spec"]["schedule"])
    )


def _autoscaler(scaler: Object, _: datetime) -> Json:
    spec = scaler["spec"]
    is_stuck = _fails(scaler, "AbleToScale") or _fails(scaler, "ScalingActive")
    text = f"autoscaled {spec.get('minReplicas', 1)} to {spec['maxReplicas']}"
    return _standing("bad" if is_stuck else "ok", text) | {"target": spec["scaleTargetRef"]}


def _claim(claim: Object, _: datetime) -> Json:
    word = dig(claim, "status.phase", "Pending")
    return _standing("ok" if word == "Bound" else "bad" if word == "Lost" else "busy", word)


def _service(service: Object, _: datetime) -> Json:
    spec = service["spec"]
    ports = spec.get("ports", ())
    ways_in = [f"node port {each['nodePort']}" for each in ports if "nodePort" in each]
    for each in dig(service, "status.loadBalancer.ingress", ()):
        ways_in.append(f"load balancer {each.get('hostname') or each.get('ip')}")
    address = spec.get("externalName") or spec.get("clusterIP", "").replace("None", "headless")
    numbers = ", ".join(dict.fromkeys(str(each["port"]) for each in ports))
    text = f"{address}:{numbers}" if numbers else address
    return _standing("ok", text) | {"waysIn": ways_in, "selects": bool(spec.get("selector"))}


def _slice(endpoint_slice: Object, _: datetime) -> Json:
    backends = [
        {
            "pod": dig(each, "targetRef.uid"),
            "address": next(iter(each.get("addresses") or ()), ""),
            "ready": endpoints.is_ready(each),
        }
        for each in endpoint_slice.get("endpoints") or ()
    ]
    ready = sum(each["ready"] for each in backends)
    service = endpoints.service_of(endpoint_slice).name
    text = f"{ready} of {len(backends)} ready"
    return _standing("ok" if ready else "idle", text) | {"service": service, "backends": backends}


def _ingress(ingress: Ingress, _: datetime) -> Json:
    routes = [
        {
            "url": f"{each.host or '*'}/{'/'.join(each.segments)}",
            "service": each.backend.service.name,
        }
        for each in routes_of(ingress)
    ]
    return _standing("ok", ", ".join(each["url"] for each in routes)) | {"routes": routes}


def _fails(thing: Object, type_: str) -> bool:
    return condition(thing, type_).get("status") == "False"


_REPLICATED = _counted("spec.replicas", "status.readyReplicas")
KINDS: dict[kinds.Kind[Object], Callable[[Any, datetime], Json]] = {
    kinds.NODES: _node,
    kinds.PODS: _pod,
    kinds.DEPLOYMENTS: _REPLICATED,
    kinds.REPLICA_SETS: _REPLICATED,
    kinds.REPLICATION_CONTROLLERS: _REPLICATED,
    kinds.STATEFUL_SETS: _REPLICATED,
    kinds.DAEMON_SETS: _counted("status.desiredNumberScheduled", "status.numberReady"),
    kinds.JOBS: _job,
    kinds.CRON_JOBS: _cron_job,
    kinds.HORIZONTAL_POD_AUTOSCALERS: _autoscaler,
    kinds.PERSISTENT_VOLUME_CLAIMS: _claim,
    kinds.SERVICES: _service,
    kinds.ENDPOINT_SLICES: _slice,
    kinds.INGRESSES: _ingress,
}
