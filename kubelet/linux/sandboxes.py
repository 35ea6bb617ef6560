"""A pod's sandbox: the namespaces that its containers share, with no process in them.

A namespace lives for as long as it is mounted somewhere, so a sandbox is a folder of mounts:

    pods/UID/namespaces/TIME/network    .../ipc    .../shm

Its path is its id, and `wherry/cluster/oci-runtime.sh` puts containers into it. The mounts outlive
the kubelet and Docker, but not the node.
"""

import ctypes
import os
from datetime import UTC, datetime
from pathlib import Path

from wherry.api import times

from ..runtime import RuntimeFailure, Sandbox
from .engine import in_thread
from .storage import MS_BIND, MS_NODEV, MS_NOEXEC, MS_NOSUID, PodFolders, mount

CLONE_NEWIPC, CLONE_NEWNET = 0x08000000, 0x40000000
SHARED_MEMORY = "mode=1777,size=64m"
FOLDER = "namespaces"
NOTE = "sandbox"  # The id and address of the sandbox, once it is complete.
PAUSED = "paused"  # In its folder: a container holds a namespace of processes for it.
_libc = ctypes.CDLL(None, use_errno=True)


class Sandboxes:
    def __init__(self, folders: PodFolders) -> None:
        self._folders = folders

    async def make(self, uid: str) -> str:
        """In the place of any that the pod has. It counts only once it is `complete`."""
        await self.remove(uid)
        folder = self._folders.make_room(uid, FOLDER, f"{times.now().timestamp():.6f}")
        await in_thread(lambda: _mount_namespaces(folder))
        return str(folder)

    def complete(self, uid: str, sandbox: str, address: str, paused: bool) -> None:
        if paused:
            Path(sandbox, PAUSED).touch()
        self._folders.record(uid, NOTE, f"{address} {sandbox}")

    def find(self, uid: str, pause_runs: bool) -> Sandbox | None:
        address, _, sandbox = self._folders.recall(uid, NOTE).partition(" ")
        if not sandbox:
            return None
        folder = Path(sandbox)
        ready = os.path.ismount(folder / "shm") and (pause_runs or not (folder / PAUSED).exists())
        return Sandbox(sandbox, ready, address, datetime.fromtimestamp(float(folder.name), UTC))

    async def remove(self, uid: str) -> None:
        self._folders.erase(uid, NOTE)
        await in_thread(lambda: self._folders.remove(uid, FOLDER))


def network_of(sandbox: str) -> Path:
    return Path(sandbox, "network")


def enter_network(sandbox: str) -> None:
    """Moves the calling thread for good."""
    with network_of(sandbox).open("rb") as network:
        _check(_libc.setns(network.fileno(), CLONE_NEWNET), "enter the pod's network")


def _mount_namespaces(folder: Path) -> None:
    """This thread moves into new namespaces, and then ends."""
    _check(_libc.unshare(CLONE_NEWNET | CLONE_NEWIPC), "make the pod's namespaces")
    (folder / "shm").mkdir(parents=True)
    for name, in_proc in ("network", "net"), ("ipc", "ipc"):
        (folder / name).touch()
        mount(f"/proc/thread-self/ns/{in_proc}", folder / name, "", MS_BIND, "")
    mount("shm", folder / "shm", "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, SHARED_MEMORY)


def _check(result: int, doing: str) -> None:
    if result:
        raise RuntimeFailure(f"cannot {doing}: {os.strerror(ctypes.get_errno())}")
