"""How fast a Service follows its pods, and whether a rolling update loses requests.

    python benchmarks/network.py KUBECONFIG ready [SERVICES [ROUNDS]]
    python benchmarks/network.py KUBECONFIG rollout [REPLICAS [ROUNDS]]

Prints the figures as JSON. It needs real nodes that have wherry/hello:1, and all traffic is made by
pods. `ready` measures with one Service and with SERVICES; `rollout` needs the built-in Ingress.
"""

import asyncio
import json
import secrets
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from statistics import median

import aiohttp
import uvloop
from workloads import rate, remove_namespace

from wherry.api import kinds
from wherry.api.objects import Json, Key, Object, dig, holds, key_of, version_of
from wherry.client import protocol
from wherry.client.asynchronous import Client
from wherry.client.config import load_config

IMAGE, GATE = "wherry/hello:1", "example.com/open"
PATIENCE_SECONDS, INGRESS_PORT = 600, 10080
# Prints each change between answers and refusals. It tries about every 10 ms.
WATCH_SERVICE = """trap exit TERM; while usleep 5000; do
  if nc -w 1 $0 80 </dev/null >/dev/null 2>&1; then now=open; else now=closed; fi
  [ $now = "$before" ] || echo $now; before=$now
done"""
# Two clients for each way in, each with a pause of 50 ms between requests.
LOAD = """trap exit TERM
load() { while usleep 50000; do
  if timeout 5 wget -qO /dev/null --header "Host: $0" $2; then echo $1 ok; else echo $1 failed; fi
done; }
for each in 1 2; do load service $1 & load ingress $2 & done 2>/dev/null; wait"""


async def main(kubeconfig: str, workload: str, *sizes: str) -> Json:
    name = f"benchmark-{secrets.token_hex(3)}"
    async with Client(load_config(kubeconfig), "benchmark") as client:
        await client.create(kinds.NAMESPACES, {"metadata": {"name": name}})
        try:
            await anext(client.watch(kinds.SERVICE_ACCOUNTS, namespace=name))
            async with asyncio.timeout(PATIENCE_SECONDS):
                measure = {"ready": ready, "rollout": rollout}[workload]
                return await measure(client, name, *map(int, sizes))
        finally:
            await remove_namespace(client, name)


async def ready(client: Client, namespace: str, services: int = 1000, rounds: int = 20) -> Json:
    """Milliseconds from a watch showing the pod as Ready to a client's log showing an answer.

    A readiness gate turns the pod on and off, so no container's start competes for the CPU.
    """
    spec = {"containers": [{"name": "main", "image": IMAGE}]}
    spec |= {"readinessGates": [{"conditionType": GATE}]}
    metadata = {"namespace": namespace, "name": "web", "labels": {"app": "web"}}
    pod = await client.create(kinds.PODS, {"metadata": metadata, "spec": spec})
    await until(client, kinds.PODS, pod, lambda seen: holds(seen, "ContainersReady"))
    service = await client.create(kinds.SERVICES, a_service(namespace, "web", "web"))

    async def turn(status: str) -> float:
        change = {"status": {"conditions": [{"type": GATE, "status": status}]}}
        await client.patch(kinds.PODS, key_of(pod), change, "strategic", subresource="status")
        async for event in events:
            if holds(event.object, "Ready") == (status == "True"):
                return time.perf_counter()
        raise RuntimeError("the watch of the pod ended early")

    async def hear(word: str) -> float:
        while await anext(said) != word:
            pass
        return time.perf_counter()

    async def measure() -> Json:
        delays = []
        for _ in range(rounds):
            was_ready, was_heard = await asyncio.gather(turn("True"), hear("open"))
            delays.append(1000 * (was_heard - was_ready))
            await asyncio.gather(turn("False"), hear("closed"))
            await asyncio.sleep(0.2)  # Each round starts from rest.
        return {"median_ms": round(median(delays)), "most_ms": round(max(delays))}

    said = output_of(client, namespace, WATCH_SERVICE, service["spec"]["clusterIP"])
    events = client.watch(kinds.PODS, namespace=namespace, fields="metadata.name=web")
    async with aclosing(said), aclosing(events):
        await hear("closed")
        alone = await measure()
        await add_services(client, namespace, services - 1)
        return {"1 Service": alone, f"{services} Services": await measure()}


