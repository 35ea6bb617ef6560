"""Claims, volumes and classes as the API stores them. `placement.unstored` makes them sendable."""

from support.placement import HOST, stamp

from wherry.rules.volumes import PROVISIONER

RWO = ["ReadWriteOnce"]


def a_claim(name="data", size="1Gi", namespace="default", notes=None, phase="Pending", **spec):
    asked = {"accessModes": RWO, "resources": {"requests": {"storage": size}}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {**_stored(name, notes), "namespace": namespace},
        "spec": {**asked, "volumeMode": "Filesystem", **spec},
        "status": {"phase": phase},
    }


def a_volume(name="v", size="1Gi", on=None, labels=None, notes=None, policy="Retain", **spec):
    usual = {"accessModes": RWO, "capacity": {"storage": size}, "volumeMode": "Filesystem"}
    if "local" not in spec:
        usual["hostPath"] = {"path": f"/tmp/{name}"}
    if on:
        term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [on]}]}
        usual["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {**_stored(name, notes), "labels": labels or {}},
        "spec": {**usual, "persistentVolumeReclaimPolicy": policy, **spec},
        "status": {"phase": "Pending"},
    }


def a_class(name="late", provisioner=PROVISIONER, waits=True, notes=None, **fields):
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": _stored(name, notes),
        "provisioner": provisioner,
        "reclaimPolicy": "Delete",
        "volumeBindingMode": "WaitForFirstConsumer" if waits else "Immediate",
        **fields,
    }


def using(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def scratch_volume(name="scratch"):
    spec = {"accessModes": RWO, "resources": {"requests": {"storage": "1Mi"}}}
    return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}


def _stored(name, notes):
    return {
        "name": name,
        "uid": f"uid-{name}",
        "annotations": notes or {},
        "resourceVersion": "7",
        "creationTimestamp": stamp(-1000),
    }
