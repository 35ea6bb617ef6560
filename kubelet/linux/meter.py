"""What pods use of the node: CPU and memory from cgroups, and disk from Docker and folders."""

import os
import shutil
import stat
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

from wherry.api.objects import Object

from ..runtime import DiskUse, Reading
from .cgroups import read_cgroup
from .documents import SCHEME, bare
from .engine import in_thread
from .log_files import LogFiles
from .storage import PodFolders

CGROUPS = Path("/sys/fs/cgroup")
BLOCK_BYTES = 512


class NodeMeter:
    def __init__(
        self,
        state: Path,
        folders: PodFolders,
        logs: LogFiles,
        sized_containers: Callable[[str], Awaitable[Sequence[Object]]],
    ) -> None:
        self._state, self._folders, self._logs = state, folders, logs
        self._sized_containers = sized_containers

    def memory_of_all(self) -> int:
        return working_set(CGROUPS, "docker")

    def memory_of(self, run: str) -> int:
        return working_set(CGROUPS, f"docker/{bare(run)}")

    def reading_of_node(self) -> Reading | None:
        """A node is a container, and sees its own cgroup as the root."""
        return read_cgroup(CGROUPS, "")

    def reading_of(self, run: str) -> Reading | None:
        return read_cgroup(CGROUPS, f"docker/{bare(run)}")

    def free_disk_bytes(self) -> int:
        return shutil.disk_usage(self._state).free

    async def disk_of(self, uid: str) -> DiskUse:
        runs = {
            SCHEME + each["Id"]: each.get("SizeRw", 0) + self._logs.size_bytes(each["Id"])
            for each in await self._sized_containers(uid)
        }
        folders = self._folders.volumes_on_disk(uid)
        volumes = await in_thread(lambda: {each.name: occupied_bytes(each) for each in folders})
        return DiskUse(runs, volumes)


def working_set(root: Path, group: str) -> int:
    """What a cgroup holds, less the file cache that would be dropped first. 0 if it is gone."""
    folder, usage, idle = root / group, "memory.current", "inactive_file"
    if not (root / "cgroup.controllers").exists():  # Version 1.
        folder, usage, idle = root / "memory" / group, "memory.usage_in_bytes", f"total_{idle}"
    try:
        held, lines = int((folder / usage).read_text()), (folder / "memory.stat").read_text()
    except OSError:
        return 0
    return max(held - int(dict(map(str.split, lines.splitlines())).get(idle, 0)), 0)


def occupied_bytes(folder: Path) -> int:
    """As `du -x` counts: no link is followed, and a file with several names counts once."""
    device, total, seen = folder.lstat().st_dev, 0, set()
    waiting = [str(folder)]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:  # A container is at work.
            for entry in entries:
                with suppress(OSError):
                    found = entry.stat(follow_symlinks=False)
                    if found.st_dev != device or found.st_ino in seen:
                        continue
                    total += found.st_blocks * BLOCK_BYTES
                    if stat.S_ISDIR(found.st_mode):
                        waiting.append(entry.path)
                    elif found.st_nlink > 1:
                        seen.add(found.st_ino)
    return total
