"""What `scale.py` puts into a cluster, and does to it. It uses nothing but the API."""

import asyncio
import math
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from itertools import cycle

import aiohttp

from wherry.api import kinds
from wherry.api.errors import TooManyRequests
from wherry.api.kinds import DEPLOYMENTS, NODES, PODS, Kind
from wherry.api.objects import Json, Key, dig, holds, is_deleting, key_of, labels_of, version_of
from wherry.client import protocol
from wherry.client.asynchronous import Client

REPLICAS = 30  # There is a Deployment for each node.
APPS_A_NAMESPACE = 10
MEASURED_EVERY = 10  # Of ten Deployments, one has pods that pretend to use CPU and memory.
FILLING_AT_ONCE = 20  # Deployments.
STRAGGLER_SECONDS = 30
FOR_EVER = aiohttp.ClientTimeout(total=None)

App = Key


def apps(count: int) -> list[App]:
    return [Key(f"team-{n // APPS_A_NAMESPACE}", f"app-{n}") for n in range(count)]


async def fill(client: Client, apps: Sequence[App], most_seconds: float) -> Sequence[App]:
    """Returns those that were begun in time, once all their pods are available.

    Each pod takes the whole way, from Deployment to kubelet.
    """
    for name in dict.fromkeys(app.namespace for app in apps):
        await client.create(kinds.NAMESPACES, {"metadata": {"name": name}})
    since, ends_at = await _version(client), time.perf_counter() + most_seconds
    made, unready = 0, set[App]()
    async with aclosing(client.watch(DEPLOYMENTS, since)) as events:
        while True:
            room = FILLING_AT_ONCE - len(unready) if time.perf_counter() < ends_at else 0
            for app in apps[made : made + room]:
                await _create(client, DEPLOYMENTS, _deployment(app, made % MEASURED_EVERY == 0))
                unready.add(app)
                made += 1
            if not unready:
                return apps[:made]
            event = await anext(events)
            if dig(event.object, "status.availableReplicas") == REPLICAS:
                unready.discard(key_of(event.object))


