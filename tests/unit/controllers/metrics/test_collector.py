"""The collector, with kubelets that lie or fall silent."""

import asyncio
import time
from contextlib import asynccontextmanager
from unittest.mock import Mock

from wherry.api.errors import Unavailable
from wherry.api.kinds import NODES, PODS
from wherry.api.objects import Key
from wherry.client.informer import Informers
from wherry.controllers.context import Context
from wherry.controllers.metrics import collector, rates


def a_node(name, port, **labels):
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    return {"metadata": {"name": name, "uid": name, "labels": labels}, "status": status}


def a_report(memory, *nodes):
    """Each node has one pod, of its own name."""
    counts = {"cpu_seconds": 1, "memory_bytes": memory}
    run = {"id": "a", "started_at": time.time() - 5, "periods": 0, "throttled_periods": 0, **counts}
    pod = {"namespace": "", "containers": {"main": run}, "oom_kills": {}}
    told = {name: {**counts, "pods": [{**pod, "name": name, "uid": name}]} for name in nodes}
    return {"at": time.time(), "nodes": told, "custom_metrics": []}


@asynccontextmanager
async def collecting(monkeypatch, nodes, answer):
    @asynccontextmanager
    async def kubelets(_):
        async def get(endpoint, *_):
            return answer(endpoint)

        yield Mock(get=get)

    monkeypatch.setattr(collector, "Kubelets", kubelets)
    for name in "SAMPLE_SECONDS", "FIRST_WINDOW_SECONDS", "PATIENCE_SECONDS":
        monkeypatch.setattr(collector, name, 0.01)
    monkeypatch.setattr(rates, "SHORTEST_SECONDS", 1e-6)
    context = Context(None, Informers(None), None, Mock())
    for node in nodes:
        context.informers.of(NODES).put(node)
        pod = {"metadata": node["metadata"], "spec": {"nodeName": node["metadata"]["name"]}}
        context.informers.of(PODS).put(pod)
    context.informers.of(PODS).synced.set()
    async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
        running = tasks.create_task(collector.Collector(context).run())
        yield context.usage
        running.cancel()


async def next_sample(usage):
    samples = asyncio.Queue()
    usage.listen(samples.put_nowait)
    return await samples.get()


async def test_a_kubelet_speaks_only_for_its_own_and_is_forgotten_when_silent(monkeypatch):
    silent = set()

    def answer(endpoint):
        if endpoint.port in silent:
            raise Unavailable("timed out")
        return a_report(endpoint.port, "one", "two")

    async with collecting(monkeypatch, [a_node("one", 1), a_node("two", 2)], answer) as usage:
        while len(usage.pods) < 2:
            await next_sample(usage)
        memory = {k.name: pod.containers["main"].memory_bytes for k, pod in usage.pods.items()}
        assert memory == {"one": 1, "two": 2}
        silent.add(2)
        while Key("", "two") in usage.pods:
            await next_sample(usage)
        assert (list(usage.pods), "two" in usage.nodes) == ([Key("", "one")], False)


async def test_simulated_nodes_are_asked_together(monkeypatch):
    names, asked = [f"node-{n}" for n in range(1000)], set()

    def answer(endpoint):
        asked.add(endpoint)
        return a_report(1, *names)

    nodes = [a_node(name, 1, **{"wherry.dev/simulated": "true"}) for name in names]
    async with collecting(monkeypatch, nodes, answer) as usage:
        assert (len(await next_sample(usage)), len(asked)) == (1000, 1)
