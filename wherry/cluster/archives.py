"""Files as the tar archive that Docker takes."""

import io
import tarfile
from collections.abc import Mapping


def archive(files: Mapping[str, bytes], mode: int, modified: float = 0, owner: int = 0) -> bytes:
    """The same bytes for the same files, so that Docker's cache holds."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime, entry.uid = len(content), mode, modified, owner
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def moved_under(folder: str, packed: bytes) -> bytes:
    buffer = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(packed)) as source,
        tarfile.open(fileobj=buffer, mode="w") as target,
    ):
        for entry in source:
            content = source.extractfile(entry)
            entry.name, entry.pax_headers = f"{folder}/{entry.name}", {}
            target.addfile(entry, content)
    return buffer.getvalue()
