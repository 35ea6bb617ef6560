"""What an object costs under a ResourceQuota. Admission and the quota's controller both ask here.

Amounts are integers, in thousandths, under the names that a quota's `hard` uses.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fractions import Fraction
from typing import cast

from wherry.api.objects import Object, annotations_of, dig, is_deleting
from wherry.api.quantity import format_quantity, milli
from wherry.api.selectors import Requirement
from wherry.api.times import parse_time
from wherry.api.types import Pod

from .pods import is_finished
from .resources import pod_amounts, qos_class

Amounts = Mapping[str, int]

ONE = 1000
COMPUTE = ("cpu", "memory", "ephemeral-storage")
OF_A_CLASS = ".storageclass.storage.k8s.io/"
_CLAIMS = "persistentvolumeclaims"
_COUNTED_BY_NAME = (
    *("configmaps", _CLAIMS, "pods", "replicationcontrollers"),
    *("resourcequotas", "secrets", "services"),
)
_NEVER_COUNTED = (
    "events",
    "events.events.k8s.io",
    "localsubjectaccessreviews.authorization.k8s.io",
)
_VOLUME_CLASS = "VolumeAttributesClass"  # The one scope of claims. All others are of pods.


@dataclass(frozen=True)
class Usage:
    resource: str  # Such as `pods` or `deployments.apps`.
    amounts: Amounts
    scopes: Mapping[str, str] = field(default_factory=dict)  # Those it is in, each with its value.


def usage_of(resource: str, thing: Object, now: datetime) -> Usage:
    counts = {f"count/{resource}": ONE} | ({resource: ONE} if resource in _COUNTED_BY_NAME else {})
    if resource == "pods":
        pod, lapse = cast(Pod, thing), lapses_at(thing)
        if is_finished(pod) or (lapse and lapse <= now):
            return Usage(resource, {"count/pods": ONE}, _scopes_of_pod(pod))
        return Usage(resource, counts | dict(_of_pod(pod)), _scopes_of_pod(pod))
    if resource == _CLAIMS:
        volume_class = thing["spec"].get("volumeAttributesClassName")
        scopes = {_VOLUME_CLASS: volume_class} if volume_class else {}
        return Usage(resource, counts | _of_claim(thing), scopes)
    return Usage(resource, counts | (_of_service(thing["spec"]) if resource == "services" else {}))


def lapses_at(thing: Object) -> datetime | None:
    """When a deleted pod stops counting though it stays, as it does if its node is lost."""
    if not is_deleting(thing):
        return None
    grace = timedelta(seconds=thing["metadata"].get("deletionGracePeriodSeconds", 0))
    return parse_time(thing["metadata"]["deletionTimestamp"]) + grace


def resource_behind(name: str) -> str | None:
    """Whose objects a name in `hard` limits, if any's."""
    if name.startswith("count/"):
        resource = name.removeprefix("count/")
        return None if resource in _NEVER_COUNTED else resource
    if name in _COUNTED_BY_NAME:
        return name
    if name in ("services.nodeports", "services.loadbalancers"):
        return "services"
    if name == "requests.storage" or OF_A_CLASS in name:
        return _CLAIMS
    is_compute = name.removeprefix("limits.") in COMPUTE
    return "pods" if is_compute or name.startswith(("requests.", "hugepages-")) else None


def scopes_of(quota: Object) -> list[Requirement]:
    expressions = dig(quota, "spec.scopeSelector.matchExpressions", ())
    return [Requirement(name, "Exists") for name in dig(quota, "spec.scopes", ())] + [
        Requirement(each["scopeName"], each["operator"], frozenset(each.get("values", ())))
        for each in expressions
    ]


def is_within(scopes: list[Requirement], usage: Usage) -> bool:
    return all(
        usage.resource == (_CLAIMS if scope.key == _VOLUME_CLASS else "pods")
        and scope.matches(usage.scopes)
        for scope in scopes
    )


def shown(name: str, amount: int) -> str:
    """Bytes in whichever way is shorter, so that sums of `128Mi` and of `2G` both read well."""
    value = Fraction(amount, ONE)
    if name.endswith(("memory", "storage")) or "hugepages-" in name:
        return min(format_quantity(value, "binary"), format_quantity(value), key=len)
    return format_quantity(value)


def _of_pod(pod: Pod) -> Iterator[tuple[str, int]]:
    for name, amount in pod_amounts(pod["spec"], "requests").items():
        thousandths = amount if name == "cpu" else amount * ONE
        yield f"requests.{name}", thousandths
        if name in COMPUTE or name.startswith("hugepages-"):
            yield name, thousandths
    for name, amount in pod_amounts(pod["spec"], "limits").items():
        if name in COMPUTE:
            yield f"limits.{name}", amount if name == "cpu" else amount * ONE


def _scopes_of_pod(pod: Pod) -> dict[str, str]:
    spec = pod["spec"]
    scopes = {
        "Terminating" if "activeDeadlineSeconds" in spec else "NotTerminating": "",
        "BestEffort" if qos_class(spec) == "BestEffort" else "NotBestEffort": "",
    }
    if priority_class := spec.get("priorityClassName"):
        scopes["PriorityClass"] = priority_class
    if any(each.get("namespaces") or "namespaceSelector" in each for each in _affinity_terms(pod)):
        scopes["CrossNamespacePodAffinity"] = ""
    return scopes


def _affinity_terms(pod: Pod) -> Iterator[Object]:
    for side in ("podAffinity", "podAntiAffinity"):
        rules = dig(pod, f"spec.affinity.{side}", {})
        yield from rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        for each in rules.get("preferredDuringSchedulingIgnoredDuringExecution", ()):
            yield each["podAffinityTerm"]


def _of_service(spec: Object) -> dict[str, int]:
    is_balanced, ports = spec.get("type") == "LoadBalancer", spec.get("ports", ())
    if is_balanced and spec.get("allocateLoadBalancerNodePorts") is False:
        ports = [each for each in ports if each.get("nodePort")]
    node_ports = len(ports) if is_balanced or spec.get("type") == "NodePort" else 0
    return {"services.loadbalancers": is_balanced * ONE, "services.nodeports": node_ports * ONE}


def _of_claim(claim: Object) -> dict[str, int]:
    sizes = ("spec.resources.requests.storage", "status.allocatedResources.storage")
    amounts = {_CLAIMS: ONE, "requests.storage": max(milli(dig(claim, at, "0")) for at in sizes)}
    by_annotation = annotations_of(claim).get("volume.beta.kubernetes.io/storage-class")
    if storage_class := by_annotation or claim["spec"].get("storageClassName"):
        amounts |= {storage_class + OF_A_CLASS + name: each for name, each in amounts.items()}
    return amounts
