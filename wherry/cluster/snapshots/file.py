"""A snapshot's file: a zip archive whose last 64 bytes are the SHA-256 of all before them.

    manifest.json       The format, the time and the cluster's settings
    keys/NAME           The folder `authority`, from which all credentials are derived
    objects             Each pair of etcd, as `wherry.apiserver.etcd.dump` prints it
    volumes/NODE.tar    That node's folder of volumes

It appears whole or not at all, and `opened` checks all of it before anyone acts on any of it.
"""

import hashlib
import json
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import IO

import msgspec

from wherry import __version__
from wherry.failure import Failure

from ..formats import FORMAT, check_format
from ..settings import Settings, check_name
from .objects import Pairs, parse_dump
from .tars import check_entries

MANIFEST, KEYS, OBJECTS = "manifest.json", "keys/", "objects"
DIGEST_BYTES, CHUNK_BYTES = 64, 1 << 20
NEEDED_KEYS = {"cluster.ca.pem", "encryption-keys", "service-account.key"}
_KEY_NAME = re.compile(r"[a-z0-9][a-z0-9.+-]{0,99}")
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tarfile.TarError, msgspec.MsgspecError),
    *(EOFError, KeyError, OverflowError, RuntimeError, ValueError),
)


@dataclass(frozen=True)
class Manifest:
    taken: datetime
    settings: Settings
    revision: int  # Of etcd, when the objects were read.
    objects: int
    format: int = FORMAT
    wherry: str = __version__


@dataclass(frozen=True)
class _Heading:
    """What every format's manifest has."""

    format: int
    wherry: str = ""


@dataclass(frozen=True)
class Snapshot:
    manifest: Manifest
    keys: dict[str, bytes]
    pairs: Pairs
    archive: zipfile.ZipFile

    def volumes(self, node: str) -> Iterator[bytes] | None:
        """A tar archive, in pieces. None if the node had no volume."""
        name = volumes_name(node)
        return chunks(self.archive.open(name)) if name in self.archive.namelist() else None


@dataclass(frozen=True)
class Writer:
    archive: zipfile.ZipFile

    def add(self, name: str, pieces: Iterable[bytes], compress: bool = True) -> None:
        entry = zipfile.ZipInfo(name)
        entry.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        entry.external_attr = 0o600 << 16  # Private too, if someone unpacks it.
        with self.archive.open(entry, "w", force_zip64=True) as member:
            member.writelines(pieces)

    def add_manifest(self, manifest: Manifest) -> None:
        text = json.dumps(asdict(manifest), indent=2, default=datetime.isoformat)
        self.add(MANIFEST, [text.encode()])


def volumes_name(node: str) -> str:
    return f"volumes/{node}.tar"


def chunks(stream: IO[bytes]) -> Iterator[bytes]:
    with stream:
        while chunk := stream.read(CHUNK_BYTES):
            yield chunk


@contextmanager
def written(path: Path, cluster: str) -> Iterator[Writer]:
    """The draft is named after the cluster, so its next try replaces one that a kill has left."""
    draft = path.with_name(f".{path.name}.{cluster}.draft")
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
            with zipfile.ZipFile(stream, "w") as archive:
                archive.comment = b"0" * DIGEST_BYTES
                yield Writer(archive)
            stream.write(_digest(stream))
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise Failure(
            f"cannot write {path}: {error.strerror or error}. Nothing was saved or changed."
        ) from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()


@contextmanager
def opened(path: Path) -> Iterator[Snapshot]:
    with _reading(path):
        stream = path.open("rb")
    with stream:
        with _reading(path):
            snapshot = read(stream, str(path))
        yield snapshot


def read_manifest(path: Path) -> Manifest:
    """Quickly: the rest is not checked."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        return _manifest(archive, str(path))


def read(stream: IO[bytes], called: str) -> Snapshot:
    if _digest(stream) != stream.read():
        raise ValueError("its checksum does not match")
    archive = zipfile.ZipFile(stream)
    manifest = _manifest(archive, called)
    keys = {
        name.removeprefix(KEYS): archive.read(name)
        for name in archive.namelist()
        if name.startswith(KEYS) and _KEY_NAME.fullmatch(name.removeprefix(KEYS))
    }
    volumes = set(map(volumes_name, manifest.settings.nodes))
    for name in archive.namelist():
        if name in volumes:
            with archive.open(name) as member:
                check_entries(member)
        elif name not in (MANIFEST, OBJECTS) and name.removeprefix(KEYS) not in keys:
            raise ValueError(f"{name!r} has no place in a snapshot")
    if lacking := NEEDED_KEYS - keys.keys():
        raise ValueError(f"it lacks the key {min(lacking)}")
    with archive.open(OBJECTS) as member:
        _, pairs = parse_dump(member)
    return Snapshot(manifest, keys, pairs, archive)


def _manifest(archive: zipfile.ZipFile, called: str) -> Manifest:
    text = archive.read(MANIFEST)
    heading = msgspec.json.decode(text, type=_Heading)
    check_format(f"the snapshot {called}", heading.format, heading.wherry)
    manifest = msgspec.json.decode(text, type=Manifest)
    check_name("cluster", manifest.settings.name)
    for node in *manifest.settings.nodes, *manifest.settings.joined:
        check_name("node", node)
    if not 0 < manifest.revision < 2**62 or manifest.taken.tzinfo is None:
        raise ValueError("its revision or its time is impossible")
    return manifest


def _digest(stream: IO[bytes]) -> bytes:
    """Of all but its last bytes, before which it leaves the stream."""
    left, digest = stream.seek(0, os.SEEK_END) - DIGEST_BYTES, hashlib.sha256()
    stream.seek(0)
    while left > 0 and (chunk := stream.read(min(left, CHUNK_BYTES))):
        digest.update(chunk)
        left -= len(chunk)
    return digest.hexdigest().encode()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror or error}") from error
    except _DAMAGE as error:
        raise Failure(
            f"{path} is damaged, cut short or not a snapshot: {error}. Nothing was changed."
        ) from error
