"""Each pod's network interface: one end of a veth pair, with a route to the other end on the node.

There is no bridge. Every packet from a pod is routed by the node, where the proxy's rules see it.
Whatever no route claims in the cluster's ranges is refused, so it never leaves the node. An address
is recorded in its pod's folder before it is used, and so survives the kubelet.
"""

import socket
import subprocess
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from wherry.rules.pod_network import MTU, link_name

from ..addresses import gateway, next_address
from ..runtime import RuntimeFailure
from .engine import in_thread
from .storage import PodFolders

LAST_RESORT_METRIC = 4096  # Any other route for the same range wins.
ADDRESS_FILE = "address"


class PodNetwork:
    def __init__(self, folders: PodFolders, cluster_ranges: Sequence[str]) -> None:
        self._folders, self._cluster_ranges = folders, cluster_ranges
        recorded = {uid: folders.recall(uid, ADDRESS_FILE) for uid in folders.uids()}
        self._addresses = {uid: address for uid, address in recorded.items() if address}
        self._last = max(self._addresses.values(), key=IPv4Address, default="")

    async def prepare(self) -> None:
        await _ip([_refuse(each) for each in self._cluster_ranges])

    def allocate(self, uid: str, pod_range: str) -> str:
        """A pod keeps its address when its sandbox is made again."""
        if not pod_range:
            raise RuntimeFailure("the Node has no spec.podCIDR yet")
        address = self._addresses.get(uid)
        if not address or IPv4Address(address) not in IPv4Network(pod_range):
            address = next_address(pod_range, set(self._addresses.values()), self._last)
            self._folders.record(uid, ADDRESS_FILE, address)
            self._addresses[uid] = self._last = address
        return address

    async def connect(self, uid: str, pod_range: str, network: Path) -> None:
        """Wire up the network namespace that is mounted there."""
        link, address, router = link_name(uid), self._addresses[uid], gateway(pod_range)
        await self._remove_link(uid)
        await _ip(
            [
                _refuse(str(IPv4Network(pod_range))),
                f"link add {link} mtu {MTU} type veth peer name eth0 mtu {MTU} netns {network}",
                f"address add {router}/32 dev {link}",
                f"link set {link} up",
                f"route replace {address}/32 dev {link}",
            ]
        )
        await _ip(
            [
                "link set lo up",
                f"address add {address}/32 dev eth0",
                "link set eth0 up",
                f"route add {router}/32 dev eth0",
                f"route add default via {router}",
            ],
            inside=network,
        )

    async def release(self, uid: str) -> None:
        await self._remove_link(uid)
        self._folders.erase(uid, ADDRESS_FILE)
        self._addresses.pop(uid, None)

    async def _remove_link(self, uid: str) -> None:
        try:
            if _exists(link_name(uid)):
                await _ip([f"link delete {link_name(uid)}"])
        except RuntimeFailure:
            if _exists(link_name(uid)):  # Else the kernel was faster, with its dead namespace.
                raise


def _exists(link: str) -> bool:
    try:
        return socket.if_nametoindex(link) > 0
    except OSError:
        return False


def _refuse(addresses: str) -> str:
    return f"route replace unreachable {addresses} metric {LAST_RESORT_METRIC}"


async def _ip(commands: Sequence[str], inside: Path | None = None) -> None:
    """iproute2 speaks netlink for us: a short process, where a library would stay in memory."""
    enter = ["nsenter", f"--net={inside}"] if inside else []
    script = "".join(f"{each}\n" for each in commands)
    done = await in_thread(
        lambda: subprocess.run(
            [*enter, "ip", "-batch", "-"], input=script, capture_output=True, text=True, check=False
        )
    )
    if done.returncode:
        raise RuntimeFailure(f"cannot set up the network: {' '.join(done.stderr.split())}")
