"""Folders of the host that every node shares: `up --mount HOST:NODE[:ro]`."""

import posixpath
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from wherry.failure import Failure

# A mount here, or above, would hide what a node needs.
NODES_OWN = (
    *("/bin", "/dev", "/lib", "/proc", "/run", "/sbin", "/sys", "/usr/bin", "/usr/lib"),
    *("/usr/sbin", "/etc/wherry", "/opt/venv", "/opt/wherry", "/var/run"),
    *("/var/lib/docker", "/var/lib/wherry"),
)


class Mount(NamedTuple):
    host: str
    node: str
    read_only: bool

    def __str__(self) -> str:
        return f"{self.host}:{self.node}:{'ro' if self.read_only else 'rw'}"


def parse_mount(text: str) -> Mount:
    """From the right, since the host's path may hold a colon."""
    paths, _, mode = text.rpartition(":")
    host, _, node = (paths if mode in ("ro", "rw") else text).rpartition(":")
    if not host or not node.startswith("/"):
        raise Failure(
            f"--mount takes HOST:NODE or HOST:NODE:ro, where NODE is an absolute path, not {text!r}"
        )
    return Mount(host, posixpath.normpath("/" + node.lstrip("/")), mode == "ro")


def checked_mount(text: str) -> Mount:
    """With the host's path made absolute, so that it holds in whatever folder `up` runs next."""
    mount = parse_mount(text)
    host, node = Path(mount.host).expanduser().absolute(), PurePosixPath(mount.node)
    if not host.exists():
        raise Failure(f"cannot share {host} with the nodes: it does not exist")
    for own in map(PurePosixPath, NODES_OWN):
        if own.is_relative_to(node) or node.is_relative_to(own):
            raise Failure(f"cannot mount on {node}: a node needs its {own}. Try one under /mnt.")
    return mount._replace(host=str(host.resolve()))
