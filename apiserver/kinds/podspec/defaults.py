"""The values that a pod's spec gets where it gives none."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

from wherry.api.objects import Json, Object
from wherry.api.quantity import format_quantity, milli, parse_quantity
from wherry.api.types import PodSpec
from wherry.rules.resources import format_amount, pod_amounts

CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")
PROBES = ("livenessProbe", "readinessProbe", "startupProbe")

_FILE_MODE = {"defaultMode": 0o644}
_OF_VOLUMES: Mapping[str, Object] = {
    "configMap": _FILE_MODE,
    "secret": _FILE_MODE,
    "downwardAPI": _FILE_MODE,
    "projected": _FILE_MODE,
    "hostPath": {"type": ""},
    "iscsi": {"iscsiInterface": "default"},
    "rbd": {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
    "scaleIO": {"storageMode": "ThinProvisioned", "fsType": "xfs"},
    "azureDisk": {
        "cachingMode": "ReadWrite",
        "fsType": "ext4",
        "readOnly": False,
        "kind": "Shared",
    },
}
_OF_PROBES = {
    "timeoutSeconds": 1,
    "periodSeconds": 10,
    "successThreshold": 1,
    "failureThreshold": 3,
}
_IMAGE = re.compile(
    r"(?:(?:[a-zA-Z0-9][-a-zA-Z0-9.]*+|\[[0-9a-fA-F:]+\])(?::[0-9]+)?/)?"  # The registry,
    r"[a-z0-9]++(?:(?:[./]|__?|-+)[a-z0-9]++)*+"  # the repository,
    r"(?::(?P<tag>\w[-\w.]{0,127}))?(?P<digest>@sha[0-9]+:[0-9a-f]{64,128})?",  # and the version.
    re.ASCII,
)


def default_spec(spec: Json) -> None:
    """The defaults that a template gets too."""
    spec.setdefault("restartPolicy", "Always")
    spec.setdefault("terminationGracePeriodSeconds", 30)
    spec.setdefault("dnsPolicy", "ClusterFirst")
    spec.setdefault("securityContext", {})
    spec.setdefault("schedulerName", "default-scheduler")
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account
    for container in containers_in(spec):
        _default_container(container)
    for volume in spec.get("volumes", ()):
        _default_volume(volume)
    if "overhead" in spec:
        round_up(spec["overhead"])
    if "resources" in spec:
        _round_resources(spec["resources"])


def default_pod_spec(spec: Json) -> None:
    """A pod gets more: those that, stored in a template, would not follow a later edit of it."""
    default_spec(spec)
    spec.setdefault("enableServiceLinks", True)
    if spec["terminationGracePeriodSeconds"] < 0:
        spec["terminationGracePeriodSeconds"] = 1
    for container in containers_in(spec, CONTAINER_LISTS[:2]):
        resources = container["resources"]
        if "limits" in resources:
            resources["requests"] = resources["limits"] | resources.get("requests", {})
        if "hostNetwork" in spec:
            for port in container.get("ports", ()):
                if port["containerPort"]:
                    port.setdefault("hostPort", port["containerPort"])
    if "resources" in spec:
        _default_pod_resources(spec)


def containers_in(spec: Object, lists: tuple[str, ...] = CONTAINER_LISTS) -> Iterator[Any]:
    """Also of a spec that is not valid yet, whose `containers` may be null."""
    for name in lists:
        yield from spec.get(name) or ()


def only_containers(spec: Object) -> PodSpec:
    """The spec without what overrides or adds to its containers' resources."""
    return {
        "initContainers": spec.get("initContainers", ()),
        "containers": spec.get("containers") or (),
    }


def pull_policy(image: str) -> str:
    """`latest`, said or implied, moves, and so is pulled each time."""
    parts = _IMAGE.fullmatch(image)
    moves = parts and (parts["tag"] == "latest" or not (parts["tag"] or parts["digest"]))
    return "Always" if moves else "IfNotPresent"


def round_up(amounts: Json) -> None:
    """No resource is counted in less than thousandths."""
    for name, amount in amounts.items():
        amounts[name] = _to_thousandths(amount)


@lru_cache(maxsize=1024)
def _to_thousandths(amount: str) -> str:
    if (parse_quantity(amount) * 1000).denominator == 1:
        return amount
    sign = -1 if amount.startswith("-") else 1
    rounded = Fraction(sign * milli(amount.lstrip("-")), 1000)
    return format_quantity(rounded, "exponent" if "e" in amount else "decimal")


def _default_container(container: Json) -> None:
    if "imagePullPolicy" not in container:
        container["imagePullPolicy"] = pull_policy(container.get("image", ""))
    container.setdefault("terminationMessagePath", "/dev/termination-log")
    container.setdefault("terminationMessagePolicy", "File")
    for port in container.get("ports", ()):
        port.setdefault("protocol", "TCP")
    for variable in container.get("env", ()):
        if "valueFrom" in variable:
            _default_field_ref(variable["valueFrom"])
    if container["resources"]:
        _round_resources(container["resources"])
    for name in PROBES:
        if name in container:
            container[name] = _OF_PROBES | container[name]
            _default_handler(container[name])
    if "lifecycle" in container:
        for hook in ("postStart", "preStop"):
            _default_handler(container["lifecycle"].get(hook, {}))


def _default_handler(handler: Json) -> None:
    if "httpGet" in handler:
        handler["httpGet"].setdefault("path", "/")
        handler["httpGet"].setdefault("scheme", "HTTP")
    if "grpc" in handler and handler["grpc"].get("service") is None:
        handler["grpc"]["service"] = ""


def _default_field_ref(source: Json) -> None:
    if "fieldRef" in source:
        source["fieldRef"].setdefault("apiVersion", "v1")


def _default_volume(volume: Json) -> None:
    if len(volume) == 1:  # Just a name.
        volume["emptyDir"] = {}
    for source in volume.keys() & _OF_VOLUMES.keys():
        volume[source] = {**_OF_VOLUMES[source], **volume[source]}
    projected = volume["projected"].get("sources") or () if "projected" in volume else ()
    for holder in (volume, *projected):
        if "downwardAPI" in holder:
            for item in holder["downwardAPI"].get("items", ()):
                _default_field_ref(item)
        if "serviceAccountToken" in holder:
            holder["serviceAccountToken"].setdefault("expirationSeconds", 3600)
    if "ephemeral" in volume and (claim := volume["ephemeral"].get("volumeClaimTemplate")):
        claim["spec"].setdefault("volumeMode", "Filesystem")
        _round_resources(claim["spec"]["resources"])


def _round_resources(resources: Json) -> None:
    for side in ("limits", "requests"):
        if side in resources:
            round_up(resources[side])


def _default_pod_resources(spec: Json) -> None:
    """A pod with limits of its own requests what its containers do, or else those limits."""
    resources = spec["resources"]
    if not resources.get("limits") and not resources.get("requests"):
        return
    for name, amount in pod_amounts(only_containers(spec), "limits").items():
        if name.startswith("hugepages-") and name not in resources.get("requests", ()):
            resources.setdefault("limits", {}).setdefault(name, format_amount(name, amount))
    requests = resources.get("requests", {})
    if limits := resources.get("limits"):
        for name, amount in pod_amounts(only_containers(spec)).items():
            if name in ("cpu", "memory"):
                requests.setdefault(name, format_amount(name, amount))
        for name in filter(is_pod_level, limits):
            requests.setdefault(name, limits[name])
    if requests:
        resources["requests"] = requests


def is_pod_level(resource: str) -> bool:
    """Whether it can be set for a pod as a whole."""
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")
