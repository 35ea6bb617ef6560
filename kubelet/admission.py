"""Whether this node takes a pod. Pure.

The scheduler has usually checked already, but a pod can name its node, and two schedulers can race.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wherry.api.objects import dig
from wherry.api.types import Node, Pod, PodSpec
from wherry.rules.placement import wants_node
from wherry.rules.pods import all_containers
from wherry.rules.resources import Amounts, allocatable, footprint, shortages
from wherry.rules.taints import taints_of, untolerated

# These belong to the pod's own namespaces, and cannot starve its neighbours.
SAFE_SYSCTLS = {"kernel.shm_rmid_forced"} | {
    f"net.ipv4.{name}"
    for name in (
        "ip_local_port_range",
        "ip_local_reserved_ports",
        "ip_unprivileged_port_start",
        "ping_group_range",
        "tcp_fin_timeout",
        "tcp_keepalive_intvl",
        "tcp_keepalive_probes",
        "tcp_keepalive_time",
        "tcp_rmem",
        "tcp_syncookies",
        "tcp_wmem",
    )
}
IGNORED_IN_POD = (
    "imagePullSecrets",
    "resourceClaims",
    "runtimeClassName",
    "securityContext.appArmorProfile",
    "securityContext.seLinuxOptions",
)
IGNORED_IN_CONTAINER = (
    "resources.limits.ephemeral-storage",
    "securityContext.appArmorProfile",
    "securityContext.seLinuxOptions",
    "volumeDevices",
)


@dataclass(frozen=True)
class Refusal:
    reason: str
    message: str


def refusals(pod: Pod, node: Node, used: Amounts, others: Sequence[PodSpec]) -> Iterator[Refusal]:
    """`used` is the footprint of `others`, the unfinished pods that the node has taken."""
    spec = pod["spec"]
    if spec.get("os", {}).get("name", "linux") != "linux":
        yield Refusal(
            "PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS"
        )
    for sysctl in spec.get("securityContext", {}).get("sysctls", ()):
        if sysctl["name"].replace("/", ".") not in SAFE_SYSCTLS:
            yield Refusal(
                "SysctlForbidden", f'forbidden sysctl: "{sysctl["name"]}" not allowlisted'
            )
    for short in shortages(footprint(spec), used, allocatable(node)):
        yield Refusal(
            f"OutOf{short.resource}",
            f"Node didn't have enough resource: {short.resource}, requested: {short.wanted}, "
            f"used: {short.used}, capacity: {short.capacity}",
        )
    if not wants_node(spec, node):
        yield _predicate("NodeAffinity", "node(s) didn't match Pod's node affinity/selector")
    if _ports_clash(spec, others):
        yield _predicate("NodePorts", "node(s) didn't have free ports for the requested pod ports")
    if untolerated(spec, taints_of(node), ["NoExecute"]):
        yield _predicate("TaintToleration", "node(s) had taints that the pod didn't tolerate")


def ignored_fields(spec: PodSpec) -> Iterator[str]:
    """What the pod asks for and runs without. Its owner is told in an Event."""
    yield from (f"spec.{path}" for path in IGNORED_IN_POD if dig(spec, path))
    if spec.get("hostUsers") is False:
        yield "spec.hostUsers"
    if dig(spec, "securityContext.supplementalGroupsPolicy") == "Strict":
        yield "spec.securityContext.supplementalGroupsPolicy"
    for container in all_containers(spec):
        paths = [path for path in IGNORED_IN_CONTAINER if dig(container, path)]
        if not spec.get("hostNetwork") and any(
            p.get("hostPort") for p in container.get("ports", ())
        ):
            paths.append("ports.hostPort")
        mounts = container.get("volumeMounts", ())
        if any(each.get("recursiveReadOnly") == "Enabled" for each in mounts):
            paths.append("volumeMounts.recursiveReadOnly")
        yield from (f"{path} of container {container['name']}" for path in paths)
    for volume in spec.get("volumes", ()):
        if dig(volume, "emptyDir.sizeLimit") and dig(volume, "emptyDir.medium") != "Memory":
            yield f"emptyDir.sizeLimit of volume {volume['name']}"


def _predicate(name: str, why: str) -> Refusal:
    return Refusal(name, f"Predicate {name} failed: {why}")


def _ports_clash(spec: PodSpec, others: Sequence[PodSpec]) -> bool:
    return any(
        port == other_port and (address == other_address or "0.0.0.0" in (address, other_address))
        for address, port in _host_ports(spec)
        for other in others
        for other_address, other_port in _host_ports(other)
    )


def _host_ports(spec: PodSpec) -> Iterator[tuple[str, tuple[str, int]]]:
    for container in all_containers(spec):
        for port in container.get("ports", ()):
            if number := port.get("hostPort"):
                yield port.get("hostIP") or "0.0.0.0", (port.get("protocol", "TCP"), number)
