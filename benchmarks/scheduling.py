"""How fast any Kubernetes cluster places pods, and whether one more costs more when it has many.

    python benchmarks/scheduling.py KUBECONFIG [NODES [PODS ...]]

Prints the figures as JSON. The nodes are made up, and nothing runs on them.
"""

import asyncio
import json
import secrets
import sys
from statistics import median

import uvloop
from workloads import (
    IMAGE,
    NODE_COUNT,
    pooled_spec,
    remove_namespace,
    remove_nodes,
    scheduling,
    time_to_bind,
)

from wherry.api.kinds import NAMESPACES, REPLICA_SETS, SERVICE_ACCOUNTS
from wherry.api.objects import Json, Key
from wherry.client import protocol
from wherry.client.asynchronous import Client
from wherry.client.config import load_config

SIZES, MORE_REPLICAS = (200, 2000), 15
SETTLE_SECONDS = 8  # For the Events of all those pods to be written.


async def main(kubeconfig: str, nodes: int = NODE_COUNT, *sizes: int) -> Json:
    async with Client(load_config(kubeconfig), "benchmark") as client:
        return {f"{size} pods": await at_size(client, nodes, size) for size in sizes or SIZES}


async def at_size(client: Client, node_count: int, size: int) -> Json:
    name = f"benchmark-{secrets.token_hex(3)}"
    await client.create(NAMESPACES, {"metadata": {"name": name}})
    try:
        await anext(client.watch(SERVICE_ACCOUNTS, namespace=name))
        return await measure(client, name, node_count, size)
    finally:
        await remove_namespace(client, name)
        await remove_nodes(client, name)


async def measure(client: Client, name: str, node_count: int, size: int) -> Json:
    pods_a_second = (await scheduling(client, name, IMAGE, node_count, size))["bound"]

    await asyncio.sleep(SETTLE_SECONDS)
    key, labels = Key(name, "more"), {"app": "more"}
    template = {"metadata": {"labels": labels}, "spec": pooled_spec(IMAGE, name)}
    wanted = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    await client.create(REPLICA_SETS, {"metadata": key._asdict(), "spec": wanted})
    seconds = []
    for replicas in range(1, MORE_REPLICAS + 1):
        await asyncio.sleep(0.2)  # For the Events and statuses of the last step.
        scale = protocol.patch(REPLICA_SETS, key, {"spec": {"replicas": replicas}}, "merge")
        seconds.append(await time_to_bind(client, name, [scale]))
    return {"pods_a_second": pods_a_second, "one_more_replica_ms": 1000 * median(seconds)}


if __name__ == "__main__":
    print(json.dumps(uvloop.run(main(sys.argv[1], *map(int, sys.argv[2:])))))
