"""The folders of persistent volumes on the node's disk. Every call blocks, and may be repeated.

Containers write in these folders, so nothing here follows a link that it finds in one.
"""

import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path

_TYPES = {
    "Directory": (stat.S_ISDIR, "directory"),
    "File": (stat.S_ISREG, "file"),
    "Socket": (stat.S_ISSOCK, "socket file"),
    "CharDevice": (stat.S_ISCHR, "character device"),
    "BlockDevice": (stat.S_ISBLK, "block device"),
}


def make_folder(path: Path) -> None:
    """Writable for any user, as nobody knows which one the pod's image runs as."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.mkdir(mode=0, exist_ok=True)
    if not stat.S_ISDIR(mode := path.lstat().st_mode):
        raise OSError(f"{path} is not a directory")
    if not mode & 0o777:  # Only while it is new: a container may change it.
        path.chmod(0o777)


def ensure(path: Path, type_: str) -> None:
    """That the path is of a hostPath's type. Where there is no type, nothing is a folder."""
    if not path.exists():
        if type_ in ("", "DirectoryOrCreate"):
            path.mkdir(mode=0o755, parents=True, exist_ok=True)
        elif type_ == "FileOrCreate":
            path.touch(mode=0o644)
        else:
            raise OSError(f'path "{path}" does not exist')
    if type_:
        is_such, called = _TYPES[type_.removesuffix("OrCreate")]
        if not is_such(path.stat().st_mode):
            raise OSError(f"hostPath type check failed: {path} is not a {called}")


def share_with_group(folder: Path, group: int, *, trust_root: bool) -> None:
    """Lets the group read and write everything. The root comes last, so it vouches for all."""
    root, wanted = folder.resolve(), stat.S_ISGID | 0o770
    if trust_root and root.stat().st_gid == group and root.stat().st_mode & wanted == wanted:
        return
    for _, folders, files, parent in os.fwalk(root):
        for name in *folders, *files:
            with suppress(FileNotFoundError):  # Another pod may be at work in it.
                _share(name, parent, group)
    _share(str(root), None, group)


def delete_folder(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    elif _has_mounts(path.resolve()):  # What is mounted there is not the volume's to lose.
        raise OSError(f"something is still mounted in {path}")
    else:
        shutil.rmtree(path)


def _share(name: str, parent: int | None, group: int) -> None:
    entry = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
    try:
        mode, pinned = os.fstat(entry).st_mode, Path(f"/proc/self/fd/{entry}")
        if not stat.S_ISLNK(mode):
            os.chown(pinned, -1, group)
            added = stat.S_ISGID | 0o770 if stat.S_ISDIR(mode) else 0o660
            pinned.chmod(stat.S_IMODE(mode) | added)
    finally:
        os.close(entry)


def _has_mounts(folder: Path) -> bool:
    escaped = re.sub(rb"[ \t\n\\]", lambda found: b"\\%03o" % ord(found[0]), os.fsencode(folder))
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    return any((line.split(b" ")[4] + b"/").startswith(escaped + b"/") for line in lines)
