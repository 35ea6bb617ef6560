"""Deployments, ReplicaSets and pods for the controllers' tests."""

from datetime import UTC, datetime, timedelta

from wherry.api.objects import controlled_by
from wherry.api.times import format_time

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def at(seconds):
    return NOW + timedelta(seconds=seconds)


def stored(kind, name, api_version="v1", **metadata):
    """The barest object as the API would return it."""
    given = {"name": name, "namespace": "ns", "uid": f"uid-{name}", "resourceVersion": "1"}
    given |= {"generation": 1, "creationTimestamp": format_time(NOW)}
    return {"apiVersion": api_version, "kind": kind, "metadata": given | metadata}


def template(version="1", **spec):
    containers = [{"name": "main", "image": "wherry/hello:1"}]
    labels = {"app": "web", "version": version}
    return {"metadata": {"labels": labels}, "spec": {"containers": containers, **spec}}


def workload_spec(replicas, **spec):
    selector = {"matchLabels": {"app": "web"}}
    return {"replicas": replicas, "selector": selector, "template": template(), **spec}


def rolling(surge, unavailable):
    limits = {"maxSurge": surge, "maxUnavailable": unavailable}
    return {"type": "RollingUpdate", "rollingUpdate": limits}


def a_deployment(replicas, **spec):
    spec = workload_spec(replicas, **{"progressDeadlineSeconds": 600, **spec})
    return stored("Deployment", "web", "apps/v1") | {"spec": spec}


def a_replica_set(replicas, name="web", **spec):
    return stored("ReplicaSet", name, "apps/v1") | {"spec": workload_spec(replicas, **spec)}


def a_pod(name, owner=None, *, node="n", phase="Running", ready=0, born=0, **metadata):
    """`ready` and `born` are seconds after NOW. `ready=None` is a pod that is not."""
    metadata = {"labels": template()["metadata"]["labels"], **metadata}
    if owner:
        metadata["ownerReferences"] = [controlled_by(owner)]
    status = {"phase": phase}
    if ready is not None:
        since = format_time(at(ready))
        status["conditions"] = [{"type": "Ready", "status": "True", "lastTransitionTime": since}]
    pod = stored("Pod", name, creationTimestamp=format_time(at(born)), **metadata)
    return pod | {"spec": {"nodeName": node}, "status": status}
