"""Reads the objects in files and folders, as `-f` names them. All files are read before any object
is handed on, so a command whose files do not parse changes nothing."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wherry.api.objects import Json
from wherry.api.yaml_codec import Document, YamlError, load_documents
from wherry.failure import Failure

EXTENSIONS = (".json", ".yaml", ".yml")


@dataclass(frozen=True)
class Manifest:
    thing: Json  # Has an `apiVersion`, a `kind` and `metadata`.
    source: str


def read_manifests(names: Sequence[str], recursive: bool) -> list[Manifest]:
    manifests, problems = [], []
    for source, data in _contents(names, recursive):
        try:
            manifests += manifests_in(data, source)
        except Failure as failure:
            problems.append(str(failure))
    if problems:
        raise Failure("\n".join(problems))
    return manifests


def manifests_in(data: bytes, source: str) -> list[Manifest]:
    """Of one file's content. `source` names it in errors."""
    manifests = []
    for document in parse(data, source):
        where = f'error validating "{source}": line {document.line}'
        manifests += [Manifest(each, source) for each in _objects(document.value, where)]
    return manifests


def parse(data: bytes, source: str) -> list[Document]:
    try:
        return load_documents(data)
    except YamlError as error:
        raise Failure(f"error parsing {source}: {error}") from error


def read_file(path: Path | str) -> bytes:
    try:
        return Path(path).read_bytes()
    except FileNotFoundError as error:
        raise Failure(f'the path "{path}" does not exist') from error
    except OSError as error:
        raise Failure(f'cannot read "{path}": {error.strerror}') from error


def files_in(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise Failure(f'cannot read "{folder}": {error.strerror}') from error


def _contents(names: Sequence[str], recursive: bool) -> Iterator[tuple[str, bytes]]:
    for given in names:
        for name in [given] if _exists(given) or "://" in given else given.split(","):
            if name == "-":
                yield "STDIN", sys.stdin.buffer.read()
            elif name.startswith(("http://", "https://")):
                yield name, _download(name)
            elif not (_exists(name) and Path(name).is_dir()):
                yield name, read_file(name)
            elif paths := list(_walk(Path(name), recursive)):
                yield from ((str(path), read_file(path)) for path in paths)
            else:
                known = " ".join(EXTENSIONS)
                raise Failure(f"error reading [{name}]: recognized file extensions are [{known}]")


def _exists(name: str) -> bool:
    try:
        return bool(name) and Path(name).exists()
    except OSError:  # Reading it will give the reason.
        return False


def _walk(folder: Path, recursive: bool) -> Iterator[Path]:
    for path in files_in(folder):
        if not path.is_dir():
            yield from [path] if path.suffix in EXTENSIONS else []
        elif recursive and not path.is_symlink():  # A link may lead in a circle.
            yield from _walk(path, recursive)


def _download(url: str) -> bytes:
    import httpx

    try:
        reply = httpx.get(url, follow_redirects=True, timeout=30)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Failure(f'unable to read URL "{url}": {error}') from error
    if not reply.is_success:
        raise Failure(f'unable to read URL "{url}", server reported {reply.status_code}')
    return reply.content


def _objects(value: Any, where: str) -> Iterator[Json]:
    """The document itself, or the items of a list."""
    if not isinstance(value, dict):
        raise Failure(f"{where}: expected an object with apiVersion, kind and metadata")
    for field in ("apiVersion", "kind"):
        if not value.get(field) or not isinstance(value[field], str):
            raise Failure(f"{where}: {field} not set")
    if value["kind"] == "List" or (value["kind"].endswith("List") and "items" in value):
        if not isinstance(items := value.get("items") or [], list):
            raise Failure(f"{where}: items must be a list")
        implied = {"apiVersion": value["apiVersion"], "kind": value["kind"].removesuffix("List")}
        for index, item in enumerate(items):
            whole = implied | item if isinstance(item, dict) and implied["kind"] else item
            yield from _objects(whole, f"{where}: items[{index}]")
    else:
        yield {**value, "metadata": _metadata(value.get("metadata") or {}, where)}


def _metadata(metadata: Any, where: str) -> Json:
    """Checks only what this command itself reads. The server checks the rest."""
    if not isinstance(metadata, dict):
        raise Failure(f"{where}: metadata must be a mapping")
    texts = {field: metadata.get(field) for field in ("name", "namespace")}
    for field in ("labels", "annotations"):
        if not isinstance(entries := metadata.get(field) or {}, dict):
            raise Failure(f"{where}: metadata.{field} must be a mapping")
        texts |= {f"{field}.{key}": value for key, value in entries.items()}
    for field, text in texts.items():
        if not isinstance(text, str | None):
            raise Failure(f"{where}: metadata.{field} must be a string; put its value in quotes")
    return metadata