async def add_services(client: Client, namespace: str, count: int) -> None:
    """They share two pods that stay ready. Returns once each has both as endpoints."""
    for name in "other-1", "other-2":
        metadata = {"namespace": namespace, "name": name, "labels": {"app": "other"}}
        spec = {"containers": [{"name": "main", "image": IMAGE}]}
        pod = await client.create(kinds.PODS, {"metadata": metadata, "spec": spec})
        await until(client, kinds.PODS, pod, lambda seen: holds(seen, "Ready"))
    waiting = {f"other-{n}" for n in range(count)}
    others = [a_service(namespace, name, "other") for name in waiting]
    await rate(client, [protocol.create(kinds.SERVICES, each) for each in others], connections=4)
    async for event in client.watch(kinds.ENDPOINT_SLICES, namespace=namespace):
        if len(event.object.get("endpoints") or ()) == 2:
            waiting.discard(event.object["metadata"]["labels"]["kubernetes.io/service-name"])
        if not waiting:
            break
    await asyncio.sleep(3)  # Nothing in the API tells when the proxies have caught up.


async def rollout(client: Client, namespace: str, replicas: int = 4, rounds: int = 3) -> Json:
    """Requests that succeeded and failed, by each way in, while all pods were replaced."""
    container = {
        "name": "main",
        "image": IMAGE,
        "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5},
        "lifecycle": {"preStop": {"sleep": {"seconds": 2}}},
    }
    labels, metadata = {"app": "web"}, {"namespace": namespace, "name": "web"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    host, backend = f"{namespace}.test", {"service": {"name": "web", "port": {"number": 80}}}
    rule = {
        "host": host,
        "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]},
    }
    await client.create(kinds.INGRESSES, {"metadata": metadata, "spec": {"rules": [rule]}})
    service = await client.create(kinds.SERVICES, a_service(namespace, "web", "web"))
    deployment = await client.create(kinds.DEPLOYMENTS, {"metadata": metadata, "spec": spec})
    await until(client, kinds.DEPLOYMENTS, deployment, is_rolled_out)

    async def roll() -> None:
        for release in range(rounds):
            change = {"spec": {"template": {"metadata": {"labels": {"release": str(release)}}}}}
            changed = await client.patch(kinds.DEPLOYMENTS, key_of(deployment), change)
            await until(client, kinds.DEPLOYMENTS, changed, is_rolled_out)
        await asyncio.sleep(8)  # For the last old pod's preStop, and a request that hangs on it.

    ways_in = service["spec"]["clusterIP"], f"$(NODE):{INGRESS_PORT}"
    async with aclosing(output_of(client, namespace, LOAD, host, *ways_in)) as said:
        for wanted in "service ok", "ingress ok":
            while await anext(said) != wanted:
                pass
        counts = Counter({f"{way} failed": 0 for way in ("service", "ingress")})
        rolling = asyncio.create_task(roll())
        while not rolling.done():
            counts[await anext(said)] += 1
        await rolling
    return dict(sorted(counts.items()))


def a_service(namespace: str, name: str, app: str) -> Json:
    spec = {"selector": {"app": app}, "ports": [{"port": 80, "targetPort": 8080}]}
    return {"metadata": {"namespace": namespace, "name": name}, "spec": spec}


def is_rolled_out(deployment: Object) -> bool:
    status, wanted = deployment.get("status", {}), deployment["spec"]["replicas"]
    counts = {status.get(each) for each in ("replicas", "updatedReplicas", "availableReplicas")}
    current = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return current and counts == {wanted}


async def output_of(client: Client, namespace: str, *script: str) -> AsyncIterator[str]:
    """Runs a shell script in a pod, with $(NODE) as its node's address, and yields its lines."""
    node = {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}
    container = {"name": "main", "image": IMAGE, "command": ["sh", "-c", *script], "env": [node]}
    key = Key(namespace, "client")
    pod = {"metadata": key._asdict(), "spec": {"containers": [container]}}
    created = await client.create(kinds.PODS, pod)
    await until(client, kinds.PODS, created, lambda seen: dig(seen, "status.phase") == "Running")
    follow = protocol.Request("GET", protocol.path(kinds.PODS, *key, "log"), {"follow": True})
    async with client.open(follow, aiohttp.ClientTimeout()) as response:
        async for line in response.content:
            yield line.decode().strip()


async def until(
    client: Client, kind: kinds.Kind[Object], written: Object, done: Callable[[Object], bool]
) -> None:
    namespace, name = key_of(written)
    async for event in client.watch(
        kind, version_of(written), namespace=namespace, fields=f"metadata.name={name}"
    ):
        if event.type == "MODIFIED" and done(event.object):
            return
    raise RuntimeError(f"the watch of {name} ended early")


if __name__ == "__main__":
    print(json.dumps(uvloop.run(main(*sys.argv[1:]))))
