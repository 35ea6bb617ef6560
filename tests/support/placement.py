"""Bare pods and nodes, for tests of the scheduler and of node failure."""

from datetime import UTC, datetime, timedelta

from wherry.api.times import format_time

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def at(seconds):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def stamp(seconds):
    return format_time(at(seconds))


def a_node(name="a", labels=None, room=None, ready="True", boot="one", notes=None, **spec):
    room = {"cpu": "4", "memory": "8Gi", "pods": "110", **(room or {})}
    condition = {"type": "Ready", "status": ready, "lastTransitionTime": stamp(0)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {**_stored(name, {HOST: name, **(labels or {})}), "annotations": notes or {}},
        "spec": spec,
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [condition] if ready else [],
            "nodeInfo": {"bootID": boot},
        },
    }


def a_pod(name="p", labels=None, needs=None, ports=(), namespace="default", owner=None, **spec):
    container = {"name": "main", "image": "wherry/hello:1", "ports": list(ports)}
    container["resources"] = {"requests": needs or {}}
    metadata = {**_stored(name, labels or {}), "namespace": namespace}
    if owner:
        metadata["ownerReferences"] = [{"uid": owner, "controller": True}]
    spec = {"containers": [container], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def deleting(pod, grace_seconds=30):
    marks = {"deletionTimestamp": stamp(0), "deletionGracePeriodSeconds": grace_seconds}
    return {**pod, "metadata": {**pod["metadata"], **marks}}


def unstored(thing):
    """As a client would send it."""
    keys = "name", "namespace", "labels", "annotations", "finalizers"
    return {**thing, "metadata": {k: v for k, v in thing["metadata"].items() if k in keys}}


def taint(key, effect="NoSchedule", **more):
    return {"key": key, "effect": effect, **more}


def term(app, key=HOST, **more):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **more}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def away(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spread(app, key=ZONE, **more):
    return [{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term(app, key), **more}]


def _stored(name, labels):
    return {
        "name": name,
        "uid": f"uid-{name}",
        "labels": labels,
        "resourceVersion": "7",
        "creationTimestamp": stamp(-1000),
    }
