"""Where snapshots are kept by name. It is no cluster's folder, so they outlive `wherry down`."""

import re
from pathlib import Path

from wherry.failure import Failure

from ..home import state_folder

SUFFIX = ".snapshot"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")


def folder() -> Path:
    return state_folder() / ".snapshots"


def path_of(given: str) -> Path:
    """With a slash or a dot it is a file's path, and otherwise a name."""
    if "/" in given or "." in given:
        return Path(given).absolute()
    if not _NAME.fullmatch(given):
        raise Failure(
            f"{given!r} cannot be a snapshot's name: use up to 100 letters, digits, '-' and '_', "
            "or give a path such as ./NAME"
        )
    return folder() / (given + SUFFIX)


def kept(within: Path | None = None) -> list[Path]:
    return sorted((within or folder()).glob(f"*{SUFFIX}"))
