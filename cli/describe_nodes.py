"""The description of a Node, with what its pods ask of it."""

from collections import Counter
from collections.abc import Sequence

from wherry.api import times
from wherry.api.errors import Forbidden, NotFound
from wherry.api.extensions import NODE_LEASE_NAMESPACE
from wherry.api.kinds import LEASES, PODS
from wherry.api.objects import Key, Object, conditions_of, dig, key_of, labels_of, name_of
from wherry.api.quantity import format_quantity
from wherry.api.selectors import field_term
from wherry.api.types import Pod
from wherry.client.blocking import BlockingClient
from wherry.rules.resources import amounts, format_amount, pod_amounts

from . import describe_text as text
from .describe_text import Lines
from .json_text import plain_text

_ROLE_PREFIX = "node-role.kubernetes.io/"
_USUAL = ("cpu", "memory", "ephemeral-storage")
_SYSTEM = {
    "Machine ID": "machineID",
    "System UUID": "systemUUID",
    "Boot ID": "bootID",
    "Kernel Version": "kernelVersion",
    "OS Image": "osImage",
    "Operating System": "operatingSystem",
    "Architecture": "architecture",
    "Container Runtime Version": "containerRuntimeVersion",
    "Kubelet Version": "kubeletVersion",
    "Kube-Proxy Version": "kubeProxyVersion",
}


def node(client: BlockingClient, thing: Object) -> Lines:
    spec, status, labels = thing.get("spec", {}), thing.get("status", {}), labels_of(thing)
    roles = {key.removeprefix(_ROLE_PREFIX) for key in labels if key.startswith(_ROLE_PREFIX)}
    roles.add(labels.get("kubernetes.io/role", ""))
    yield from text.names(thing)
    yield f"Roles:\t{','.join(sorted(filter(None, roles))) or '<none>'}"
    yield from text.labels_and_annotations(thing)
    yield f"CreationTimestamp:\t{text.date(thing['metadata']['creationTimestamp'])}"
    taints = sorted(spec.get("taints", ()), key=lambda each: (each["effect"], each["key"]))
    yield from text.stacked("Taints", map(_taint, taints))
    yield f"Unschedulable:\t{plain_text(spec.get('unschedulable', False))}"
    yield from _lease(client, name_of(thing))
    yield from _conditions(thing)
    yield "Addresses:"
    yield from (f"  {each['type']}:\t{each['address']}" for each in status.get("addresses", ()))
    for field in ("capacity", "allocatable"):
        yield from text.section(field.title(), text.pairs(status.get(field, {})))
    system = text.fields(status.get("nodeInfo", {}), _SYSTEM, always=True)
    yield from text.section("System Info", system)
    yield from text.fields(spec, {"PodCIDR": "podCIDR"})
    if ranges := spec.get("podCIDRs"):
        yield f"PodCIDRs:\t{','.join(ranges)}"
    yield from text.fields(spec, {"ProviderID": "providerID"})
    here = field_term("spec.nodeName", name_of(thing))
    try:
        pods = client.list(PODS, fields=f"{here},status.phase!=Succeeded,status.phase!=Failed")
    except Forbidden:
        yield "Pods:\tnot authorized"
        return
    yield from _usage(pods.items, amounts(status.get("allocatable") or status.get("capacity", {})))


def _taint(taint: Object) -> str:
    value = f"={taint['value']}" if taint.get("value") else ""
    return f"{taint['key']}{value}:{taint['effect']}"


def _lease(client: BlockingClient, name: str) -> Lines:
    try:
        spec: Object = client.get(LEASES, Key(NODE_LEASE_NAMESPACE, name)).get("spec", {})
    except (Forbidden, NotFound) as error:
        yield f"Lease:\tFailed to get lease: {error.message}"
        return
    yield "Lease:"
    yield f"  HolderIdentity:\t{spec.get('holderIdentity', '<unset>')}"
    for title, field in (("AcquireTime", "acquireTime"), ("RenewTime", "renewTime")):
        yield f"  {title}:\t{text.date(spec[field]) if spec.get(field) else '<unset>'}"


def _conditions(thing: Object) -> Lines:
    rows = [
        [
            f"{each['type']} ",
            f"{each['status']} ",
            f"{text.date(each.get('lastHeartbeatTime'))} ",
            f"{text.date(each.get('lastTransitionTime'))} ",
            f"{each.get('reason', '')} ",
            each.get("message", ""),
        ]
        for each in conditions_of(thing)
    ]
    if rows:
        yield "Conditions:"
        header = "Type\tStatus\tLastHeartbeatTime\tLastTransitionTime\tReason\tMessage"
        yield from text.table(header, rows)


def _usage(pods: Sequence[Pod], room: Counter[str]) -> Lines:
    def shares(resource: str, sides: Sequence[Counter[str]]) -> list[str]:
        if resource not in _USUAL and not resource.startswith("hugepages-"):
            return [str(side[resource]) for side in sides]
        return [_share(resource, side[resource], room[resource]) for side in sides]

    rows, totals = [], (Counter[str](), Counter[str]())
    for pod in pods:
        sides = pod_amounts(pod["spec"], "requests"), pod_amounts(pod["spec"], "limits")
        for total, side in zip(totals, sides, strict=True):
            total.update(side)
        age = times.age(dig(pod, "metadata.creationTimestamp"), times.now())
        rows.append([*key_of(pod), "", *shares("cpu", sides), *shares("memory", sides), age])
    yield f"Non-terminated Pods:\t({len(pods)} in total)"
    header = "Namespace\tName\t\tCPU Requests\tCPU Limits\tMemory Requests\tMemory Limits\tAge"
    yield from text.table(header, rows)
    yield "Allocated resources:"
    yield "  (Total limits may be over 100 percent, i.e., overcommitted.)"
    others = sorted(room.keys() - {*_USUAL, "pods"}, key=lambda r: ("hugepages-" not in r, r))
    rows = [[resource, *shares(resource, totals)] for resource in (*_USUAL, *others)]
    yield from text.table("Resource\tRequests\tLimits", rows)


def _share(resource: str, amount: int, room: int) -> str:
    decimal = resource != "cpu" and amount % 1000 == 0 and amount % 2**20 != 0  # Written as 128M.
    spelt = format_quantity(amount) if decimal else format_amount(resource, amount)
    return f"{spelt} ({amount * 100 // room if room else 0}%)"
