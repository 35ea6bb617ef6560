"""Containers' logs where collectors look for them, under Kubernetes' names.

    /var/log/pods/NAMESPACE_POD_UID/CONTAINER/RESTARTS.log
    /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log, a symbolic link to the above

The first is a second name of Docker's own file. A symbolic link would lead nowhere for a collector
that mounts only /var/log. So the folder lies on Docker's disk, and is mounted at /var/log/pods.
"""

import asyncio
import logging
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wherry.api.objects import Object

from .documents import ATTEMPT, CONTAINER_NAME, POD_NAME, POD_NAMESPACE, POD_UID

log = logging.getLogger(__name__)

MOST_NAME_BYTES = 255
ROTATION_NOTICED_SECONDS = 2


@dataclass(frozen=True)
class _Names:
    """As text, since they are looked at often."""

    source: str
    twin: str
    alias: str


class LogFiles:
    def __init__(self, store: Path, shown: Path) -> None:
        """`store` is what is mounted at `shown`/pods. A hard link cannot cross that mount."""
        self.store, self.pods, self._aliases = store, shown / "pods", shown / "containers"
        self._names: dict[str, _Names] = {}  # By container.

    def make_folders(self) -> None:
        for folder in self.store, self.pods, self._aliases:
            folder.mkdir(parents=True, exist_ok=True)

    async def follow_rotation(self) -> None:
        while True:
            await asyncio.sleep(ROTATION_NOTICED_SECONDS)
            self.refresh()

    def publish(self, details: Object) -> None:
        """Of a container, as Docker inspects it. A failure here must not hold up its pod."""
        labels, container = details["Config"]["Labels"], details["Id"]
        if container in self._names or not details.get("LogPath"):
            return
        namespace, pod, name = labels[POD_NAMESPACE], labels[POD_NAME], labels[CONTAINER_NAME]
        end = f"_{labels[POD_UID]}"
        file = Path(_fitted(f"{namespace}_{pod}", end), name, f"{labels[ATTEMPT]}.log")
        alias = self._aliases / _fitted(f"{pod}_{namespace}_{name}", f"-{container}.log")
        names = _Names(details["LogPath"], str(self.store / file), str(alias))
        try:
            (self.store / file).parent.mkdir(parents=True, exist_ok=True)
            _link(names)
            if not alias.is_symlink():
                alias.symlink_to(self.pods / file)
            self._names[container] = names
        except OSError as error:
            log.warning("cannot offer the log of %s/%s to collectors: %s", namespace, pod, error)

    def refresh(self) -> None:
        """Docker rotates by starting a new file, and a collector then sees just that."""
        for container, names in list(self._names.items()):
            try:
                _link(names)
            except OSError:
                if not Path(names.source).parent.exists():  # Someone has pruned the container.
                    self.withdraw(container)

    def size_bytes(self, container: str) -> int:
        with suppress(KeyError, OSError):
            source = Path(self._names[container].source)
            return sum(each.stat().st_size for each in source.parent.glob(f"{source.name}*"))
        return 0

    def withdraw(self, container: str) -> None:
        if names := self._names.pop(container, None):
            for name in names.alias, names.twin:
                with suppress(OSError):
                    Path(name).unlink()

    def withdraw_pod(self, uid: str) -> None:
        """By what is on disk, so also what an earlier kubelet published."""
        for alias in self._aliases.iterdir():
            with suppress(OSError):
                if alias.readlink().parent.parent.name.endswith(f"_{uid}"):
                    alias.unlink()
        for folder in self.store.iterdir():
            if folder.name.endswith(f"_{uid}"):
                shutil.rmtree(folder)


def _link(names: _Names) -> None:
    with suppress(FileNotFoundError):
        if os.path.samefile(names.source, names.twin):  # noqa: PTH121
            return
    (draft := Path(names.twin).with_suffix(".new")).unlink(missing_ok=True)
    draft.hardlink_to(names.source)
    draft.replace(names.twin)


def _fitted(start: str, end: str) -> str:
    return start[: MOST_NAME_BYTES - len(end)] + end
