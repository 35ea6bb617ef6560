"""How much of a node a pod takes, and whether it is there.

Amounts are integers: thousandths of a core for `cpu`, and whole units for all else.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from wherry.api.quantity import format_quantity, milli, whole
from wherry.api.types import Container, Node, PodSpec

from .pods import all_containers, is_sidecar

Amounts = Mapping[str, int]
Side = Literal["requests", "limits"]
_SIDES: tuple[Side, Side] = "requests", "limits"


def amounts(quantities: Mapping[str, str]) -> Counter[str]:
    return Counter({name: (milli if name == "cpu" else whole)(q) for name, q in quantities.items()})


def format_amount(resource: str, amount: int) -> str:
    if resource == "cpu":
        return format_quantity(Fraction(amount, 1000))
    in_bytes = resource.endswith(("memory", "storage")) or "hugepages-" in resource
    return format_quantity(amount, "binary" if in_bytes and amount % 1024 == 0 else "decimal")


def container_amounts(container: Container, side: Side) -> Counter[str]:
    return amounts(container.get("resources", {}).get(side, {}))


def pod_amounts(spec: PodSpec, side: Side = "requests") -> Counter[str]:
    """The most that the pod needs at any one time.

    Init containers run one by one, each beside the sidecars that started before it. With a
    sidecar of 1, then an init container of 4, then main containers of 2 + 1, the peak is 1 + 4.
    """
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers", ()):
        if is_sidecar(container):
            running += container_amounts(container, side)
        else:
            peak |= running + container_amounts(container, side)
    for container in spec["containers"]:
        running += container_amounts(container, side)
    total = peak | running
    for resource, amount in amounts(spec.get("resources", {}).get(side, {})).items():
        total[resource] = amount  # What is set for the whole pod overrides its containers' sum.
    overhead = amounts(spec.get("overhead", {}))
    if side == "limits":  # Overhead must not turn "no limit" into a small one.
        overhead = Counter({name: amount for name, amount in overhead.items() if total[name]})
    return total + overhead


def footprint(spec: PodSpec) -> Counter[str]:
    """The pod's requests, and one of the node's places for pods."""
    return pod_amounts(spec) + Counter(pods=1)


def allocatable(node: Node) -> Counter[str]:
    return amounts(node.get("status", {}).get("allocatable", {}))


@dataclass(frozen=True)
class Shortage:
    resource: str
    wanted: int
    used: int
    capacity: int

    def __str__(self) -> str:
        figures = f"requested: {self.wanted}, used: {self.used}, capacity: {self.capacity}"
        return f"Node didn't have enough resource: {self.resource}, {figures}"


def shortages(wanted: Amounts, used: Amounts, capacity: Amounts) -> Iterator[Shortage]:
    for resource, amount in wanted.items():
        taken, total = used.get(resource, 0), capacity.get(resource, 0)
        if amount > 0 and taken + amount > total:
            yield Shortage(resource, amount, taken, total)


def qos_class(spec: PodSpec) -> str:
    """Guaranteed if CPU and memory have limits that equal the requests; BestEffort with neither."""
    declared = [container.get("resources", {}) for container in all_containers(spec)]
    if spec.get("resources"):
        declared = [spec["resources"]]
    pairs = [
        [milli(each.get(side, {}).get(resource, "0")) for side in _SIDES]
        for each in declared
        for resource in ("cpu", "memory")
    ]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(0 < request == limit for request, limit in pairs) else "Burstable"
