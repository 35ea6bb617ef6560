"""Gives each Node a /24 of the cluster's pod range, from which its kubelet numbers its pods.

No two Nodes' ranges overlap. The Nodes themselves are the only record of what is taken, so a
crash can leak nothing; one worker, whose cache shows its own writes, hands ranges out in turn.
Simulated nodes can do without, so they get none once half are taken: real ones need the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Network, ip_network

from wherry.api.extensions import SIMULATED_LABEL
from wherry.api.kinds import NODES
from wherry.api.objects import Key, labels_of, uid_of
from wherry.api.types import Node
from wherry.client.controller import Controller, itself

from ..context import Context

NODE_PREFIX_LENGTH = 24


@dataclass(frozen=True)
class Blocks:
    """The pod range, cut into numbered blocks of one node's size."""

    whole: IPv4Network

    def first_free(self, taken: Callable[[int], object], start: int) -> int | None:
        """Going round from `start`, so that a block is reused long after its routes went."""
        numbers = ((start + step) % self._count for step in range(self._count))
        return next((number for number in numbers if not taken(number)), None)

    def are_scarce(self, taken: int) -> bool:
        return 2 * taken >= self._count

    def cidr(self, number: int) -> str:
        return f"{self.whole[number * self._size]}/{self._prefix_length}"

    def held_by(self, node: Node) -> list[int]:
        """A range that someone else gave the Node may be of any size, or lie elsewhere."""
        held: list[int] = []
        for network in (ip_network(text, strict=False) for text in ranges_of(node)):
            if isinstance(network, IPv4Network) and network.overlaps(self.whole):
                first, last = (
                    (int(network[i]) - int(self.whole[0])) // self._size for i in (0, -1)
                )
                held += range(max(first, 0), min(last + 1, self._count))
        return held

    @cached_property
    def _prefix_length(self) -> int:
        return max(NODE_PREFIX_LENGTH, self.whole.prefixlen)

    @cached_property
    def _size(self) -> int:
        return 1 << (32 - self._prefix_length)

    @cached_property
    def _count(self) -> int:
        return self.whole.num_addresses // self._size


def ranges_of(node: Node) -> list[str]:
    spec = node.get("spec", {})
    return [text for text in spec.get("podCIDRs") or [spec.get("podCIDR", "")] if text]


def setup(context: Context) -> Controller[Key]:
    nodes, events = context.informers.of(NODES), context.events("cidrAllocator")
    blocks = Blocks(context.settings.pod_range)
    holders = nodes.index(blocks.held_by)
    waiting: dict[str, Key] = {}  # By UID: the Nodes for which there was none left.
    start = 0

    async def reconcile(key: Key) -> None:
        nonlocal start
        if (node := nodes.get(key)) is None or ranges_of(node):
            return
        if SIMULATED_LABEL in labels_of(node) and blocks.are_scarce(len(holders.values())):
            return
        if (number := blocks.first_free(holders.__getitem__, start)) is None:
            if uid_of(node) not in waiting:
                waiting[uid_of(node)] = key
                events.warning(
                    node,
                    "CIDRNotAvailable",
                    f"Node {key.name} status is now: CIDRNotAvailable. All of {blocks.whole} is "
                    "given to other nodes: delete one, or widen the controllers' --pod-range",
                )
            return
        cidr = blocks.cidr(number)
        await context.client.patch(NODES, key, {"spec": {"podCIDR": cidr, "podCIDRs": [cidr]}})
        waiting.pop(uid_of(node), None)
        start = number + 1

    def offer_freed_range(old: Node | None, new: Node | None) -> None:
        if old and not new:
            waiting.pop(uid_of(old), None)
            for key in waiting.values() if ranges_of(old) else ():
                controller.queue.add(key)

    controller = Controller("pod-ranges", reconcile, workers=1, now=context.now)
    controller.watch(nodes, itself)
    nodes.listen(offer_freed_range)
    return controller
