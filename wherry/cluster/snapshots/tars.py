"""Whether a tar archive of volumes keeps to its place.

A volume may hold a link to anywhere, and that is kept. But no entry may be written through one.
"""

import tarfile
from pathlib import PurePosixPath
from typing import IO

from wherry.rules.volumes import STORAGE_FOLDER

ROOT = PurePosixPath(STORAGE_FOLDER).name


def check_entries(stream: IO[bytes]) -> None:
    """Each must be new, and lie directly in a folder that an earlier entry made."""
    folders: set[str] = set()
    others: set[str] = set()
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for entry in archive:
            parent, _, last = entry.name.rpartition("/")
            is_inside = parent in folders and last not in ("", ".", "..")
            if not is_inside and not (entry.name == ROOT and entry.isdir()):
                raise ValueError(f"the entry {entry.name!r} lies outside the volumes")
            if entry.name in folders or entry.name in others:
                raise ValueError(f"the entry {entry.name!r} is there twice")
            if entry.islnk() and entry.linkname not in others:
                raise ValueError(f"the entry {entry.name!r} is a hard link out of the volumes")
            (folders if entry.isdir() else others).add(entry.name)
