"""Whether this node takes a pod. Pure.

The scheduler has usually checked already, but a pod can name its node, and two schedulers can race.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from wherry.api.types import Node, Pod, PodSpec, Taint
from wherry.rules.host_ports import host_ports
from wherry.rules.placement import wants_node
from wherry.rules.resources import Amounts, allocatable, footprint, qos_class, shortages
from wherry.rules.taints import taints_of, toleration_for, untolerated

from .eviction import is_critical

MEMORY_PRESSURE: Taint = {"key": "node.kubernetes.io/memory-pressure", "effect": "NoSchedule"}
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


@dataclass(frozen=True)
class Refusal:
    reason: str
    message: str


def refusals(
    pod: Pod, node: Node, used: Amounts, others: Sequence[PodSpec], pressures: Collection[str] = ()
) -> Iterator[Refusal]:
    """`used` is the footprint of `others`, the unfinished pods that the node has taken."""
    spec = pod["spec"]
    if pressures and not _may_join(pod, pressures):
        yield Refusal("Evicted", f"The node had condition: [{' '.join(sorted(pressures))}]. ")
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
        yield Refusal(f"OutOf{short.resource}", str(short))
    if not wants_node(spec, node):
        yield _predicate("NodeAffinity", "node(s) didn't match Pod's node affinity/selector")
    if _ports_clash(spec, others):
        yield _predicate("NodePorts", "node(s) didn't have free ports for the requested pod ports")
    if untolerated(spec, taints_of(node), ["NoExecute"]):
        yield _predicate("TaintToleration", "node(s) had taints that the pod didn't tolerate")


def _may_join(pod: Pod, pressures: Collection[str]) -> bool:
    """Short only of memory, a node still takes pods that declare needs, or tolerate the lack."""
    spec = pod["spec"]
    modest = qos_class(spec) != "BestEffort" or toleration_for(spec, MEMORY_PRESSURE) is not None
    return is_critical(pod) or (set(pressures) == {"MemoryPressure"} and modest)


def _predicate(name: str, why: str) -> Refusal:
    return Refusal(name, f"Predicate {name} failed: {why}")


def _ports_clash(spec: PodSpec, others: Sequence[PodSpec]) -> bool:
    return any(
        wanted.clashes_with(taken)
        for wanted in host_ports(spec)
        for other in others
        for taken in host_ports(other)
    )
