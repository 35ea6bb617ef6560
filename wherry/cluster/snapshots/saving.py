"""`wherry snapshot save`. It only reads the cluster, so nothing that befalls it can do harm."""

import json
import os
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path, PurePosixPath

from docker.errors import NotFound

from wherry.api import times
from wherry.api.objects import dig, name_of
from wherry.failure import Failure
from wherry.rules.volumes import STORAGE_FOLDER

from ..containers import DockerRunner
from ..definition import container_name
from ..engine import engine_errors
from ..home import Home
from ..lifecycle import runner_for
from ..members import client_urls
from ..readiness import can_serve
from ..runner import Report, Runner
from . import file, objects, shelf
from .file import Manifest, Writer
from .freezing import frozen

VOLUMES = f"{objects.OBJECTS}persistentvolumes/"


def save(home: Home, path: Path, report: Report, overwrite: bool = False) -> Manifest:
    with home.locked():
        home.check_whole()
        runner = runner_for(home)
        if os.path.lexists(path) and not (overwrite and path.is_file()):
            remedy = "Choose another name" + (", or add --force" if path.is_file() else "")
            raise Failure(f"{path} exists. {remedy}.")
        _check_running(runner)
        if path.parent == shelf.folder():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with file.written(path, home.name) as writer:
            for key in sorted(home.credentials("authority").glob("[a-z0-9]*")):
                if not key.name.startswith("outside."):  # Those open the user's etcd, not ours.
                    writer.add(file.KEYS + key.name, [key.read_bytes()])
            with frozen(runner) if isinstance(runner, DockerRunner) else nullcontext():
                taken, dump = times.now(), _dump(runner)
                if isinstance(runner, DockerRunner):
                    for node in runner.settings.nodes:
                        _copy_volumes(runner, node, writer)
            revision, pairs = objects.parse_dump(dump.splitlines())
            manifest = Manifest(taken, runner.settings, revision, objects.count_objects(pairs))
            writer.add(file.OBJECTS, [dump])
            writer.add_manifest(manifest)
    for node in runner.settings.joined:
        report(f"Warning: {node} is on another machine, and its volumes were not saved")
    if runner.settings.docker:
        for volume, where in volumes_elsewhere(pairs):
            report(f"Warning: the data of the volume {volume} is in {where}, and was not saved")
    return manifest


def volumes_elsewhere(pairs: objects.Pairs) -> Iterator[tuple[str, str]]:
    """The PersistentVolumes whose folder a snapshot does not hold, each with that folder."""
    for key, value in pairs.items():
        if key.startswith(VOLUMES):
            volume = json.loads(value.partition(b"\n")[2])
            path = dig(volume, "spec.local.path") or dig(volume, "spec.hostPath.path")
            if path and not PurePosixPath(path).is_relative_to(STORAGE_FOLDER):
                yield name_of(volume), path


def _check_running(runner: Runner) -> None:
    name = runner.settings.name
    made = runner.existing().keys() if isinstance(runner, DockerRunner) else set()
    if not can_serve(runner) or runner.settings.nodes.keys() - made:
        raise Failure(f"the cluster {name!r} is not running. Run 'wherry start --name {name}'.")


def _dump(runner: Runner) -> bytes:
    servers = runner.settings.replicas("apiserver")
    server = next((each for each in servers if runner.state(each) == "running"), servers[0])
    urls = client_urls(runner.settings)
    return runner.run_beside(server, "wherry.apiserver.etcd.dump", urls).encode()


def _copy_volumes(runner: DockerRunner, node: str, writer: Writer) -> None:
    """Uncompressed, as pods are waiting. Docker can read a node that is paused or dead."""
    container = container_name(runner.settings, node)
    with engine_errors(f"read the volumes of {node}"):
        try:
            pieces, _ = runner.client.api.get_archive(container, STORAGE_FOLDER)
        except NotFound:
            runner.client.api.inspect_container(container)  # It is the folder that is missing.
            return

    def read() -> Iterator[bytes]:
        with engine_errors(f"read the volumes of {node}"):
            yield from pieces

    writer.add(file.volumes_name(node), read(), compress=False)
