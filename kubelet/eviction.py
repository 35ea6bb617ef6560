"""Which pods and images must go when the node runs short, and the words for it. Pure.

Nodes share their host's memory and disk, so a node is short of what its own pods leave of its own
capacity. A host's disk that is merely well filled is no shortage: the margins are small and fixed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from wherry.api.objects import dig
from wherry.api.quantity import whole
from wherry.api.types import Pod
from wherry.rules.pods import all_containers
from wherry.rules.resources import container_amounts, format_amount, pod_amounts

from .runtime import StoredImage

MEMORY, DISK = "memory", "ephemeral-storage"
CONDITIONS = {MEMORY: "MemoryPressure", DISK: "DiskPressure"}
MARGIN_BYTES = {MEMORY: 100 << 20, DISK: 256 << 20}
CRITICAL_PRIORITY = 2_000_000_000  # `system-cluster-critical` and above.
IDLE_IMAGES_BYTES, ROOM_BYTES = 10 << 30, 2 << 30
IMAGE_SPARED_SECONDS = 120  # A start may be about to use it.


@dataclass(frozen=True)
class Use:
    """A pod's use of one resource, in bytes."""

    pod: Pod
    containers: Mapping[str, int]
    volumes: Mapping[str, int]

    @property
    def total(self) -> int:
        return sum(self.containers.values()) + sum(self.volumes.values())


def margin(resource: str, capacity: int) -> int:
    """With less than this left, the node is under pressure. A tiny node keeps a tenth."""
    return min(MARGIN_BYTES[resource], capacity // 10)


def is_critical(pod: Pod) -> bool:
    return pod["spec"].get("priority", 0) >= CRITICAL_PRIORITY


def first_to_go(resource: str, uses: Sequence[Use]) -> Use | None:
    """Those over their request, then the lowest priority, then the furthest over."""

    def rank(use: Use) -> tuple[bool, int, int]:
        excess = use.total - pod_amounts(use.pod["spec"])[resource]
        return excess <= 0, use.pod["spec"].get("priority", 0), -excess

    return min((use for use in uses if not is_critical(use.pod)), key=rank, default=None)


def shortage_message(resource: str, use: Use, threshold: int, available: int) -> str:
    def show(amount: int) -> str:
        return format_amount(resource, max(amount, 0) // 1024 * 1024)

    message = (
        f"The node was low on resource: {resource}. "
        f"Threshold quantity: {show(threshold)}, available: {show(available)}. "
    )
    for container in all_containers(use.pod["spec"]):
        name, request = container["name"], container_amounts(container, "requests")[resource]
        if (used := use.containers.get(name, 0)) > request:
            message += (
                f"Container {name} was using {show(used)}, request is "
                f"{format_amount(resource, request)}, has larger consumption of {resource}. "
            )
    return message


def has_disk_limits(pod: Pod) -> bool:
    return bool(_size_limits(pod) or pod_amounts(pod["spec"], "limits")[DISK])


def broken_disk_limits(use: Use) -> Iterator[str]:
    for name, limit in _size_limits(use.pod).items():
        if use.volumes.get(name, 0) > whole(limit):
            yield f'Usage of EmptyDir volume "{name}" exceeds the limit "{limit}". '
    if 0 < (total := pod_amounts(use.pod["spec"], "limits")[DISK]) < use.total:
        yield (
            "Pod ephemeral local storage usage exceeds the total limit of containers "
            f"{format_amount(DISK, total)}. "
        )
    for container in all_containers(use.pod["spec"]):
        name, own = container["name"], container_amounts(container, "limits")[DISK]
        if 0 < own < use.containers.get(name, 0):
            shown = format_amount(DISK, own)
            yield f'Container {name} exceeded its local ephemeral storage limit "{shown}". '


def images_to_remove(unused: Sequence[StoredImage], free_bytes: int) -> Iterator[StoredImage]:
    """The longest idle first. What a person loaded cannot be fetched again, so it goes last."""
    idle = [each for each in unused if each.idle_seconds >= IMAGE_SPARED_SECONDS]
    kept_bytes = sum(each.size_bytes for each in idle if each.fetched)
    for image in sorted(idle, key=lambda each: (each.named, not each.fetched, -each.idle_seconds)):
        crowded = kept_bytes > IDLE_IMAGES_BYTES or free_bytes < ROOM_BYTES
        if not image.named or (image.fetched and crowded) or free_bytes < MARGIN_BYTES[DISK]:
            yield image
            free_bytes += image.size_bytes
            kept_bytes -= image.size_bytes if image.fetched else 0


def _size_limits(pod: Pod) -> dict[str, str]:
    """Of emptyDirs on disk. One in memory cannot outgrow its tmpfs."""
    return {
        volume["name"]: limit
        for volume in pod["spec"].get("volumes", ())
        if whole(limit := dig(volume, "emptyDir.sizeLimit", "0")) > 0
        and not dig(volume, "emptyDir.medium")
    }
