"""How long `wherry why` takes among many pods, from the start of its process to its end.

    python benchmarks/why.py [PODS]

It starts local processes with simulated nodes, puts PODS pods (2,000 unless given) into one
namespace as 20 Deployments, and prints JSON: the median seconds of each question. Then it asks
again with as many pods that no node takes.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from wherry.api.kinds import DEPLOYMENTS, PODS, SERVICES
from wherry.api.objects import Json, Key, dig, name_of
from wherry.rules.verdicts import verdicts_of
from wherry.testing.clusters import RunningCluster, local_cluster
from wherry.testing.waiting import eventually

WORKLOADS, RUNS, PODS_A_NODE, SETTLE_SECONDS, PATIENCE_SECONDS = 20, 7, 80, 10, 600


def main(pods: str = "2000") -> Json:
    nodes, each = int(pods) // PODS_A_NODE + 1, int(pods) // WORKLOADS
    with tempfile.TemporaryDirectory() as folder, local_cluster(Path(folder), nodes) as cluster:
        client = cluster.client
        for namespace, selector in ("default", {}), ("kube-public", {"disk": "none"}):
            for number in range(WORKLOADS):
                deploy(cluster, Key(namespace, f"web-{number}"), each, selector)

        def is_settled() -> bool:
            time.sleep(2)  # Each look is a list of thousands.
            running = client.list(DEPLOYMENTS, namespace="default").items
            if any(dig(one, "status.availableReplicas") != each for one in running):
                return False
            waiting = client.list(PODS, namespace="kube-public").items
            return len(waiting) == each * WORKLOADS and all(map(verdicts_of, waiting))

        eventually(is_settled, PATIENCE_SECONDS)
        time.sleep(SETTLE_SECONDS)
        pod = name_of(client.list(PODS, namespace="default", labels="app=web-1").items[0])
        return {
            "healthy pod": seconds(cluster, 0, f"pod/{pod}"),
            "healthy deployment": seconds(cluster, 0, "deployment/web-0"),
            "service from a pod": seconds(cluster, 0, "service/web-0", "--from", pod),
            "healthy namespace": seconds(cluster, 0),
            "pending deployment": seconds(cluster, 3, "deployment/web-0", "-n", "kube-public"),
            "namespace of pending pods": seconds(cluster, 3, "-n", "kube-public"),
        }


def deploy(cluster: RunningCluster, key: Key, replicas: int, node_selector: Json) -> None:
    labels, metadata = {"app": key.name}, key._asdict()
    pod = {
        "containers": [{"name": "web", "image": "wherry/hello:1"}],
        "nodeSelector": node_selector,
    }
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    cluster.client.create(DEPLOYMENTS, {"metadata": metadata, "spec": spec})
    service = {"selector": labels, "ports": [{"port": 8080}]}
    cluster.client.create(SERVICES, {"metadata": metadata, "spec": service})


def seconds(cluster: RunningCluster, code: int, *words: str) -> float:
    command = [sys.executable, "-m", "wherry.cli", "why", *words]
    times = []
    for _ in range(RUNS):
        began = time.perf_counter()
        done = subprocess.run([*command, "--kubeconfig", cluster.kubeconfig], capture_output=True)
        times.append(time.perf_counter() - began)
        if done.returncode != code:
            raise RuntimeError(f"{words} gave {done.returncode}: {done.stdout + done.stderr!r}")
    return round(median(times), 3)


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:]), indent=2))
