"""Each pod's folder on the node: its volumes, its files for /etc, and notes for the next kubelet.

    pods/UID/volumes/NAME    pods/UID/etc/hosts    pods/UID/messages/CONTAINER.ATTEMPT
    pods/UID/subpaths/SLOT   pods/UID/address      pods/UID/sandbox     pods/UID/namespaces

Everything of a pod lies here, and nothing is deleted before all mounts below it are gone, so
removing a pod never reaches into a folder that was only lent to it.
"""

import ctypes
import hashlib
import os
import re
import shutil
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..runtime import File, RuntimeFailure
from .claims import ensure

CURRENT = "..data"  # As in Kubernetes: programs watch for this link to change.
MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_BIND = 2, 4, 8, 4096
MNT_DETACH, UMOUNT_NOFOLLOW = 2, 8
_libc = ctypes.CDLL(None, use_errno=True)


class PodFolders:
    def __init__(self, state: Path) -> None:
        self._root = state.resolve() / "pods"
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def uids(self) -> list[str]:
        return [each.name for each in self._root.iterdir()]

    def record(self, uid: str, note: str, text: str) -> None:
        path = self.make_room(uid, note)
        (draft := path.with_suffix(".new")).write_text(text)
        draft.replace(path)

    def recall(self, uid: str, note: str) -> str:
        try:
            return self._path(uid, note).read_text()
        except FileNotFoundError:
            return ""

    def erase(self, uid: str, *steps: str) -> None:
        self._path(uid, *steps).unlink(missing_ok=True)

    def folder(self, uid: str, volume: str, group: int | None, memory_bytes: int | None) -> str:
        path = self.make_room(uid, "volumes", volume)
        path.mkdir(mode=0, exist_ok=True)
        if memory_bytes is not None and not os.path.ismount(path):
            size = f",size={memory_bytes}" if memory_bytes else ""
            mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, f"mode=0{size}")
        if not path.stat().st_mode & 0o777:  # Only while it is new: a container may change these.
            os.chown(path, -1, -1 if group is None else group)
            path.chmod(0o777 if group is None else 0o777 | stat.S_ISGID)
        return str(path)

    def volumes_on_disk(self, uid: str) -> list[Path]:
        folder = self._path(uid, "volumes")
        return [each for each in folder.glob("*") if not os.path.ismount(each)]

    def project(self, uid: str, volume: str, group: int | None, files: Mapping[str, File]) -> str:
        path = self.folder(uid, volume, group, memory_bytes=0)
        write_atomically(Path(path), files, group)
        return path

    def host_path(self, path: str, type_: str) -> str:
        if "\0" in path:
            raise RuntimeFailure(f"{path!r} cannot name a file")
        ensure(Path("/", path), type_)
        return str(Path("/", path))

    def sub_path(self, uid: str, slot: str, volume_path: str, inside: str) -> str:
        """Docker would follow a path later, when a container may have made it a link to `/`."""
        pin = self.make_room(uid, "subpaths", slot)
        descriptor = open_inside(Path(volume_path), inside)
        try:
            _unmount_below(pin)
            with suppress(FileNotFoundError):
                pin.rmdir() if pin.is_dir() else pin.unlink()
            pin.mkdir() if stat.S_ISDIR(os.fstat(descriptor).st_mode) else pin.touch()
            mount(f"/proc/self/fd/{descriptor}", pin, "", MS_BIND, "")
        finally:
            os.close(descriptor)
        return str(pin)

    def etc_file(self, uid: str, name: str, text: str) -> str:
        """Written in place, as running containers have the file itself mounted."""
        path, content = self.make_room(uid, "etc", name), text.encode()
        if not path.exists() or path.stat().st_size != len(content) or path.read_bytes() != content:
            path.write_bytes(content)
            path.chmod(0o644)
        return str(path)

    def message_file(self, uid: str, container: str, attempt: int) -> Path:
        return self._path(uid, "messages", f"{container}.{attempt}")

    def new_message_file(self, uid: str, container: str, attempt: int) -> Path:
        path = self.message_file(uid, container, attempt)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")
        path.chmod(0o666)  # The container may run as anyone.
        self.message_file(uid, container, attempt - 3).unlink(missing_ok=True)  # Pruned by now.
        return path

    def remove(self, uid: str, *steps: str) -> None:
        """The pod's folder, or a part of it. It blocks for as long as that takes."""
        path = self._path(uid, *steps)
        _unmount_below(path)
        if path.exists():
            shutil.rmtree(path)

    def make_room(self, uid: str, *steps: str) -> Path:
        path = self._path(uid, *steps)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _path(self, *steps: str) -> Path:
        if any(step in ("", ".", "..") or "/" in step for step in steps):
            raise RuntimeFailure(f"{steps!r} cannot name a file of a pod")
        return self._root.joinpath(*steps)


