"""What can be measured only on a Wherry cluster of the benchmark's own, on Docker."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from wherry.api.kinds import DEPLOYMENTS, PODS
from wherry.api.objects import Json, name_of
from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config
from wherry.cluster.engine import connect
from wherry.cluster.ports import free_ports
from wherry.rules.pods import is_alive, is_ready, node_name
from wherry.testing.namespaces import scratch_namespace

NAME = "benchmark"
COMMAND = (sys.executable, "-m", "wherry.cli")
SETTLE_SECONDS, IDLE_SECONDS = 10, 30


def wherry(*words: str) -> str:
    command = [*COMMAND, *words, "--name", NAME]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def start() -> Json:
    """The whole command, from nothing but the image to a usable cluster."""
    (port,) = free_ports(1)
    began = time.perf_counter()
    wherry("up", "--offline", "--api-port", str(port))
    return {"start": time.perf_counter() - began}


def processes() -> list[str]:
    """The host's ids of all processes in the cluster's containers."""
    containers = connect().containers.list(filters={"label": f"com.docker.compose.project={NAME}"})
    return [row[1] for container in containers for row in container.top()["Processes"]]


def idle(clusters: Sequence[Sequence[str]]) -> list[Json]:
    """For each one's process ids. It needs a Linux host, and the right to look."""
    time.sleep(SETTLE_SECONDS)
    before = [cpu_seconds(pids) for pids in clusters]
    time.sleep(IDLE_SECONDS)
    busy = [cpu_seconds(pids) - earlier for pids, earlier in zip(clusters, before, strict=True)]
    return [
        {"idle_memory": mebibytes(pids), "idle_cpu": 100 * seconds / IDLE_SECONDS}
        for pids, seconds in zip(clusters, busy, strict=True)
    ]


def cpu_seconds(pids: Sequence[str]) -> float:
    own_and_reaped = (text.rpartition(")")[2].split()[11:15] for text in texts(pids, "stat"))
    return sum(int(n) for ticks in own_and_reaped for n in ticks) / os.sysconf("SC_CLK_TCK")


def mebibytes(pids: Sequence[str]) -> float:
    """Proportional set size: a page that two processes share counts half for each."""
    lines = (line.split() for text in texts(pids, "smaps_rollup") for line in text.splitlines())
    return sum(int(line[1]) for line in lines if line[0] == "Pss:") / 1024


def texts(pids: Sequence[str], file: str) -> Iterable[str]:
    return (path.read_text() for pid in pids if (path := Path("/proc", pid, file)).exists())


def heal(kubeconfig: str) -> Json:
    """From `docker kill` of a node until three replicas are Ready on the others."""
    labels = {"app": "web"}
    containers = [{"name": "web", "image": "wherry/hello:1"}]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    spec = {"replicas": 3, "selector": {"matchLabels": labels}, "template": template}
    with BlockingClient(load_config(kubeconfig)) as client, scratch_namespace(client) as namespace:
        client.create(
            DEPLOYMENTS, {"metadata": {"name": "web", "namespace": namespace}, "spec": spec}
        )
        serving: dict[str, str] = {}
        victim, began = None, 0.0
        for event in client.watch(PODS, idle_seconds=120, namespace=namespace):
            if event.type == "BOOKMARK":
                continue
            pod = event.object
            serving.pop(name_of(pod), None)
            if event.type != "DELETED" and is_alive(pod) and is_ready(pod):
                serving[name_of(pod)] = node_name(pod)
            if len(serving) == 3 and victim not in serving.values():
                if victim:
                    seconds = time.perf_counter() - began
                    wherry("node", "start", victim)
                    return {"heal": seconds}
                victim = node_name(pod)
                container, began = connect().containers.get(f"{NAME}-{victim}"), time.perf_counter()
                container.kill()
    raise RuntimeError("the watch ended before the pods were replaced")
