"""`wherry snapshot restore`: check the file, unpack it aside, stop everything, swap, start.

During the swap the cluster is marked, so that a half-replaced one can only be restored again or
deleted. Before that, it still has all of its old data.
"""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wherry.api import times
from wherry.failure import Failure

from .. import kubeconfigs, lifecycle
from ..choices import Choices, idle_flags, settle
from ..containers import DockerRunner, in_parallel
from ..credentials import revoke_credentials
from ..definition import components
from ..home import Home, home_for, write_private
from ..nodes import forget_node
from ..runner import Report, Runner
from ..settings import Settings
from . import file, objects, seed
from .file import Snapshot
from .staging import staged

REVISION_NOTE = "restored-revision"  # In the cluster's folder: where the last restore began.
# The objects go with these. Into a cluster that exists, all other settings stay as they are.
OF_THE_NODES = ("nodes", "simulated", "traits", "images")
# A new cluster also gets these. What opens the host to it is only ever taken from flags.
OF_A_NEW_CLUSTER = (
    *("docker", "ha", "offline", "fencing", "ingress", "node_timeout_seconds", "etcd_quota_mib"),
    *("api_port", "http_port", "https_port", "audit_log"),
)
OF_THE_HOST = {
    "ports": "--port",
    "mounts": "--mount",
    "privileged": "--privileged",
    "etcd_image": "--etcd-image",
    "listen": "--listen",
}


def restore(path: Path, target: Home | None, choices: Choices, report: Report) -> Runner:
    """With no target, into the cluster of the name that the saved one had."""
    with file.opened(path) as snapshot:
        saved = snapshot.manifest.settings
        home = target or home_for(saved.name)
        with home.locked():
            existing = lifecycle.existing_settings(home)
            settings = restored_settings(home.name, saved, choices, existing)
            for note in *idle_flags(choices, settings), *_left_out(saved, settings):
                report(note)
            runner = lifecycle.prepare(home, settings, existing, choices, report)
            report(f"Restoring {snapshot.manifest.objects} objects into {home.name!r}")
            if existing is None:  # Its volumes must not be found without a folder that owns them.
                home.mark_restoring(path)
                home.save(runner.settings)
            _replace_data(runner, existing, snapshot, path)
            runner = lifecycle.launch(runner, choices.fixed_ports, report)
            for node in saved.joined:
                report(f"Warning: {node} was on another machine, and is left out")
                forget_node(home, node)
            kubeconfigs.refresh(home)
            return runner


def restored_settings(
    name: str, saved: Settings, choices: Choices, existing: Settings | None
) -> Settings:
    if existing and existing.etcd_servers:
        raise Failure(
            f"the cluster {name!r} uses an outside etcd, whose revisions Wherry cannot move on. "
            "Restore into a new cluster with --name, which gets an etcd of its own."
        )
    if existing and existing.joined:
        raise Failure(
            f"the cluster {name!r} has nodes on other machines, whose pods cannot be stopped from "
            f"here: {', '.join(existing.joined)}. Remove each with 'wherry node remove NODE', or "
            "restore into a new cluster with --name."
        )
    if {choices.docker, existing.docker if existing else None} - {None, saved.docker}:
        kind = "on Docker" if saved.docker else "without Docker"
        raise Failure(
            f"the snapshot is of a cluster {kind}, and its nodes fit only a cluster {kind}. "
            "Restore it into a new one with --name alone."
        )
    if existing is None:
        fixed = {key: getattr(choices, key) for key in ("ha", "offline")}
        given = {key: value for key, value in fixed.items() if value is not None}
        base = Settings(name, **{key: getattr(saved, key) for key in OF_A_NEW_CLUSTER} | given)
    else:
        base = existing
    owed = {
        node: base.owed_images.get(node, ()) if node in base.nodes else saved.images
        for node in saved.nodes
    }
    base = replace(base, **{key: getattr(saved, key) for key in OF_THE_NODES})
    return settle(name, choices, replace(base, owed_images={k: v for k, v in owed.items() if v}))


def _left_out(saved: Settings, settings: Settings) -> list[str]:
    return [
        f"Warning: the saved cluster had {flag}, and this one has not. 'wherry up {flag}' adds it."
        for key, flag in OF_THE_HOST.items()
        if getattr(saved, key) and not getattr(settings, key)
    ]


def _replace_data(runner: Runner, before: Settings | None, snapshot: Snapshot, path: Path) -> None:
    home = runner.home
    pairs = objects.adapted(snapshot.pairs, runner.settings)
    known = max(snapshot.manifest.revision, _last_restored_at(home))
    first = objects.first_revision(times.now(), known)
    write_private(home.path / REVISION_NOTE, b"%d\n" % (first + len(pairs)))
    keys, incoming = home.credentials("authority"), home.path / "keys.incoming"
    shutil.rmtree(incoming, ignore_errors=True)
    try:
        for name, content in snapshot.keys.items():
            write_private(incoming / name, content)
        with staged(runner, snapshot, seed.database(pairs, first)) as swap:
            _kill_all(runner)
            home.mark_restoring(path)
            swap()
        runner.stop()  # What the components had started.
        if isinstance(runner, DockerRunner) and before:
            for node in before.nodes.keys() - runner.settings.nodes.keys():
                replace(runner, settings=before).remove_data(node)
        shutil.rmtree(keys.parent, ignore_errors=True)
        keys.parent.mkdir(mode=0o700)
        incoming.rename(keys)
    finally:
        shutil.rmtree(incoming, ignore_errors=True)
    for node in snapshot.manifest.settings.joined:
        revoke_credentials(home, runner.settings, node)
    home.save(runner.settings)
    home.mark_whole()


def _kill_all(runner: Runner) -> None:
    """Nothing that they could still write is wanted. `cloud` goes first, or it would react."""
    everything = components(runner.settings)
    if "cloud" in everything:
        runner.kill("cloud")
    in_parallel(runner.kill, everything)


def _last_restored_at(home: Home) -> int:
    with suppress(OSError, ValueError):
        return int((home.path / REVISION_NOTE).read_bytes())
    return 0
