"""How long a replicated control plane is of no use after it loses one member.

    python benchmarks/failover.py [--no-docker] [--rounds N]

It starts a cluster of its own, and prints the median and the worst seconds as JSON. `writes` is the
longest that any of four writers, on connections that were open before, went without a success.
`reconciling` lasts from just before a leader is killed until a new ReplicaSet's pod has a node.
"""

import argparse
import json
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median

from wherry.api.errors import Unavailable
from wherry.api.kinds import CONFIG_MAPS, PODS, REPLICA_SETS
from wherry.client.blocking import BlockingClient
from wherry.rules.pods import node_name
from wherry.testing.clusters import RunningCluster, docker_cluster, local_cluster
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

WRITERS, PAUSE_SECONDS = 4, 0.05


def writes(cluster: RunningCluster, fault: str, victim: str) -> float:
    successes: list[list[float]] = [[] for _ in range(WRITERS)]
    done = threading.Event()

    def write(namespace: str, times: list[float]) -> None:
        thing = {"metadata": {"generateName": "write-", "namespace": namespace}}
        with BlockingClient(cluster.config) as client:
            while not done.wait(PAUSE_SECONDS):
                with suppress(Unavailable):
                    client.create(CONFIG_MAPS, thing)
                    times.append(time.perf_counter())

    with scratch_namespace(cluster.client) as namespace:
        writers = [threading.Thread(target=write, args=[namespace, each]) for each in successes]
        try:
            for writer in writers:
                writer.start()
            eventually(lambda: all(successes))
            getattr(cluster, fault)(victim)
            goals = [len(each) + 5 for each in successes]
            eventually(lambda: all(len(x) > n for x, n in zip(successes, goals, strict=True)))
        finally:
            done.set()
            cluster.start(victim)
        for writer in writers:
            writer.join()
    return max(later - earlier for each in successes for earlier, later in pairwise(each))


def reconciling(cluster: RunningCluster, role: str) -> float:
    labels, client = {"app": "web"}, cluster.client
    containers = [{"name": "web", "image": "wherry/hello:1"}]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    with scratch_namespace(client) as namespace:
        leader, began = eventually(lambda: cluster.leader(role)), time.perf_counter()
        cluster.kill(leader)
        client.create(
            REPLICA_SETS, {"metadata": {"name": "web", "namespace": namespace}, "spec": spec}
        )
        eventually(lambda: any(map(node_name, client.list(PODS, namespace=namespace).items)))
        seconds = time.perf_counter() - began
    cluster.start(leader)
    return seconds


def measure(cluster: RunningCluster, rounds: int) -> dict[str, list[float]]:
    on_docker = cluster.runner.settings.docker
    figures: dict[str, list[float]] = defaultdict(list)
    for turn in range(rounds):
        for fault in ["kill", "pause", "partition"] if on_docker else ["kill", "pause"]:
            for part in "etcd's leader", "an etcd follower", "an API server":
                victim = leader = eventually(lambda: cluster.leader("etcd"))
                if part != "etcd's leader":
                    role = "apiserver" if part == "an API server" else "etcd"
                    others = [x for x in cluster.runner.settings.replicas(role) if x != leader]
                    victim = others[turn % len(others)]
                figures[f"writes: {fault} {part}"].append(writes(cluster, fault, victim))
        if on_docker:
            figures["writes: kill the gateway"].append(writes(cluster, "kill", "gateway"))
        for role in "controllers", "scheduler":
            figures[f"reconciling: kill the leader of {role}"].append(reconciling(cluster, role))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--no-docker", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.no_docker:
            starting = local_cluster(Path(folder), simulated=1, ha=True)
        else:
            starting = docker_cluster(Path(folder), nodes=0, simulated=1, ha=True)
        with starting as cluster:
            figures = measure(cluster, given.rounds)
    summary = {
        name: {"median": round(median(each), 2), "worst": round(max(each), 2)}
        for name, each in figures.items()
    }
    print(json.dumps(summary, indent=2))


if __name__ == "__main__":
    main()
