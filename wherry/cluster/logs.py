"""The components' own logs, and a folder with all that could explain a failed run."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wherry.api.errors import ApiError
from wherry.api.kinds import EVENTS, NODES, PODS
from wherry.api.objects import Object, key_of
from wherry.client import protocol
from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config
from wherry.failure import Failure

from .containers import DockerRunner, in_parallel
from .definition import components, container_name, identity
from .engine import engine_errors
from .home import write_private
from .local import LocalRunner
from .runner import Report, Runner
from .status import PATIENCE_SECONDS, status_of

LOOK_SECONDS = 0.2


def component_named(runner: Runner, name: str) -> str:
    """A first replica also goes by `etcd-1`, as its container does."""
    settings, known = runner.settings, components(runner.settings)
    aliases = {identity(settings, each): each for each in settings.control_plane}
    if found := name if name in known else aliases.get(name):
        return found
    raise Failure(
        f"the cluster {settings.name!r} has no component {name!r}, only: {', '.join(known)}"
    )


def follow(runner: Runner, component: str, lines: int | None) -> Iterator[bytes]:
    """Its last lines, or all, and then what it writes until it stops."""
    if isinstance(runner, DockerRunner):
        name = container_name(runner.settings, component)
        with engine_errors(f"follow the log of {name}"):
            yield from runner.client.api.logs(
                name, stream=True, follow=True, tail="all" if lines is None else lines
            )
    elif isinstance(runner, LocalRunner):
        with suppress(FileNotFoundError), runner.log_file(component).open("rb") as file:
            so_far = file.readlines()
            yield b"".join(so_far if lines is None else so_far[max(len(so_far) - lines, 0) :])
            while runner.state(component) != "stopped":
                time.sleep(LOOK_SECONDS)
                yield file.read()


def export(runner: Runner, folder: Path, report: Report) -> None:
    """What cannot be had is reported and left out: this is for when things are broken."""
    try:
        if folder.exists() and any(folder.iterdir()):
            raise Failure(f"{folder} is not empty. Name a new folder for the logs.")
        for component in components(runner.settings):
            write_private(folder / f"{component}.log", runner.log(component, None).encode())
        status = status_of(runner)
        write_private(folder / "status.json", _json(status))
        if runner.home.audit_log.exists():
            write_private(folder / "audit.jsonl", runner.home.audit_log.read_bytes())
        if status["health"] == "down":
            report("Warning: the API is down, so objects and the pods' logs are left out")
        else:
            _export_from_api(runner, folder, report)
    except ApiError as error:
        report(f"Warning: objects and the pods' logs are left out: {error}")
    except OSError as error:
        raise Failure(f"cannot write the logs to {folder}: {error.strerror}") from error


def _export_from_api(runner: Runner, folder: Path, report: Report) -> None:
    config = load_config(runner.home.kubeconfig)
    with BlockingClient(config, deadline_seconds=PATIENCE_SECONDS) as client:

        def save_logs(pod: Object) -> None:
            key = key_of(pod)
            for container, previous in _runs_of(pod):
                name = f"{container}.previous.log" if previous else f"{container}.log"
                query = {"container": container, "previous": previous or None}
                request = protocol.Request("GET", protocol.path(PODS, *key, "log"), query)
                try:
                    log = b"".join(client.stream(request, PATIENCE_SECONDS))
                except ApiError as error:
                    report(f"Warning: {key}/{name} is left out: {error}")
                else:
                    write_private(folder / "pods" / key.namespace / key.name / name, log)

        found = {kind.plural: client.list(kind).items for kind in (NODES, EVENTS, PODS)}
        for plural, items in found.items():
            write_private(folder / f"{plural}.json", _json(items))
        in_parallel(save_logs, found[PODS.plural])


def _runs_of(pod: Object) -> Iterator[tuple[str, bool]]:
    """Each container that has a log, and whether that is the one from before its last restart."""
    for group in "initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses":
        for status in pod.get("status", {}).get(group, ()):
            if "waiting" not in status.get("state", {}):
                yield status["name"], False
            if status.get("lastState"):
                yield status["name"], True


def _json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"
