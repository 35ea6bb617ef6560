"""An etcd cluster that the user runs, in place of ours: checking its flags, keeping its files.

Whether it holds anyone else's keys is for the API server to find out, as only that speaks to etcd.
"""

import codecs
import ssl
from dataclasses import astuple, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from wherry.failure import Failure

from .home import Home, write_private
from .settings import Settings

FLAGS = "--etcd-cafile, --etcd-certfile and --etcd-keyfile"
NAMES = ("etcd-ca.crt", "etcd-client.crt", "etcd-client.key")  # In the API server's folder.


@dataclass(frozen=True)
class Paths:
    authority: Path | None = None
    certificate: Path | None = None
    key: Path | None = None


def check(settings: Settings, paths: Paths, is_new: bool) -> None:
    given = astuple(paths)
    if not settings.etcd_servers:
        if any(given):
            raise Failure(f"{FLAGS} are for an outside etcd: name it with --etcd-servers")
        return
    if (is_new or any(given)) and not all(given):
        raise Failure(f"an outside etcd needs all of {FLAGS}")
    if settings.etcd_image or settings.etcd_quota_mib:
        raise Failure("--etcd-image and --etcd-quota are for Wherry's own etcd, not an outside one")
    if settings.docker and settings.offline:
        raise Failure("a cluster that is --offline cannot reach an outside etcd")
    for url in settings.etcd_servers:
        host = _host_of(url)
        if settings.docker and (host in ("localhost", "::1") or host.startswith("127.")):
            raise Failure(
                f"in the API server's container, {url} would be that container itself. "
                "Name this machine as host.wherry.internal, or use --no-docker."
            )


def keep_files(home: Home, settings: Settings, paths: Paths) -> bool:
    """Copy them into the cluster's folder, if they are given. Whether that changed anything."""
    if not all(astuple(paths)):
        return False
    try:
        contents = [path.read_bytes().removeprefix(codecs.BOM_UTF8) for path in astuple(paths)]
    except OSError as error:
        raise Failure(f"cannot read {error.filename}: {error.strerror}") from error
    given = dict(zip(NAMES, contents, strict=True))
    _check_usable(home, given)
    before = files(home, settings)
    for name, content in given.items():
        write_private(_kept(home, name), content)
    return given != before


def files(home: Home, settings: Settings) -> dict[str, bytes]:
    """For the API server, in place of those for our own etcd."""
    names = NAMES if settings.etcd_servers else ()
    return {name: _kept(home, name).read_bytes() for name in names if _kept(home, name).exists()}


def _host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme == "https" and parts.hostname and parts.port and parts.path in ("", "/"):
            return parts.hostname
    except ValueError:
        pass
    raise Failure(f"--etcd-servers takes URLs such as https://etcd.example:2379, not {url!r}")


def _check_usable(home: Home, given: dict[str, bytes]) -> None:
    """Now, while the user is there to be told."""
    with TemporaryDirectory(dir=home.path) as folder:
        authority, certificate, key = (Path(folder, name) for name in NAMES)
        for path in authority, certificate, key:
            write_private(path, given[path.name])
        try:
            ssl.create_default_context(cafile=authority).load_cert_chain(certificate, key, "")
        except ssl.SSLError as error:
            raise Failure(
                f"{FLAGS} must be an authority's certificate, and a client's with its "
                f"unencrypted key, all as PEM: {error.reason or 'one of them is not'}"
            ) from error


def _kept(home: Home, name: str) -> Path:
    return home.credentials("authority") / f"outside.{name}"
