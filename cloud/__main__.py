"""`python -m wherry.cloud`: the host's Docker engine as the cluster's cloud provider."""

import argparse
import asyncio
from ipaddress import IPv4Interface
from pathlib import Path
from typing import Protocol

from wherry.client.imports import cheap_imports

with cheap_imports():
    from wherry.client.asynchronous import Client
    from wherry.client.config import load_config
    from wherry.client.daemon import run_daemon
    from wherry.client.events import Recorder
    from wherry.client.informer import Informers
    from wherry.client.monitoring import MetricsPort
    from wherry.cluster.definition import LENDER_PORT

    from . import published
    from .balancer_containers import BalancerContainers
    from .engine import DockerEngine
    from .fencer import Fencer
    from .keeper import Keeper
    from .lender import Lender
    from .live_nodes import LiveNodes
    from .load_balancers import LoadBalancers
    from .machines import Machines
    from .renewer import Renewer

METRICS_PORT = 10258


class Part(Protocol):
    async def run(self) -> None: ...


def main() -> None:
    parser = argparse.ArgumentParser(
        "wherry.cloud", description="Fences dead nodes, makes load balancers and lends images."
    )
    add = parser.add_argument
    add("--credentials", type=Path, required=True, help="a folder with kubeconfig and tls.*")
    add("--cluster", required=True, help="the project label of its containers")
    add("--address", type=IPv4Interface, required=True, help="ours among the nodes, as IP/BITS")
    add("--no-fencing", action="store_true", help="leave dead nodes to the slow path")
    add("--keep", metavar="CONTAINER", help="the gateway, to be revived whenever it fails")
    add("--forward", type=published.route, action="append", default=[], metavar="PORT:NODEPORT/tcp")
    options = parser.parse_args()
    run_daemon("cloud", lambda: serve(options))


async def serve(options: argparse.Namespace) -> None:
    """There is one for each engine, and every write is a compare-and-swap, so none is elected."""
    credentials, cluster = options.credentials, options.cluster
    async with Client(load_config(credentials / "kubeconfig"), "wherry-cloud") as client:
        informers, events = Informers(client), Recorder(client, "wherry-cloud")
        engine = DockerEngine(cluster)
        machines, nodes = Machines(engine), LiveNodes(informers, options.address)
        containers = BalancerContainers(engine, cluster)
        parts: list[Part] = [
            informers,
            events,
            machines,
            LoadBalancers(client, informers, events, nodes, machines, containers),
            published.forward_to(nodes, options.forward),
            Lender(client, engine, credentials, str(options.address.ip), LENDER_PORT),
            Renewer(cluster, credentials),
        ]
        if options.keep:
            network, subnet = f"{cluster}_cluster", options.address.network
            parts.append(Keeper(engine, machines, options.keep, network, subnet))
        if not options.no_fencing:
            parts.append(Fencer(client, informers, events, machines, cluster))
        async with asyncio.TaskGroup() as tasks:
            port = MetricsPort(client, credentials, "wherry-cloud", METRICS_PORT)
            tasks.create_task(port.run("cloud-1", str(options.address.ip)), name="metrics-port")
            for part in parts:
                tasks.create_task(part.run(), name=type(part).__name__)


if __name__ == "__main__":
    main()
