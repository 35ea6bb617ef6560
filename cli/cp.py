"""`wherry cp`: files to or from a container, as an archive through the container's own `tar`.

The archive passes through a temporary file, so a transfer that breaks off changes nothing here.
"""

import posixpath
import tarfile
import tempfile
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, NamedTuple

import typer

from wherry.api.kinds import PODS
from wherry.api.objects import Key
from wherry.failure import Failure

from .command import verb
from .connection import Connection
from .pod_choice import Container, choose_container
from .terminal import warn
from .unpacking import unpack

if TYPE_CHECKING:
    from .remote import Remote

app = typer.Typer()


class Place(NamedTuple):
    path: str
    pod: str = ""  # Empty on this machine.
    namespace: str = ""


@verb(app, "cp")
def cp(
    connection: Connection,
    source: Annotated[str, typer.Argument(metavar="[[NAMESPACE/]POD:]SOURCE")],
    destination: Annotated[str, typer.Argument(metavar="[[NAMESPACE/]POD:]DESTINATION")],
    container: Container = "",
    no_preserve: Annotated[
        bool, typer.Option("--no-preserve", help="In the container, drop owners and permissions.")
    ] = False,
    retries: Annotated[
        int, typer.Option(metavar="COUNT", help="Of a copy from a container; -1 is no limit.")
    ] = 0,
) -> None:
    """Copy files and folders to or from a container, which must have `tar`.

    Examples:
      wherry cp site web:/www
      wherry cp shop/database:/var/backups/today.sql today.sql -c server
    """
    start, end = parse_place(source), parse_place(destination)
    if bool(start.pod) == bool(end.pod):
        side = "local" if start.pod else "remote"
        raise Failure(f"one of src or dest must be a {side} file specification")
    from .remote import Remote

    far = start if start.pod else end
    key = Key(far.namespace or connection.namespace, far.pod)
    name = choose_container(connection.client.get(PODS, key), container)["name"]
    remote = Remote(connection.config, key, name)
    try:
        with tempfile.TemporaryFile() as spool:
            if start.pod:
                _download(remote, start.path, Path(end.path), spool, retries)
            else:
                _upload(remote, Path(start.path), end.path, spool, no_preserve)
    except OSError as error:
        raise Failure(f"cannot copy {error.filename or source}: {error.strerror}") from error
    except (tarfile.TarError, OverflowError) as error:
        raise Failure(f"the container's tar made no valid archive: {error}") from error


def parse_place(text: str) -> Place:
    """A local path with a colon in it must begin with `/` or `.`, as no pod's name does."""
    pod, colon, path = text.partition(":")
    if text and (not colon or text[0] in "/."):
        return Place(text)
    if not path:
        raise Failure("filepath can not be empty")
    namespace, _, name = pod.rpartition("/")
    if not name or "/" in namespace:
        raise Failure("filespec must match the canonical format: [[namespace/]pod:]file/path")
    return Place(path, name, namespace)


def split_remote(path: str) -> tuple[str, str]:
    """A folder for `tar -C`, and the entry within it. Neither can be mistaken for a flag."""
    folder, name = posixpath.split(posixpath.join(".", path.rstrip("/") or "/"))
    return (posixpath.join(folder, name), ".") if name in ("", ".", "..") else (folder, f"./{name}")


def _upload(remote: "Remote", source: Path, path: str, spool: IO[bytes], no_preserve: bool) -> None:
    if not source.exists() and not source.is_symlink():
        raise Failure(f"{source} doesn't exist in local filesystem")
    if remote.run(["test", "-d", posixpath.join(".", path)]) == 0:
        path = posixpath.join(path, "." if source.name in ("", "..") else source.name)
    folder, top = split_remote(path)
    with tarfile.open(fileobj=spool, mode="w", format=tarfile.GNU_FORMAT) as archive:
        archive.add(source, top)
    spool.seek(0)
    forget = ["--no-same-permissions", "--no-same-owner"] if no_preserve else []
    _check(remote.run(["tar", *forget, "-xmf", "-", "-C", folder], stdin=spool.fileno()))


def _download(remote: "Remote", path: str, target: Path, spool: IO[bytes], retries: int) -> None:
    folder, top = split_remote(path)
    while True:
        try:
            code = remote.run(["tar", "-cf", "-", "-C", folder, top], stdout=spool)
            break
        except Failure as error:
            if not retries:
                raise
            warn(f"{error}; starting again")
            retries -= 1
            spool.truncate(spool.seek(0))
    _check(code)
    spool.seek(0)
    with tarfile.open(fileobj=spool, mode="r:") as archive:
        if not (entries := archive.getmembers()):
            raise tarfile.TarError("it is empty")
        if target.is_dir() and not entries[0].isdir():
            target /= top
        for remark in unpack(archive, top, target):
            warn(remark)


def _check(code: int) -> None:
    if code:
        raise Failure(f"tar in the container ended with exit code {code}")
