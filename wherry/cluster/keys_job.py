"""The first service of docker-compose.yml: what `wherry up` does on the host before it starts.

It leaves the same folder as `wherry up` would, owned by whoever owns the checkout, so that the
`wherry` command can manage this cluster too.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from wherry.failure import Failure

from . import way_out
from .choices import DEFAULT_NODES
from .credentials import issue_credentials
from .definition import components
from .home import Home, write_private
from .settings import Settings, check_name, numbered_nodes

HOMES = Path("/homes")
VOLUMES = Path("/volumes")
OWNED_FILE = Path("/owner")  # Any file of the checkout. We run as root, and must learn whose it is.


def main(name: str, network: str, *ports: str) -> None:
    check_name("cluster", name)
    home, owner = Home(HOMES / name), OWNED_FILE.stat()
    try:
        hand_out(home, compose_settings(name, network, *map(int, ports)), VOLUMES)
    finally:
        for path in HOMES, *HOMES.rglob("*"):
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
    print(f"For kubectl: export KUBECONFIG=$PWD/.wherry/{name}/kubeconfig")


def compose_settings(name: str, network: str, api: Any, http: Any, https: Any) -> Settings:
    """The generator of the file passes Compose's variables in place of the values."""
    nodes = numbered_nodes(DEFAULT_NODES)
    return Settings(name, nodes, api_port=api, http_port=http, https_port=https, network=network)


def hand_out(home: Home, fresh: Settings, volumes: Path) -> None:
    given, kept = volumes / "apiserver/ca.crt", home.credentials("apiserver") / "ca.crt"
    if given.exists() and not (kept.exists() and kept.read_bytes() == given.read_bytes()):
        raise Failure(
            f"Docker has the data of a cluster named {home.name!r} whose keys are not in this "
            f"checkout. Delete it with 'wherry down --name {home.name}' or 'docker compose down "
            "--volumes', or choose another name in the file .env."
        )
    settings = fresh
    if given.exists() and home.exists():  # Keep what `wherry node add` and `image load` did since.
        before = home.load()
        nodes = {**before.nodes, **fresh.nodes}
        settings = replace(
            fresh,
            nodes=nodes,
            images=before.images,
            owed_images=before.owed_images,
            traits=before.traits,
        )
    home.save(settings)
    issue_credentials(home, settings)
    for component in components(fresh):
        for path in home.credentials(component).iterdir():
            write_private(volumes / component / path.name, path.read_bytes())
    for name, content in way_out.node_files(settings, os.environ).items():
        for node in fresh.nodes:
            write_private(volumes / node / name, content)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Failure as failure:
        sys.exit(f"keys: {failure}")
