"""Work that any Kubernetes cluster can be given, through its API alone.

    python benchmarks/workloads.py KUBECONFIG pods,api,scheduling [IMAGE] [--leave]

Prints the figures as JSON. `pods` needs real nodes that have IMAGE, with busybox's `sh` in it.
`scheduling` makes up nodes of its own, and meets the idle pods that `api` has left.
"""

import argparse
import asyncio
import json
import random
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from statistics import median

import aiohttp
import uvloop

from wherry.api.kinds import DEPLOYMENTS, NAMESPACES, NODES, PODS, SERVICE_ACCOUNTS, Kind
from wherry.api.objects import Json, Key, Object, dig, holds, key_of, name_of, version_of
from wherry.client import protocol
from wherry.client.asynchronous import Client
from wherry.client.config import load_config
from wherry.client.protocol import Request

OBJECTS, CONNECTIONS, WATCHERS, WATCHED_WRITES = 3000, 16, 100, 200
STARTS, REPLICAS = 9, 30
NODE_COUNT, SCHEDULED = 200, 2000
IMAGE = "wherry/hello:1"
POOL = "wherry.dev/benchmark"
ROOM = {"cpu": "32", "memory": "256Gi", "pods": "110"}
PATIENT = aiohttp.ClientTimeout(total=300)


async def main(kubeconfig: str, names: Sequence[str], image: str, leave: bool) -> Json:
    figures: Json = {}
    async with Client(load_config(kubeconfig), "benchmark") as client, AsyncExitStack() as at_end:
        for name in names:
            namespace = f"benchmark-{secrets.token_hex(3)}"
            await client.create(NAMESPACES, {"metadata": {"name": namespace}})
            async with AsyncExitStack() as at_once:
                if not leave:
                    at_end.push_async_callback(remove_nodes, client, namespace)
                if name == "pods":  # Containers that run would slow what follows.
                    at_once.push_async_callback(remove_namespace, client, namespace)
                elif not leave:
                    at_end.push_async_callback(remove_namespace, client, namespace)
                await anext(client.watch(SERVICE_ACCOUNTS, namespace=namespace))
                work = {"pods": pods, "api": api, "scheduling": scheduling}[name]
                figures |= await work(client, namespace, image)
    return figures


async def remove_namespace(client: Client, name: str) -> None:
    """And wait: the clearing up would slow whatever is measured next."""
    since = version_of(await client.delete(NAMESPACES, Key("", name)))
    async for event in client.watch(NAMESPACES, since, fields=f"metadata.name={name}"):
        if event.type == "DELETED":
            return


async def remove_nodes(client: Client, pool: str) -> None:
    for each in (await client.list(NODES, labels=f"{POOL}={pool}")).items:
        await client.delete(NODES, Key("", name_of(each)))


def pod_spec(image: str) -> Json:
    container = {
        "name": "main",
        "image": image,
        "command": ["sh", "-c", "trap exit TERM; sleep 3600 & wait"],
        "env": [{"name": f"OPTION_{n}", "value": "on"} for n in range(5)],
        "resources": {"requests": {"cpu": "1m", "memory": "4Mi"}},
    }
    return {"containers": [container]}


async def api(client: Client, namespace: str, image: str) -> Json:
    """The pods are for a scheduler that does not exist, so only the API server works."""
    keys = [Key(namespace, f"pod-{n}") for n in range(OBJECTS)]
    spec = pod_spec(image) | {"schedulerName": "none"}

    def labelling(value: str) -> list[Request]:
        change = {"metadata": {"labels": {"round": value}}}
        return [protocol.patch(PODS, key, change, "merge") for key in keys]

    creates = [protocol.create(PODS, {"metadata": key._asdict(), "spec": spec}) for key in keys]
    listing = protocol.list_(PODS, namespace=namespace)
    return {
        "creates": await rate(client, creates),
        "patches": await rate(client, labelling("one")),
        "reads": await rate(client, [protocol.get(PODS, key) for key in keys]),
        "list": median([1000 / await rate(client, [listing]) for _ in range(5)]),
        "watch_events": await fan_out(client, namespace, labelling("two")[:WATCHED_WRITES]),
    }


async def rate(client: Client, requests: list[Request], connections: int = CONNECTIONS) -> float:
    """Requests a second. Replies are read, but not parsed or kept: we share the server's cores."""
    remaining, began = iter(requests), time.perf_counter()

    async def work() -> None:
        for request in remaining:
            async with client.open(request, PATIENT) as response:
                while await response.content.readany():
                    pass

    await asyncio.gather(*(work() for _ in range(connections)))
    return len(requests) / (time.perf_counter() - began)


