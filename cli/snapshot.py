"""`wherry snapshot save|restore|list`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from wherry.api import times
from wherry.cluster.home import find_home, home_for
from wherry.cluster.snapshots import shelf
from wherry.failure import Failure

from .lifecycle import welcome
from .lifecycle_flags import Name, flag
from .terminal import Columns, complain, say, warn

app = typer.Typer()
verbs = typer.Typer(no_args_is_help=True)
app.add_typer(verbs, name="snapshot")

WHICH = "A name, or with a slash or a dot in it, a file."


@verbs.callback()
def _snapshot() -> None:
    """Save a whole cluster to a file, or restore one.

    \b
    Examples:
      wherry snapshot save before-upgrade
      wherry snapshot list
      wherry snapshot restore before-upgrade
    """


@verbs.command()
def save(
    snapshot: Annotated[
        str | None, typer.Argument(help=f"{WHICH} By default CLUSTER-TIME.")
    ] = None,
    name: Name = None,
    force: Annotated[bool, flag("--force", "Replace a snapshot that exists.")] = False,
) -> None:
    """Save a cluster's objects, keys and volumes. Its pods are frozen meanwhile.

    \b
    Examples:
      wherry snapshot save before-upgrade
      wherry snapshot save /backups/shop.snapshot --name shop
    """
    from wherry.cluster.snapshots import saving

    home = find_home(name)
    if snapshot is None:
        snapshot = f"{home.name}-{times.now():%Y%m%d-%H%M%S}"
    path = shelf.path_of(snapshot)
    manifest = saving.save(home, path, complain, force)
    say(f"Saved {manifest.objects} objects of {home.name!r} in {path} ({_size(path)}).")
    say("It holds the cluster's keys and Secrets: keep it private.")


@verbs.command()
def restore(
    snapshot: Annotated[str, typer.Argument(help=WHICH)],
    name: Annotated[
        str | None, flag("--name", "Into this cluster, new or not. By default the saved one.")
    ] = None,
    api_port: Annotated[int | None, flag("--api-port", "On 127.0.0.1.")] = None,
    http_port: Annotated[int | None, flag("--http-port", "The Ingress's.")] = None,
    https_port: Annotated[int | None, flag("--https-port", "The Ingress's.")] = None,
    ha: Annotated[bool | None, flag("--ha/--no-ha", "For a new cluster.")] = None,
    offline: Annotated[bool | None, flag("--offline/--no-offline", "For a new cluster.")] = None,
    docker: Annotated[bool | None, flag("--docker/--no-docker", "As the saved one was.")] = None,
    privileged: Annotated[bool | None, flag("--privileged", "As for 'wherry up'.")] = None,
    etcd_image: Annotated[str | None, flag("--etcd-image", "As for 'wherry up'.")] = None,
    ports: Annotated[list[str] | None, flag("--port", "As for 'wherry up'.")] = None,
    mounts: Annotated[list[str] | None, flag("--mount", "As for 'wherry up'.")] = None,
) -> None:
    """Replace all that a cluster has with a snapshot, or make a new cluster from it.

    \b
    Examples:
      wherry snapshot restore before-upgrade
      wherry snapshot restore ./shop.snapshot --name copy --api-port 7443 --ha
    """
    began = time.monotonic()
    from wherry.cluster.choices import Choices
    from wherry.cluster.snapshots import restoring

    choices = Choices(
        api_port=api_port,
        http_port=http_port,
        https_port=https_port,
        ha=ha,
        offline=offline,
        docker=docker,
        privileged=privileged,
        etcd_image=etcd_image,
        ports=ports or None,
        mounts=mounts or None,
    )
    path, target = shelf.path_of(snapshot), None if name is None else home_for(name)
    if path.parent == shelf.folder() and not path.exists():
        raise Failure(
            f"there is no snapshot named {snapshot!r}. See 'wherry snapshot list', or give a "
            f"file's path, such as ./{snapshot}"
        )
    welcome(restoring.restore(path, target, choices, complain), began)


@verbs.command("list")
def list_snapshots(
    folder: Annotated[
        Path | None, typer.Argument(help="List the *.snapshot files there instead.")
    ] = None,
    name: Annotated[str | None, flag("--name", "Only those of this cluster.")] = None,
) -> None:
    """List the snapshots that were saved by name, oldest first.

    \b
    Example:
      wherry snapshot list
    """
    from wherry.cluster.snapshots.file import read_manifest

    if folder and not folder.is_dir():
        raise Failure(f"{folder} is not a folder")
    rows = []
    for path in shelf.kept(folder):
        try:
            found = read_manifest(path)
        except Failure as failure:
            warn(str(failure))
            continue
        saved, taken = found.settings, times.format_time(found.taken)
        counts = len(saved.nodes) + saved.simulated, found.objects
        if name in (None, saved.name):
            called = str(path) if folder else path.stem
            rows.append([called, saved.name, taken, *map(str, counts), _size(path)])
    if not rows:
        return complain(f"No snapshots found in {folder or shelf.folder()}.")
    rows.sort(key=lambda row: row[2])
    header = ["NAME", "CLUSTER", "TAKEN", "NODES", "OBJECTS", "SIZE"]
    return say(Columns().layout([header, *rows]), end="")


def _size(path: Path) -> str:
    kibibytes = path.stat().st_size / 1024
    return f"{kibibytes:.0f} KiB" if kibibytes < 1024 else f"{kibibytes / 1024:.1f} MiB"