def write_atomically(folder: Path, files: Mapping[str, File], group: int | None) -> None:
    """Each name is a link through `..data`, which one rename turns to a new, complete version."""
    listing = sorted((path, each.mode, each.owner, each.content) for path, each in files.items())
    version = ".." + hashlib.sha256(repr(listing).encode()).hexdigest()[:16]
    current = folder / CURRENT
    if not current.is_symlink() or current.readlink().name != version:
        _discard(folder / version)
        (folder / version).mkdir()
        for name, file in files.items():
            path = folder / version / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.content)
            os.chown(path, file.owner or -1, -1 if group is None else group)
            path.chmod(file.mode)
        _discard(draft := folder / f"{CURRENT}_tmp")
        draft.symlink_to(version)
        draft.replace(current)
    names = {name.partition("/")[0] for name in files}
    present = {each.name for each in folder.iterdir()}
    for name in names - present:
        (folder / name).symlink_to(f"{CURRENT}/{name}")
    for name in present - names - {CURRENT, version}:
        _discard(folder / name)


def open_inside(volume: Path, inside: str) -> int:
    """A descriptor of a path in the volume, whose missing folders are made.

    Each step is opened and then checked, so a link may lead anywhere in the volume, but not out.
    """
    steps = [step for step in inside.split("/") if step not in ("", ".")]
    if inside.startswith("/") or ".." in steps or "\0" in inside:
        raise RuntimeFailure(f"{inside!r} must be a relative path without '..'")
    root, mode = volume.resolve(), stat.S_IMODE(volume.stat().st_mode)
    at = os.open(root, os.O_PATH)
    try:
        for step in steps:
            with suppress(FileExistsError):
                os.mkdir(step, dir_fd=at)
                made = os.open(step, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=at)
                os.fchmod(made, mode)
                os.close(made)
            at, parent = os.open(step, os.O_PATH, dir_fd=at), at
            os.close(parent)
            if not Path(f"/proc/self/fd/{at}").readlink().is_relative_to(root):
                raise RuntimeFailure(f"{inside!r} leads outside the volume")
    except BaseException:
        os.close(at)
        raise
    return at


def show_at(target: Path, folder: Path) -> None:
    """Mount the folder there too, unless it is."""
    if not target.samefile(folder):
        mount(str(folder), target, "", MS_BIND, "")


def _discard(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def mount(source: str, target: Path, type_: str, flags: int, options: str) -> None:
    texts = map(os.fsencode, (source, str(target), type_))
    if _libc.mount(*texts, ctypes.c_ulong(flags), options.encode()):
        raise RuntimeFailure(f"cannot mount {target}: {os.strerror(ctypes.get_errno())}")


def _unmount_below(folder: Path) -> None:
    """Deepest first. With shared propagation one unmount may take others with it."""
    points = _mounts_below(folder)
    for point in sorted(points, reverse=True):
        _libc.umount2(point, MNT_DETACH | UMOUNT_NOFOLLOW)
    if points and (left := _mounts_below(folder)):
        raise RuntimeFailure(f"cannot unmount {os.fsdecode(left[0])}")


def _mounts_below(folder: Path) -> list[bytes]:
    prefix = os.fsencode(folder) + b"/"
    fields = (
        line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines()
    )
    points = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), f) for f in fields)
    return [point for point in points if (point + b"/").startswith(prefix)]
