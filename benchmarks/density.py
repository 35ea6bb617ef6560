"""What an idle kubelet costs as its node fills with probed pods.

    python benchmarks/density.py KUBECONFIG [COUNTS [SECONDS]]

COUNTS is `11,110` unless given, and each is watched for SECONDS, 60 unless given. It fills the
first Node, which must be a real and empty one on this host's Docker, and prints JSON.
"""

import asyncio
import json
import secrets
import sys
import time

import uvloop
from workloads import remove_namespace

from wherry.api.kinds import NAMESPACES, NODES, PODS, SERVICE_ACCOUNTS
from wherry.api.objects import Json, holds, name_of
from wherry.client.asynchronous import Client
from wherry.client.config import load_config
from wherry.cluster.engine import connect

PROBE = {"httpGet": {"port": 8080}, "timeoutSeconds": 5}  # Each every 10 s.
CONTAINER = {
    "name": "main",
    "image": "wherry/hello:1",
    "livenessProbe": PROBE,
    "readinessProbe": PROBE,
}
SETTLE_SECONDS, START_SECONDS = 10, 600
# Clock ticks in a second, the kubelet's own ticks so far, and its resident KiB.
READING = """pid=$(pgrep -f '^[^ ]*python[^ ]* .*wherry[.]kubelet'); getconf CLK_TCK
awk '{ print $14 + $15 }' /proc/$pid/stat; awk '/^VmRSS/ { print $2 }' /proc/$pid/status"""


async def main(kubeconfig: str, counts: str = "11,110", seconds: str = "60") -> Json:
    namespace, figures, made = f"benchmark-{secrets.token_hex(3)}", {}, 0
    async with Client(load_config(kubeconfig), "benchmark") as client:
        node = (await client.list(NODES)).items[0]
        container = node["spec"]["providerID"].rpartition("/")[2]
        spec = {"nodeName": name_of(node), "containers": [CONTAINER]}
        await client.create(NAMESPACES, {"metadata": {"name": namespace}})
        try:
            await anext(client.watch(SERVICE_ACCOUNTS, namespace=namespace))
            for count in sorted(map(int, counts.split(","))):
                for number in range(made, count):
                    metadata = {"namespace": namespace, "name": f"pod-{number}"}
                    await client.create(PODS, {"metadata": metadata, "spec": spec})
                made = count
                await all_ready(client, namespace, count)
                await asyncio.sleep(SETTLE_SECONDS)
                figures[str(count)] = await idle_cost(container, float(seconds))
        finally:
            await remove_namespace(client, namespace)
    return figures


async def all_ready(client: Client, namespace: str, count: int) -> None:
    ready: dict[str, bool] = {}
    async with asyncio.timeout(START_SECONDS):
        while sum(ready.values()) < count:
            async for event in client.watch(PODS, namespace=namespace):
                if event.type != "BOOKMARK":
                    ready[name_of(event.object)] = holds(event.object, "Ready")
                if sum(ready.values()) == count:
                    break


async def idle_cost(container: str, seconds: float) -> Json:
    node = connect().containers.get(container)

    def read() -> tuple[float, float, float]:
        rate, ticks, kibibytes = map(int, node.exec_run(["sh", "-c", READING]).output.split())
        return time.monotonic(), ticks / rate, kibibytes / 1024

    began, cpu_before, _ = read()
    await asyncio.sleep(seconds)
    ended, cpu, mebibytes = read()
    percent = 100 * (cpu - cpu_before) / (ended - began)
    return {"cpu_percent_of_a_core": round(percent, 2), "memory_mib": round(mebibytes, 1)}


if __name__ == "__main__":
    print(json.dumps(uvloop.run(main(*sys.argv[1:]))))