async def fan_out(client: Client, namespace: str, writes: list[Request]) -> float:
    """Events delivered a second, to all watchers together."""
    page = await client.send(protocol.list_(PODS, {"limit": 1}, namespace=namespace))
    query = {"watch": True, "resourceVersion": page["metadata"]["resourceVersion"]}
    watch, ready = protocol.list_(PODS, query, namespace=namespace), asyncio.Barrier(WATCHERS + 1)

    async def follow() -> None:
        async with client.open(watch, PATIENT) as response:
            await ready.wait()
            seen = 0
            while seen < len(writes):
                if not (piece := await response.content.readany()):
                    raise RuntimeError(f"a watch ended after {seen} events")
                seen += piece.count(b"\n")

    async with asyncio.TaskGroup() as tasks:
        for _ in range(WATCHERS):
            tasks.create_task(follow())
        await ready.wait()
        began = time.perf_counter()
        await rate(client, writes, connections=1)
    return WATCHERS * len(writes) / (time.perf_counter() - began)


async def pods(client: Client, namespace: str, image: str) -> Json:
    starts = []
    for n in range(STARTS):
        pod = {"metadata": {"namespace": namespace, "name": f"pod-{n}"}, "spec": pod_spec(image)}
        create = protocol.create(PODS, pod)
        starts.append(await time_until(client, create, PODS, lambda seen: holds(seen, "Ready")))
        await asyncio.sleep(random.uniform(0.3, 1.3))  # Out of step with any loop that polls.

    def rolled_out(seen: Object) -> bool:
        counts = {
            dig(seen, f"status.{each}")
            for each in ("replicas", "updatedReplicas", "availableReplicas")
        }
        current = dig(seen, "status.observedGeneration") == seen["metadata"]["generation"]
        return current and counts == {REPLICAS}

    labels = {"app": "load"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(image)}
    spec = {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template}
    deployment = {"metadata": {"namespace": namespace, "name": "load"}, "spec": spec}
    change = {"spec": {"template": {"metadata": {"labels": {"release": "2"}}}}}
    create = protocol.create(DEPLOYMENTS, deployment)
    roll = protocol.patch(DEPLOYMENTS, key_of(deployment), change, "merge")
    return {
        "pod_start": 1000 * median(starts),
        "scale": await time_until(client, create, DEPLOYMENTS, rolled_out),
        "roll": await time_until(client, roll, DEPLOYMENTS, rolled_out),
    }


async def time_until(
    client: Client, write: Request, kind: Kind[Object], done: Callable[[Object], bool]
) -> float:
    """Seconds from sending `write` until a watch shows its object as `done`."""
    began = time.perf_counter()
    written = await client.send(write)
    namespace, name = key_of(written)
    since = version_of(written)
    async with asyncio.timeout(300):
        async for event in client.watch(
            kind, since, namespace=namespace, fields=f"metadata.name={name}"
        ):
            if event.type == "MODIFIED" and done(event.object):
                return time.perf_counter() - began
    raise RuntimeError(f"the watch of {name} ended early")


async def scheduling(
    client: Client, namespace: str, image: str, node_count: int = NODE_COUNT, size: int = SCHEDULED
) -> Json:
    nodes = (node(f"{namespace}-{n}", namespace) for n in range(node_count))
    await rate(client, [protocol.create(NODES, each) for each in nodes])
    keys, spec = (Key(namespace, f"pod-{n}") for n in range(size)), pooled_spec(image, namespace)
    creates = [protocol.create(PODS, {"metadata": key._asdict(), "spec": spec}) for key in keys]
    return {"bound": size / await time_to_bind(client, namespace, creates)}


def pooled_spec(image: str, pool: str) -> Json:
    return pod_spec(image) | {
        "nodeSelector": {POOL: pool},
        "tolerations": [{"operator": "Exists"}],  # The nodes will soon be taken for dead.
        "terminationGracePeriodSeconds": 0,
    }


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kubeconfig")
    parser.add_argument("names", type=lambda text: text.split(","))
    parser.add_argument("image", nargs="?", default=IMAGE)
    parser.add_argument("--leave", action="store_true", help="the cluster is about to be deleted")
    print(json.dumps(uvloop.run(main(**vars(parser.parse_args())))))
