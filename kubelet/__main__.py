"""`python -m wherry.kubelet`: one real node, or any number of simulated ones."""

import argparse
import asyncio
from contextlib import AsyncExitStack, suppress
from ipaddress import IPv4Network
from pathlib import Path

from wherry.client.imports import cheap_imports

with cheap_imports():
    from wherry.api.extensions import SIMULATED_LABEL
    from wherry.api.quantity import canonical
    from wherry.api.types import Taint
    from wherry.client.access import Access
    from wherry.client.asynchronous import Client
    from wherry.client.config import load_config
    from wherry.client.daemon import run_daemon
    from wherry.client.monitoring import own_address

    from .context import Settings
    from .kubelet import Kubelet
    from .lender import Lender, lender_session
    from .runtime import Runtime
    from .scraping import Scraper
    from .server import Server
    from .simulated import SimulatedRuntime
    from .sources import Sources

DNS_ADDRESS_INDEX = 10  # As in most clusters: 10.96.0.10.
# A thousand nodes that start at once bury the API server, until even leaders lose their Leases.
STARTING_AT_ONCE, START_SECONDS = 20, 5


def main() -> None:
    parser = argparse.ArgumentParser("wherry.kubelet", description="Runs the pods of a node.")
    add = parser.add_argument
    add("--credentials", type=Path, required=True, metavar="DIR")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--name", help="of the Node")
    which.add_argument("--simulated", type=int, metavar="N", help="pretend to be N nodes")
    add("--prefix", default="node", help="simulated Nodes are PREFIX-1 to PREFIX-N")
    add("--address", help="default: the one from which the API server is reached")
    add("--port", type=int, help="default: 10250, or any free one for simulated nodes")
    add("--provider-id", default="")
    add("--state", type=Path, default=Path("/var/lib/wherry"), metavar="DIR")
    add("--pod-range", type=IPv4Network, default="10.244.0.0/16", help="of the whole cluster")
    add("--service-range", type=IPv4Network, default="10.96.0.0/16")
    add("--lender", metavar="URL", help="where to ask for the host's images before any pull")
    add("--heartbeat-seconds", type=float, default=Settings.heartbeat_seconds)
    add("--label", type=label, action="append", default=[], metavar="KEY=VALUE")
    add("--taint", type=taint, action="append", default=[], metavar="KEY[=VALUE]:EFFECT")
    add("--capacity", type=capacity, action="append", default=[], metavar="RESOURCE=QUANTITY")
    arguments = parser.parse_args()
    run_daemon("kubelet", lambda: run(arguments))


async def run(arguments: argparse.Namespace) -> None:
    config = load_config(arguments.credentials / "kubeconfig")
    address = arguments.address or await own_address(config.server)
    simulated = arguments.simulated is not None
    port = arguments.port if arguments.port is not None else 0 if simulated else 10250
    kubelets: list[Kubelet] = []
    async with AsyncExitStack() as stack:
        shared = await stack.enter_async_context(Client(config, "kubelet"))
        scraper = Scraper(kubelets)
        server = Server(Access(shared), kubelets, scraper)
        port = await stack.enter_async_context(server.listen(address, port, arguments.credentials))
        runtimes = _runtimes(arguments)
        clients = [shared]
        if simulated:  # Each has its own connections, as a real node would.
            clients = [await stack.enter_async_context(Client(config, "kubelet")) for _ in runtimes]
        http = None
        if arguments.lender and not simulated:
            http = await stack.enter_async_context(lender_session(arguments.credentials / "ca.crt"))
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        tasks.create_task(scraper.run(), name="scraper")
        sources = Sources(shared, tasks)
        for (name, runtime), client in zip(runtimes.items(), clients, strict=True):
            settings = Settings(
                name,
                address,
                port,
                arguments.provider_id,
                cluster_dns=str(arguments.service_range[DNS_ADDRESS_INDEX]),
                api_service_address=str(arguments.service_range[1]),
                labels=dict(arguments.label) | ({SIMULATED_LABEL: "true"} if simulated else {}),
                taints=arguments.taint,
                heartbeat_seconds=arguments.heartbeat_seconds,
                capacity=dict(arguments.capacity),
            )
            lender = Lender(arguments.lender, config, runtime.images, http, tasks) if http else None
            kubelets.append(Kubelet(settings, client, runtime, sources, lender))
            tasks.create_task(kubelets[-1].run(), name=name)
            if len(kubelets) > STARTING_AT_ONCE:
                with suppress(TimeoutError):
                    earlier = kubelets[-1 - STARTING_AT_ONCE]
                    await asyncio.wait_for(earlier.pods.synced.wait(), START_SECONDS)


def _runtimes(arguments: argparse.Namespace) -> dict[str, Runtime]:
    if arguments.simulated is not None:
        numbers = range(1, arguments.simulated + 1)
        return {f"{arguments.prefix}-{number}": SimulatedRuntime(number) for number in numbers}
    from wherry.cluster.formats import adopt_folder

    from .linux.runtime import DockerRuntime  # Simulated nodes need neither Linux nor the SDK.

    adopt_folder(arguments.state)
    ranges = [str(arguments.pod_range), str(arguments.service_range)]
    return {arguments.name: DockerRuntime(arguments.state, ranges)}


def label(text: str) -> tuple[str, str]:
    key, value = text.split("=")
    return key, value


def capacity(text: str) -> tuple[str, str]:
    resource, quantity = label(text)
    return resource, canonical(quantity)


def taint(text: str) -> Taint:
    pair, effect = text.split(":")
    if effect not in ("NoSchedule", "PreferNoSchedule", "NoExecute"):
        raise ValueError(effect)
    key, _, value = pair.partition("=")
    return (
        {"key": key, "value": value, "effect": effect} if value else {"key": key, "effect": effect}
    )


if __name__ == "__main__":
    main()
