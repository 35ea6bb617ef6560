"""How fast any Kubernetes cluster places pods, and whether one more costs more when it has many.

    python benchmarks/scheduling.py KUBECONFIG [NODES [PODS ...]]

Prints the figures as JSON. The nodes are made up, and nothing runs on them.
"""

import asyncio
import json
import secrets
import sys
import time
from contextlib import aclosing
from statistics import median

import uvloop
from workloads import pod_spec, rate, remove_namespace

from wherry.api.kinds import NAMESPACES, NODES, PODS, REPLICA_SETS, SERVICE_ACCOUNTS
from wherry.api.objects import Json, Key, name_of, version_of
from wherry.client import protocol
from wherry.client.asynchronous import Client
from wherry.client.config import load_config
from wherry.client.protocol import Request

NODE_COUNT, SIZES, MORE_REPLICAS = 200, (200, 2000), 15
SETTLE_SECONDS = 8  # For the Events of all those pods to be written.
POOL = "wherry.dev/benchmark"
ROOM = {"cpu": "32", "memory": "256Gi", "pods": "110"}


async def main(kubeconfig: str, nodes: int = NODE_COUNT, *sizes: int) -> Json:
    async with Client(load_config(kubeconfig), "benchmark") as client:
        return {f"{size} pods": await at_size(client, nodes, size) for size in sizes or SIZES}


async def at_size(client: Client, node_count: int, size: int) -> Json:
    name = f"benchmark-{secrets.token_hex(3)}"
    nodes = [node(f"{name}-{n}", name) for n in range(node_count)]
    await client.create(NAMESPACES, {"metadata": {"name": name}})
    try:
        await anext(client.watch(SERVICE_ACCOUNTS, namespace=name))
        await rate(client, [protocol.create(NODES, each) for each in nodes])
        return await measure(client, name, size)
    finally:
        await remove_namespace(client, name)
        for each in (await client.list(NODES, labels=f"{POOL}={name}")).items:
            await client.delete(NODES, Key("", name_of(each)))


async def measure(client: Client, name: str, size: int) -> Json:
    spec = pod_spec("wherry/hello:1") | {
        "nodeSelector": {POOL: name},
        "tolerations": [{"operator": "Exists"}],  # The nodes will soon be taken for dead.
        "terminationGracePeriodSeconds": 0,
    }
    keys = (Key(name, f"pod-{n}") for n in range(size))
    creates = [protocol.create(PODS, {"metadata": key._asdict(), "spec": spec}) for key in keys]
    pods_a_second = size / await time_to_bind(client, name, creates)

    await asyncio.sleep(SETTLE_SECONDS)
    key, labels = Key(name, "more"), {"app": "more"}
    template = {"metadata": {"labels": labels}, "spec": spec}
    wanted = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    await client.create(REPLICA_SETS, {"metadata": key._asdict(), "spec": wanted})
    seconds = []
    for replicas in range(1, MORE_REPLICAS + 1):
        await asyncio.sleep(0.2)  # For the Events and statuses of the last step.
        scale = protocol.patch(REPLICA_SETS, key, {"spec": {"replicas": replicas}}, "merge")
        seconds.append(await time_to_bind(client, name, [scale]))
    return {"pods_a_second": pods_a_second, "one_more_replica_ms": 1000 * median(seconds)}


async def time_to_bind(client: Client, namespace: str, writes: list[Request]) -> float:
    """Seconds from the first write until as many more pods are bound as there are writes."""
    since = version_of(await client.send(protocol.list_(PODS, {"limit": 1}, namespace=namespace)))
    watch = client.watch(PODS, since, namespace=namespace, fields="spec.nodeName!=")
    began, left = time.perf_counter(), len(writes)
    async with asyncio.timeout(300), asyncio.TaskGroup() as tasks, aclosing(watch):
        tasks.create_task(rate(client, writes))
        async for event in watch:
            left -= event.type == "ADDED"  # To this watch, a pod is new when it is bound.
            if not left:
                return time.perf_counter() - began
    raise RuntimeError(f"the watch ended with {left} pods unbound")


def node(name: str, pool: str) -> Json:
    return {
        "metadata": {"name": name, "labels": {POOL: pool, "kubernetes.io/hostname": name}},
        "spec": {"taints": [{"key": POOL, "effect": "NoSchedule"}]},
        "status": {"capacity": ROOM, "allocatable": ROOM},
    }


if __name__ == "__main__":
    print(json.dumps(uvloop.run(main(sys.argv[1], *map(int, sys.argv[2:])))))
