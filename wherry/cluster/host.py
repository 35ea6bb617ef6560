"""Whether this host can run nodes, checked before anything is made, and where there is room."""

import gzip
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from docker import DockerClient

from wherry.api.objects import Object
from wherry.failure import Failure

from .engine import DEFAULT_ADDRESS, WITHOUT_DOCKER, engine_address

OLDEST_API = (1, 41)  # Docker 20.10.
KERNEL_FEATURES = {
    "CONFIG_OVERLAY_FS": "the overlay file system, in which nodes keep images",
    "CONFIG_VETH": "veth devices, which connect pods",
}
# 10.200 is left to docker-compose.yml. The later ranges are for hosts whose VPN claims all of 10.
NETWORKS = [f"10.{n}" for n in range(201, 244)] + [f"172.{n}" for n in range(31, 17, -1)]


def check_host(client: DockerClient, info: Object) -> None:
    kernel = _kernel_configuration() if _shares_our_kernel(info) else ""
    if found := list(problems(info, client.version(), kernel)):
        raise Failure("\n".join(found))


def problems(info: Object, version: Object, kernel_configuration: str) -> Iterator[str]:
    """Each names its remedy. A kernel whose configuration we cannot read gets the benefit."""
    rootful = f"Use a rootful Docker engine (see 'docker context ls'), {WITHOUT_DOCKER}."
    options = " ".join(info.get("SecurityOptions") or ())
    if any("podman" in part["Name"].lower() for part in version.get("Components") or ()):
        yield f"this engine is Podman, and a node must run a Docker daemon of its own. {rootful}"
    elif "name=rootless" in options or "name=userns" in options:
        yield f"this engine is rootless or remaps users, so a node cannot manage cgroups. {rootful}"
    elif info.get("OSType") != "linux":
        yield "this engine runs Windows containers. Switch Docker Desktop to Linux containers."
    elif tuple(map(int, version["ApiVersion"].split("."))) < OLDEST_API:
        yield f"Docker {version['Version']} is too old. Upgrade to 20.10 or later."
    elif not info.get("MemoryLimit"):
        yield (
            "the kernel lacks the memory cgroup, which pods' limits need. "
            "Add 'cgroup_enable=memory' to the kernel's command line, and reboot."
        )
    for option, what in KERNEL_FEATURES.items():
        if f"# {option} is not set" in kernel_configuration:
            yield f"the kernel lacks {what}. Use a kernel built with {option}."


def engine_socket(info: Object) -> str:
    """As the engine sees it. The socket that Docker Desktop gives the host cannot be mounted."""
    address = engine_address()
    usable = address.startswith("unix://") and _shares_our_kernel(info)
    return "/" + (address if usable else DEFAULT_ADDRESS).removeprefix("unix:").lstrip("/")


def free_network(client: DockerClient, promised: Iterable[str] = ()) -> str:
    """`promised` are those of other clusters, whose networks may not exist at this moment."""
    subnets = [
        each["Subnet"]
        for network in client.api.networks()
        for each in network["IPAM"].get("Config") or ()
        if ":" not in each.get("Subnet", ":")
    ]
    routes = Path("/proc/net/route")
    taken = [IPv4Network(each, strict=False) for each in subnets]
    taken += parse_routes(routes.read_text()) if routes.exists() else []
    return first_free([*taken, *map(_block, promised)])


def first_free(taken: list[IPv4Network]) -> str:
    for network in NETWORKS:
        if not any(map(_block(network).overlaps, taken)):
            return network
    raise Failure(
        "every private subnet that a cluster may use is taken by a route or a Docker network. "
        "Remove some that 'docker network ls' lists, or leave the VPN."
    )


def parse_routes(table: str) -> list[IPv4Network]:
    """Of /proc/net/route. Default routes, and the halves that VPNs make of them, claim nothing."""

    def address(column: str) -> IPv4Address:
        return IPv4Address(struct.pack("=L", int(column, 16)))

    rows = (line.split() for line in table.splitlines()[1:])
    routes = (IPv4Network(f"{address(row[1])}/{address(row[7])}", strict=False) for row in rows)
    return [route for route in routes if route.prefixlen >= 8]


def _block(network: str) -> IPv4Network:
    return IPv4Network(f"{network}.0.0/22")


def _shares_our_kernel(info: Object) -> bool:
    return bool(info.get("KernelVersion") == os.uname().release)


def _kernel_configuration() -> str:
    with suppress(OSError):
        return gzip.decompress(Path("/proc/config.gz").read_bytes()).decode()
    with suppress(OSError):
        return Path(f"/boot/config-{os.uname().release}").read_text()
    return ""
