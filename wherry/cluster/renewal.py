"""Renewing the certificates of a cluster that just keeps running. It is run once a day.

A renewed certificate has the same key and names, so only its holder need hear of it, by a restart
that disturbs no pod. etcd reads its own for each connection, and needs none.

    python -m wherry.cluster.renewal --home FOLDER                     By `local.py`
    python -m wherry.cluster.renewal --cluster NAME --credentials DIR  By `cloud`
"""

import argparse
import io
import sys
import tarfile
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from docker import DockerClient

from wherry.api.objects import Json
from wherry.failure import Failure

from . import certificates
from .archives import archive
from .certificates import Pair
from .credentials import SIGNERS, issue_credentials
from .definition import components
from .engine import connect, engine_errors
from .home import Home
from .layout import BALANCER_LABEL, CLUSTER_LABEL, COMPONENT_LABEL, NODE_SUPERVISOR, PLACES
from .local import LocalRunner
from .readiness import can_serve, wait_until_usable

# `node.sh` starts them again.
RESTART_IN_NODE = ["sh", "-c", "kill $(cat /run/kubelet.pid /run/proxy.pid)"]
END_CONTAINER = ["sh", "-c", "kill 1"]  # Its restart policy brings it back.
SETTLE_SECONDS = 5  # For one replica to be back before the next one goes.


def renewals(
    files: Mapping[str, bytes], signers: Sequence[Pair], now: datetime
) -> dict[str, bytes]:
    """Those of a component's own certificates that are due, as they should become."""
    due = {
        name: certificates.renewed(content, signers, now)
        for name, content in files.items()
        if name.endswith(".crt") and not name.endswith("ca.crt")
    }
    return {name: content for name, content in due.items() if content != files[name]}


def renew_processes(home: Home) -> None:
    with home.locked():
        home.check_whole()
        runner = LocalRunner(home, home.load())
        issue_credentials(home, runner.settings)
        for component in components(runner.settings):
            role, started = runner.settings.role(component), runner.started_at(component)
            written = max(each.stat().st_mtime for each in home.credentials(role).glob("*.crt"))
            if role != "etcd" and started and written > started.timestamp():
                print(f"restarting {component} for its new certificate", flush=True)
                runner.stop_one(component)
                runner.start([component])
                if can_serve(runner):
                    wait_until_usable(runner, [component], lambda _: None)


def renew_containers(client: DockerClient, cluster: str, signers: Sequence[Pair]) -> None:
    """The host's copies are renewed when `wherry` next starts the cluster."""
    with engine_errors("renew the certificates"):
        ours = {"label": [f"{CLUSTER_LABEL}={cluster}", COMPONENT_LABEL], "status": "running"}
        found = [
            x for x in client.api.containers(filters=ours) if BALANCER_LABEL not in x["Labels"]
        ]
        # We run in `cloud`, and end with it.
        for container in sorted(found, key=lambda x: x["Labels"][COMPONENT_LABEL] == "cloud"):
            _renew_container(client, container, signers)


def _renew_container(client: DockerClient, summary: Json, signers: Sequence[Pair]) -> None:
    container = client.containers.get(summary["Id"])
    files, owner = _unpacked(b"".join(container.get_archive(PLACES.credentials)[0]))
    if not (due := renewals(files, signers, datetime.now(UTC))):
        return
    print(f"renewing {', '.join(due)} of {container.name}", flush=True)
    container.put_archive(PLACES.credentials, archive(due, 0o600, time.time(), owner))
    if NODE_SUPERVISOR[1] in container.attrs["Args"]:
        container.exec_run(RESTART_IN_NODE)
    elif summary["Labels"][COMPONENT_LABEL] == "cloud":
        container.exec_run(END_CONTAINER)  # Some engines give up a restart whose caller has gone.
    elif container.attrs["Path"] != PLACES.etcd:
        container.restart()
        time.sleep(SETTLE_SECONDS)


def _unpacked(packed: bytes) -> tuple[dict[str, bytes], int]:
    """A folder's files, and whose they are."""
    files, owner = {}, 0
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        for entry in tar:
            if entry.isfile() and (content := tar.extractfile(entry)):
                files[entry.name.rpartition("/")[2]], owner = content.read(), entry.uid
    return files, owner


if __name__ == "__main__":
    parser = argparse.ArgumentParser("wherry.cluster.renewal")
    parser.add_argument("--home", type=Path)
    parser.add_argument("--cluster")
    parser.add_argument("--credentials", type=Path)
    given = parser.parse_args()
    try:
        if given.home:
            renew_processes(Home(given.home))
        else:
            authorities = certificates.split_pairs((given.credentials / SIGNERS).read_bytes())
            renew_containers(connect(), given.cluster, authorities)
    except Failure as failure:
        sys.exit(f"renewal: {failure}")
