"""Putting restored data beside a cluster's own, and then in its place.

All that needs room happens in the first step, so a full disk leaves the old data as it was.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from docker.errors import DockerException, NotFound
from docker.types import Mount

from ..archives import archive
from ..containers import DockerRunner, in_parallel
from ..engine import engine_errors
from ..home import write_private
from ..layout import data_volume, full_name, labels
from ..runner import Runner
from . import seed
from .file import Snapshot

Swap = Callable[[], None]  # To be called once nothing is running.

# Each runs in a guest container, where /data has a folder for each component's volume.
CLEAR = "rm -rf /data/*/.incoming"
PREPARE = f'{CLEAR}; for each in /data/*; do mkdir -m 700 "$each/.incoming"; done'
SWAP = """
for each in /data/*; do
  cd "$each"
  find . -mindepth 1 -maxdepth 1 ! -name .incoming ! -name images.json -exec rm -rf {} +
  find .incoming -mindepth 1 -maxdepth 1 -exec chmod go= {} + -exec mv -t . {} +
  rmdir .incoming
  sync --file-system .
done
"""
NODES_MARK = "restored"  # `node.sh` then removes the containers that the node's Docker still has.


def staged(runner: Runner, snapshot: Snapshot, database: bytes) -> AbstractContextManager[Swap]:
    if isinstance(runner, DockerRunner):
        return _in_volumes(runner, snapshot, database)
    return _in_folder(runner, database)


@contextmanager
def _in_folder(runner: Runner, database: bytes) -> Iterator[Swap]:
    data, incoming = runner.home.path / "data", runner.home.path / "data.incoming"

    def swap() -> None:
        if data.exists():
            shutil.rmtree(data)
        incoming.rename(data)

    shutil.rmtree(incoming, ignore_errors=True)
    try:
        for member in runner.settings.replicas("etcd"):
            write_private(incoming / member / seed.PLACE, database)
            (incoming / member).chmod(0o700)
        yield swap
    finally:
        shutil.rmtree(incoming, ignore_errors=True)


@contextmanager
def _in_volumes(runner: DockerRunner, snapshot: Snapshot, database: bytes) -> Iterator[Swap]:
    settings, api = runner.settings, runner.client.api
    holders, name = [*settings.replicas("etcd"), *settings.nodes], full_name(settings, "restore")

    def run(script: str) -> None:
        with engine_errors("replace the cluster's data"):
            status, output = guest.exec_run(["sh", "-ec", script])
            if status:
                raise DockerException(repr(output))

    def stage(holder: str) -> None:
        incoming = f"/data/{holder}/.incoming"
        is_node = holder in settings.nodes
        files = {NODES_MARK: b""} if is_node else {f"{holder}/{seed.PLACE}": database}
        with engine_errors(f"unpack the data of {holder}"):
            api.put_archive(name, incoming, archive(files, 0o600))
            if volumes := snapshot.volumes(holder):
                api.put_archive(name, incoming, volumes)

    with engine_errors("make room for the snapshot"):
        with suppress(NotFound):
            api.remove_container(name, force=True)  # That of an interrupted restore.
        volumes = {each: full_name(settings, data_volume(each)) for each in holders}
        for volume in volumes.values():
            api.create_volume(volume, labels=labels(settings))
        guest = runner.client.containers.run(
            settings.image,
            ["sleep", "infinity"],
            name=name,
            mounts=[Mount(f"/data/{each}", volume) for each, volume in volumes.items()],
            labels=labels(settings),
            network_mode="none",
            stop_signal="SIGKILL",
            detach=True,
        )
    try:
        run(PREPARE)
        in_parallel(stage, holders)
        yield lambda: run(SWAP)
    except BaseException:
        with suppress(DockerException, OSError):
            guest.exec_run(["sh", "-c", CLEAR])
        raise
    finally:
        with engine_errors(f"remove {name}"):
            guest.remove(force=True)
