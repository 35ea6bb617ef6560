"""What metrics cost: an idle cluster with and without collecting, and counting one request.

    python benchmarks/metrics.py [SECONDS]

It starts three nodes with three pods, watches them for SECONDS each way (60 unless given), and
prints JSON. CPU is in percent of one core, over the control plane and the kubelets.
"""

import json
import sys
import tempfile
import time
import timeit
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml

from wherry.api.kinds import DEPLOYMENTS
from wherry.api.metrics import POD_METRICS
from wherry.apiserver import metrics
from wherry.apiserver.catalog import Catalog
from wherry.apiserver.kinds import RESOURCES
from wherry.apiserver.target import parse_target
from wherry.cluster.engine import connect
from wherry.testing.clusters import docker_cluster
from wherry.testing.waiting import eventually

EXAMPLE = Path(__file__).parents[1] / "examples/hello.yaml"
PROGRAMS = ("apiserver", "controllers", "kubelet")
SETTLE_SECONDS = 10


def main(seconds: str = "60") -> dict[str, float]:
    figures = {"microseconds_a_request": counting_a_request()}
    with tempfile.TemporaryDirectory() as folder, docker_cluster(Path(folder)) as cluster:
        deployment = yaml.safe_load(EXAMPLE.read_text())
        deployment["metadata"]["namespace"] = "default"
        cluster.client.create(DEPLOYMENTS, deployment)
        eventually(lambda: len(cluster.client.list(POD_METRICS).items) == 3, 120)
        figures["collecting"] = busy(cluster.name, float(seconds))
        # Without the key that it shows to kubelets, a controller manager does all but collect.
        containers, volume = connect().containers, f"{cluster.name}_controllers-credentials"
        image, keys = cluster.runner.settings.image, [f"{volume}:/keys"]
        containers.run(image, "rm /keys/tls.key", volumes=keys, network_mode="none", remove=True)
        containers.get(f"{cluster.name}-controllers-1").restart()
        figures["not_collecting"] = busy(cluster.name, float(seconds))
    return figures | {"added": figures["collecting"] - figures["not_collecting"]}


def busy(cluster: str, seconds: float) -> float:
    """By the scheduler's own count, in nanoseconds. It needs a Linux host."""
    time.sleep(SETTLE_SECONDS)
    containers = connect().containers.list(filters={"label": f"wherry.dev/cluster={cluster}"})
    rows = [row for container in containers for row in container.top()["Processes"]]
    pids = [row[1] for row in rows if any(f"-m wherry.{each}" in row[-1] for each in PROGRAMS)]

    def nanoseconds() -> dict[Path, int]:
        counts = {}
        for path in (each for pid in pids for each in Path("/proc", pid).glob("task/*/schedstat")):
            with suppress(OSError):
                counts[path] = int(path.read_text().split()[0])
        return counts

    before = nanoseconds()
    time.sleep(seconds)
    return sum(n - before.get(path, 0) for path, n in nanoseconds().items()) / seconds / 1e7


def counting_a_request(times: int = 100_000) -> float:
    target = parse_target("GET", "/api/v1/namespaces/default/pods/web", {})
    server = SimpleNamespace(catalog=Catalog(RESOURCES))
    call: Any = SimpleNamespace(server=server, target=target, query={}, headers={})
    runs = timeit.repeat(
        lambda: metrics.ended(metrics.began(call, "GET"), 200, 0.001), number=times
    )
    return min(runs) / times * 1e6


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:]), indent=2))
