"""Work that any Kubernetes cluster can be given, through its API alone.

    python benchmarks/workloads.py KUBECONFIG api|pods [IMAGE]

Prints the figures as JSON. `pods` needs real nodes that have IMAGE, with busybox's `sh` in it.
"""

import asyncio
import json
import random
import secrets
import sys
import time
from collections.abc import Callable
from statistics import median

import aiohttp
import uvloop

from wherry.api.kinds import DEPLOYMENTS, NAMESPACES, PODS, SERVICE_ACCOUNTS, Kind
from wherry.api.objects import Json, Key, Object, dig, holds, key_of, version_of
from wherry.client import protocol
from wherry.client.asynchronous import Client
from wherry.client.config import load_config
from wherry.client.protocol import Request

OBJECTS, CONNECTIONS, WATCHERS, WATCHED_WRITES = 3000, 16, 100, 200
STARTS, REPLICAS = 15, 30
PATIENT = aiohttp.ClientTimeout(total=300)


async def main(kubeconfig: str, workload: str, image: str = "wherry/hello:1") -> Json:
    name = f"benchmark-{secrets.token_hex(3)}"
    async with Client(load_config(kubeconfig), "benchmark") as client:
        await client.create(NAMESPACES, {"metadata": {"name": name}})
        try:
            await anext(client.watch(SERVICE_ACCOUNTS, namespace=name))
            return await {"api": api, "pods": pods}[workload](client, name, image)
        finally:
            await remove_namespace(client, name)


async def remove_namespace(client: Client, name: str) -> None:
    """And wait: the clearing up would slow whatever is measured next."""
    since = version_of(await client.delete(NAMESPACES, Key("", name)))
    async for event in client.watch(NAMESPACES, since, fields=f"metadata.name={name}"):
        if event.type == "DELETED":
            return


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
    """Requests a second. Replies are read but not parsed: we share the cores with the server."""
    remaining, began = iter(requests), time.perf_counter()

    async def work() -> None:
        for request in remaining:
            async with client.open(request, PATIENT) as response:
                await response.read()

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
        await asyncio.sleep(random.uniform(0.5, 1.5))  # Out of step with any loop that polls.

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


if __name__ == "__main__":
    print(json.dumps(uvloop.run(main(*sys.argv[1:]))))
