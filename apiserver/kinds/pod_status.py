"""`pods/status`: what a kubelet or a scheduler may report about a pod."""

from collections.abc import Iterator, Sequence

from wherry.api.objects import Json, Object
from wherry.api.types import Pod
from wherry.rules.pods import is_sidecar

from ..field_errors import FieldError, duplicate, invalid, not_allowed
from .addresses import is_ip, parse_ip
from .checks import between, is_dns_subdomain, is_qualified_name, repeats

_STATUS_LISTS = ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses")
_is_generation = between(0, 2**63, "must be a non-negative integer")
_OWN_CONDITIONS = frozenset(["PodScheduled", "Ready", "Initialized", "ContainersReady"])


def default_status(status: Json) -> None:
    """`podIP` is the first of `podIPs`. Where they disagree, the older field wins."""
    first = status["podIPs"][0]["ip"] if "podIPs" in status else ""
    if address := status.get("podIP"):
        if address != first:
            status["podIPs"] = [{"ip": address}]
    elif first:
        status["podIP"] = first


def prepare_status(pod: Json, old: Object) -> None:
    status, before = pod["status"], old["status"]
    for field in ("qosClass", "observedGeneration"):  # Older clients do not know these.
        if field in before:
            status.setdefault(field, before[field])
    seen = {c["type"]: c.get("observedGeneration") for c in before.get("conditions", ())}
    for condition in status.get("conditions", ()):
        if generation := seen.get(condition["type"]):
            condition.setdefault("observedGeneration", generation)
    status.pop("extendedResourceClaimStatus", None)  # The feature gates of these two are off.
    for field in _STATUS_LISTS:
        for container in status.get(field, ()):
            container.pop("allocatedResourcesStatus", None)
    pod["metadata"].pop("ownerReferences", None)  # A kubelet has no say in who owns a pod.
    if "ownerReferences" in old["metadata"]:
        pod["metadata"]["ownerReferences"] = old["metadata"]["ownerReferences"]


def validate_status(pod: Pod, old: Pod) -> Iterator[FieldError]:
    status: Object = pod["status"]
    before: Object = old["status"]
    for index, condition in enumerate(status.get("conditions", ())):
        if condition["type"] not in _OWN_CONDITIONS:
            yield from is_qualified_name(condition["type"], f"status.conditions[{index}].Type")
        if (generation := condition.get("observedGeneration", 0)) < 0:
            yield from _is_generation(generation, f"status.conditions[{index}].observedGeneration")
    if nominated := status.get("nominatedNodeName"):
        yield from is_dns_subdomain(nominated, "status.nominatedNodeName")
    yield from _is_generation(status.get("observedGeneration", 0), "status.observedGeneration")
    if status.get("qosClass") != before.get("qosClass"):
        yield invalid("status.qosClass", status.get("qosClass"), "field is immutable")
    yield from _none_revived(pod, old)
    if "resourceClaimStatuses" in status:
        yield from _claims(pod, "status.resourceClaimStatuses")
    for field in ("podIPs", "hostIPs"):
        if field in status and status[field] != before.get(field):
            yield from _addresses(status[field], f"status.{field}")
    if "hostIPs" in status and (first := status["hostIPs"][0]["ip"]) != status.get("hostIP", ""):
        yield invalid("status.hostIPs[0].ip", first, "must be equal to `hostIP`")


def _none_revived(pod: Pod, old: Pod) -> Iterator[FieldError]:
    """A container that has ended stays so, unless its restart policy starts it again."""
    policy = pod["spec"]["restartPolicy"]
    status: Object = pod["status"]
    before: Object = old["status"]
    for field in _STATUS_LISTS:
        rule = "Never" if field == "ephemeralContainerStatuses" else policy
        if rule == "Always" or field not in before:
            continue
        ended = {
            each["name"]
            for each in before[field]
            if (end := each["state"].get("terminated")) and (rule == "Never" or not end["exitCode"])
        }
        ended -= {
            each["name"] for each in pod["spec"].get("initContainers", ()) if is_sidecar(each)
        }
        for index, each in enumerate(status.get(field, ())):
            if each["name"] in ended and "terminated" not in each["state"]:
                why = "may not be transitioned to non-terminated state"
                yield not_allowed(f"status.{field}[{index}].state", why)


def _claims(pod: Pod, at: str) -> Iterator[FieldError]:
    known = {claim["name"] for claim in pod["spec"].get("resourceClaims", ())}
    names = [claim["name"] for claim in pod["status"]["resourceClaimStatuses"]]
    yield from (duplicate(f"{at}[{index}].name", name) for index, name in repeats(names))
    for index, name in enumerate(names):
        if name not in known:
            why = "must match the name of an entry in `spec.resourceClaims`"
            yield invalid(f"{at}[{index}].name", name, why)


def _addresses(entries: Sequence[Object], at: str) -> Iterator[FieldError]:
    for index, entry in enumerate(entries):
        yield from is_ip(entry["ip"], f"{at}[{index}]")
    families = {ip.version for entry in entries[:2] if (ip := parse_ip(entry["ip"]))}
    if len(entries) > max(len(families), 1):
        yield invalid(at, entries, "may specify no more than one IP for each IP family")
