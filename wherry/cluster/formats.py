"""The one number that says what a cluster's stored data looks like.

It covers the cluster's folder, its volumes, the values in etcd and snapshots. A release that stores
anything that an earlier one would misread raises it, and must still open every lower number:
`tests/formats` holds a sample of each.
"""

from pathlib import Path

from wherry import __version__
from wherry.failure import Failure

FORMAT = 1
MARK = "format"  # A file, in a node's volume.


class NewerData(Failure):
    """It is sound, and not ours to change."""


def check_format(what: str, found: object, writer: object = None) -> None:
    if not isinstance(found, int) or found < 1:
        raise ValueError(f"{found!r} is not a format")
    if found > FORMAT:
        who = f"a newer wherry ({writer})" if writer else "a newer wherry"
        raise NewerData(
            f"{what} has format {found}, from {who}. This is wherry {__version__}, which knows "
            f"formats up to {FORMAT}, so it has changed nothing. Upgrade wherry."
        )


def adopt_folder(folder: Path) -> None:
    """Mark it with our format, unless it has a newer one. Without a mark it has the first."""
    mark = folder / MARK
    found = mark.read_bytes().strip() if mark.exists() else b""
    number = int(found) if found.isdigit() else 0
    check_format(str(folder), max(number, 1))
    if number != FORMAT:
        folder.mkdir(parents=True, exist_ok=True)
        mark.write_text(f"{FORMAT}\n")
