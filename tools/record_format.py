"""Write `tests/formats/N`, the sample of today's stored data. Run it once, on raising the format.

python tools/record_format.py
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config
from wherry.client.protocol import Request
from wherry.cluster.formats import FORMAT
from wherry.cluster.home import Home
from wherry.cluster.ports import free_ports

ROOT = Path(__file__).parents[1]
LISTS = [
    *(f"/api/v1/namespaces/default/{x}" for x in ("secrets", "persistentvolumeclaims", "pods")),
    *(f"/apis/apps/v1/namespaces/default/{x}" for x in ("deployments", "replicasets")),
    *(f"/api/v1/namespaces/kept/{x}" for x in ("configmaps", "services")),
    "/api/v1/persistentvolumes",
    "/apis/sample.example/v1/namespaces/default/notes",
]
ON_DOCKER = {
    "docker": True,
    "ha": True,
    "nodes": {"node-1": 11, "gpu": 12},
    "traits": {"gpu": ["--label=disk=ssd"]},
    "images": ["shop:dev"],
    "owed_images": {"gpu": ["shop:dev"]},
    "ports": ["5432:30432/tcp"],
    "mounts": ["/srv/code:/mnt/code:ro"],
    "network": "10.201",
    "joined": {"far": 13},
    "listen": "192.0.2.1:6444",
}


def wherry(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "wherry.cli", *map(str, words)], check=True)


def expectations(home: Home) -> dict[str, object]:
    found = {}
    with BlockingClient(load_config(home.kubeconfig)) as client:
        for path in LISTS:
            for each in json.loads(b"".join(client.stream(Request("GET", path), 10)))["items"]:
                kept = {key: each[key] for key in ("spec", "data") if key in each}
                found[f"{path}/{each['metadata']['name']}"] = kept | {
                    "uid": each["metadata"]["uid"]
                }
    return found


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    is_litter = {"logs", "run"} & set(entry.name.split("/")) or entry.name.endswith(".tmp")
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return None if is_litter else entry


def record(home: Home, target: Path) -> None:
    wherry("up", "--no-docker", "--name", home.name, "--api-port", *free_ports(1))
    for manifest in "definition.yaml", "objects.yaml":
        wherry("apply", "-f", target.parent / manifest)
        wherry("wait", "--for=condition=Established", "crd/notes.sample.example")
    wherry("rollout", "status", "deployment/web")
    (target / "objects.json").write_text(json.dumps(expectations(home), indent=1) + "\n")
    wherry("snapshot", "save", target / "sample.snapshot")
    wherry("stop")
    with tarfile.open(target / "folder.tar.xz", "w:xz", preset=1) as archive:
        archive.add(home.path, home.name, filter=anonymous)
    Home(target).save(replace(home.load(), **ON_DOCKER))


if __name__ == "__main__":
    (sample := ROOT / "tests/formats" / str(FORMAT)).mkdir()  # One that exists is never replaced.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WHERRY_HOME"] = folder
        os.environ.pop("KUBECONFIG", None)
        try:
            record(Home(Path(folder, "sample")), sample)
        finally:
            wherry("down", "--name", "sample")
