"""From the start of real CPU load in a pod until its Deployment has more replicas.

    python benchmarks/autoscaling.py KUBECONFIG [ROUNDS]

It needs real nodes, and prints JSON, in seconds: until the replicas are asked for, and until the
first added one is Ready. The load is twice the target.
"""

import json
import random
import statistics
import subprocess
import sys
import time

from wherry.api.kinds import DEPLOYMENTS, HORIZONTAL_POD_AUTOSCALERS
from wherry.api.objects import Json, Key, dig, holds
from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

CONTAINER = {
    "name": "main",
    "image": "wherry/hello:1",
    "command": ["sh", "-c", "trap exit TERM; mkfifo /tmp/go; read _ </tmp/go; while :; do :; done"],
    "resources": {"requests": {"cpu": "125m"}, "limits": {"cpu": "200m"}},
}
SAMPLE_SECONDS = 5


def measure(client: BlockingClient, kubeconfig: str, namespace: str) -> Json:
    key, labels = Key(namespace, "web"), {"app": "web"}
    pod = {"containers": [CONTAINER], "terminationGracePeriodSeconds": 1}
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    client.create(DEPLOYMENTS, {"metadata": key._asdict(), "spec": spec})
    wherry = [sys.executable, "-m", "wherry.cli", "--kubeconfig", kubeconfig, "-n", namespace]
    subprocess.run(
        [*wherry, "autoscale", "deployment/web", "--max=2"], check=True, stdout=sys.stderr
    )
    eventually(lambda: holds(client.get(HORIZONTAL_POD_AUTOSCALERS, key), "ScalingActive"), 120)
    time.sleep(random.uniform(0, SAMPLE_SECONDS))  # Load does not keep time with the sampling.

    # The clock starts when the pod answers: to start `wherry exec` is no part of the load.
    start = [*wherry, "exec", "deployment/web", "--", "sh", "-c", "echo >/tmp/go; echo"]
    with subprocess.Popen(start, stdout=subprocess.PIPE) as starting:
        if not (starting.stdout and starting.stdout.readline()):
            raise RuntimeError("the load did not start")
        began = time.perf_counter()
    figures = {}
    for name, field in ("scaled", "spec.replicas"), ("ready", "status.readyReplicas"):
        eventually(lambda field=field: dig(client.get(DEPLOYMENTS, key), field, 0) > 1, 120)
        figures[name] = time.perf_counter() - began
    return figures


def main(kubeconfig: str, rounds: str = "5") -> Json:
    results = []
    with BlockingClient(load_config(kubeconfig)) as client:
        for _ in range(int(rounds)):
            with scratch_namespace(client) as namespace:
                results.append(measure(client, kubeconfig, namespace))
    return {
        f"{name}_{summary.__name__}": round(summary([each[name] for each in results]), 1)
        for name in results[0]
        for summary in (statistics.median, max)
    }


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:]), indent=2))