async def furnish(client: Client, apps: Sequence[App], numbers: range) -> None:
    """A Service and a NetworkPolicy for each number, and a namespace for each ten.

    All policies select pods. A pod is behind one Service, so the Services to spare select none.
    """

    async def make(number: int) -> None:
        app = apps[number % len(apps)]
        neighbour = apps[number % len(apps) // APPS_A_NAMESPACE * APPS_A_NAMESPACE]
        metadata = {"namespace": app.namespace, "name": f"front-{number}"}
        service = {
            "selector": {"app": f"app-{number}"},
            "ports": [{"port": 80, "targetPort": 8080}],
        }
        peers = [{"podSelector": {"matchLabels": {"app": neighbour.name}}}]
        policy = {
            "podSelector": {"matchLabels": {"app": app.name}},
            "ingress": [{"from": peers, "ports": [{"port": 8080}]}],
        }
        await _create(client, kinds.SERVICES, {"metadata": metadata, "spec": service})
        await _create(client, kinds.NETWORK_POLICIES, {"metadata": metadata, "spec": policy})
        if number >= len(apps) and number % APPS_A_NAMESPACE == 0:
            await _create(client, kinds.NAMESPACES, {"metadata": {"name": f"spare-{number}"}})

    async def work() -> None:
        for number in remaining:
            await make(number)

    remaining = iter(numbers)
    await asyncio.gather(*(work() for _ in range(8)))


@asynccontextmanager
async def watchers(client: Client, apps: Sequence[App], count: int) -> AsyncIterator[None]:
    """A tenth watch all pods, and the others those of one namespace. None parses what it gets."""
    query = {"watch": True, "resourceVersion": await _version(client)}
    namespaces = cycle(dict.fromkeys(app.namespace for app in apps))

    async def drain(namespace: str) -> None:
        async with client.open(protocol.list_(PODS, query, namespace=namespace), FOR_EVER) as reply:
            async for _ in reply.content.iter_any():
                pass
        raise RuntimeError("the server ended a watch")

    async with _beside(*(drain(next(namespaces) if n % 10 else "") for n in range(count))):
        yield


@asynccontextmanager
async def node_alarms(client: Client) -> AsyncIterator[set[Key]]:
    """The nodes that have stopped being Ready. None has a reason to."""
    alarms, since = set[Key](), await _version(client)

    async def follow() -> None:
        async for event in client.watch(NODES, since):
            if event.type != "BOOKMARK" and not holds(event.object, "Ready"):
                alarms.add(key_of(event.object))
        raise RuntimeError("the server ended the watch of nodes")

    async with _beside(follow()):
        yield alarms


async def churn(
    client: Client, apps: Sequence[App], seconds: float, rate: float
) -> tuple[list[float], list[float]]:
    """Delete pods at a steady rate, each with a read and a patch beside it.

    Returns how long the calls took, and how long from each delete until a watch showed the pod's
    replacement Ready. Times count from when a call was due, so a stall hides none of its victims.
    A start that never came takes for ever.
    """
    victims = await _victims(client, apps, int(seconds * rate))
    calls: list[float] = []
    starts: list[float] = []
    deleted_at = defaultdict[str, deque[float]](deque)  # By app.

    async def timed(due: float, call: Callable[..., Awaitable[Json]], *about: object) -> None:
        await _insist(partial(call, *about))
        calls.append(time.perf_counter() - due)

    async def follow(since: int) -> None:
        new: set[Key] = set()
        async with aclosing(client.watch(PODS, since)) as events:
            async for event in events:
                if event.type == "ADDED":
                    new.add(key_of(event.object))
                if event.type == "MODIFIED" and _has_started(pod := event.object, new):
                    new.remove(key_of(pod))
                    starts.append(time.perf_counter() - deleted_at[labels_of(pod)["app"]].popleft())
                if len(starts) == len(victims):
                    return
        raise RuntimeError("the server ended the watch of pods")

    async def follow_for_a_while(since: int) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(follow(since), seconds + STRAGGLER_SECONDS)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(follow_for_a_while(await _version(client)))
        began = time.perf_counter()
        for number, (app, pod) in enumerate(victims):
            due = began + number / rate
            await asyncio.sleep(due - time.perf_counter())
            deleted_at[app.name].append(due)
            mark = {"metadata": {"annotations": {"churn": str(due)}}}
            account = Key(app.namespace, "default")
            tasks.create_task(timed(due, client.delete, PODS, pod))
            tasks.create_task(timed(due, client.get, DEPLOYMENTS, app))
            tasks.create_task(timed(due, client.patch, kinds.SERVICE_ACCOUNTS, account, mark))
    return calls, starts + [math.inf] * (len(victims) - len(starts))


async def count_events(client: Client) -> int:
    page = await _insist(partial(client.send, protocol.list_(kinds.EVENTS, {"limit": 1})))
    return len(page["items"]) + int(dig(page, "metadata.remainingItemCount", 0))


async def _create(client: Client, kind: Kind[Json], thing: Json) -> None:
    await _insist(partial(client.create, kind, thing))


async def _insist(call: Callable[[], Awaitable[Json]]) -> Json:
    """As Kubernetes' clients do when the server is too busy."""
    while True:
        with suppress(TooManyRequests):
            return await call()
        await asyncio.sleep(1)


def _has_started(pod: Json, new: set[Key]) -> bool:
    return key_of(pod) in new and holds(pod, "Ready") and not is_deleting(pod)


async def _victims(client: Client, apps: Sequence[App], count: int) -> list[tuple[App, Key]]:
    """A pod of each Deployment in turn. A small cluster may have fewer than that many."""
    rounds, chosen = -(-count // len(apps)), []
    for app in apps[:count]:
        where: protocol.Filter = {"namespace": app.namespace, "labels": f"app={app.name}"}
        page = await _insist(partial(client.send, protocol.list_(PODS, {"limit": rounds}, **where)))
        chosen.append([(app, key_of(pod)) for pod in page["items"]])
    return [victim for turn in zip(*chosen, strict=True) for victim in turn][:count]


async def _version(client: Client) -> int:
    request = protocol.list_(kinds.NAMESPACES, {"limit": 1})
    return version_of(await _insist(partial(client.send, request)))


@asynccontextmanager
async def _beside(*work: Awaitable[None]) -> AsyncIterator[None]:
    async with asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(each) for each in work]
        yield
        for task in running:
            task.cancel()


def _deployment(app: App, is_measured: bool) -> Json:
    labels = {"app": app.name}
    usage = {"wherry.dev/simulated-usage": "cpu=50m,memory=64Mi"} if is_measured else {}
    container = {
        "name": "main",
        "image": "wherry/hello:1",
        "ports": [{"containerPort": 8080}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
    }
    template = {
        "metadata": {"labels": labels, "annotations": usage},
        "spec": {"containers": [container]},
    }
    spec = {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template}
    return {"metadata": app._asdict(), "spec": spec}
