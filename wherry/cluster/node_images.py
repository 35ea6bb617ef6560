"""Copying the host's images into nodes.

A node that is down or not yet made gets them when it starts, from the host again.
"""

import secrets
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from wherry.failure import Failure

from .base_image import has_image
from .containers import DockerRunner, in_parallel
from .definition import container_name
from .engine import engine_errors
from .runner import Report

# The node's own script makes this socket once its daemon is ready.
AWAIT_DAEMON = "for _ in $(seq 1200); do [ -S /run/docker.sock ] && exit; sleep 0.05; done; exit 1"
LOAD = 'tar -C "$1" -c . | docker load; status=$?; rm -rf "$1"; exit $status'


def load_images(runner: DockerRunner, images: Sequence[str], report: Report) -> None:
    home, nodes = runner.home, list(runner.settings.nodes)
    running = [node for node in nodes if runner.started_at(node)]
    for image in [_tagged(runner, each) for each in images]:
        _copy(runner, image, running)
        with home.locked():
            settings = home.load()
            owed = {node: list(each) for node, each in settings.owed_images.items()}
            for node in set(nodes) - set(running):
                owed[node] = sorted({*owed.get(node, ()), image})
            home.save(replace(settings, images=sorted({*settings.images, image}), owed_images=owed))
        report(f"Loaded {image} into {', '.join(running) or 'no node yet'}")
    if down := sorted(set(nodes) - set(running)):
        report(f"Not running, and will get it when started: {', '.join(down)}")


def catch_up(runner: DockerRunner, nodes: Sequence[str], report: Report) -> None:
    """Give nodes that have just started what they missed. The caller holds the cluster's lock."""
    settings = runner.home.load()
    owed = {node: settings.owed_images[node] for node in nodes if node in settings.owed_images}
    for image in sorted({image for images in owed.values() for image in images}):
        waiting = [node for node, images in owed.items() if image in images]
        with engine_errors(f"look for {image}"):
            available = has_image(runner.client, image)
        if available:
            report(f"Loading {image} into {', '.join(waiting)}")
            _copy(runner, image, waiting)
        else:
            report(f"Warning: {image} has left the host, so {', '.join(waiting)} did not get it")
    if owed:
        rest = {node: each for node, each in settings.owed_images.items() if node not in owed}
        runner.home.save(replace(settings, owed_images=rest))


def _tagged(runner: DockerRunner, image: str) -> str:
    """Docker saves every tag of a bare name, and no name at all for an id or a digest."""
    name = image if ":" in image.rpartition("/")[2] else f"{image}:latest"
    if "@" in image or image.startswith("sha256:"):
        raise Failure(f"{image} would arrive without a name. Give it one with 'docker tag'.")
    with engine_errors(f"look for the image {image!r}"):
        if any(sign in name for sign in ("?", "#", "..")) or not has_image(runner.client, name):
            raise Failure(f"the host's Docker has no image {name!r}. Build or pull it first.")
    return name


def _copy(runner: DockerRunner, image: str, nodes: Sequence[str]) -> None:
    with engine_errors(f"load {image}"), tempfile.NamedTemporaryFile(suffix=".tar") as saved:
        saved.writelines(runner.client.api.get_image(image))
        saved.flush()
        in_parallel(lambda node: _load(runner, node, Path(saved.name)), nodes)


def _load(runner: DockerRunner, node: str, saved: Path) -> None:
    container = runner.client.containers.get(container_name(runner.settings, node))
    folder = f"/var/lib/docker/tmp/{secrets.token_hex(8)}"  # The daemon empties this as it starts.

    def run(script: str, failure: str) -> None:
        status, output = container.exec_run(["sh", "-c", script, "sh", folder])
        if status:
            said = cast(bytes, output).decode(errors="replace").strip()
            raise Failure(f"{node} {failure}: {said}")

    run(f'({AWAIT_DAEMON}) && mkdir "$1"', "has no Docker daemon to take the image")
    with saved.open("rb") as stream:
        container.put_archive(folder, stream)
    run(LOAD, "could not load the image")
