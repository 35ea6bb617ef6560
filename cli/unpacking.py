"""Unpacks an archive that a pod made, and which may therefore hold anything.

Only folders and plain files are made, and only inside the target. No symbolic link is made, and
none that is there already is followed out of it.
"""

import os
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def unpack(archive: tarfile.TarFile, top: str, target: Path) -> Iterator[str]:
    """The entry `top` becomes `target`. Yields a remark for each entry that is left out."""
    target = Path(os.path.realpath(target))
    for entry in archive:
        path = _place_of(entry.name, top, target)
        if path is None:
            yield f'file "{entry.name}" is outside target destination, skipping'
        elif entry.isdir():
            path.mkdir(parents=True, exist_ok=True)
        elif entry.issym():
            yield f'skipping symlink: "{path}" -> "{entry.linkname}"'
        elif not _write(archive, entry, path):
            yield f'skipping "{entry.name}": it is not a plain file'


def _place_of(name: str, top: str, target: Path) -> Path | None:
    inside = PurePosixPath(name)
    if ".." in inside.parts or "\0" in name or not inside.is_relative_to(top):
        return None
    path = Path(os.path.realpath(target / inside.relative_to(top)))
    return path if path.is_relative_to(target) else None


def _write(archive: tarfile.TarFile, entry: tarfile.TarInfo, path: Path) -> bool:
    """A hard link becomes a copy, read from the archive and never from our own disk."""
    try:
        content = archive.extractfile(entry) if entry.isfile() or entry.islnk() else None
    except (KeyError, RecursionError):
        content = None
    if content is None:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = entry.mode & 0o777 | 0o200  # No set-id bit, and a second copy can overwrite it.
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    with content, os.fdopen(os.open(path, flags, mode), "wb") as file:
        shutil.copyfileobj(content, file)
    return True
