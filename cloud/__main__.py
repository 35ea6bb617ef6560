"""`python -m wherry.cloud`: the host's Docker engine as the cluster's cloud provider."""

import argparse
import asyncio
from pathlib import Path

from wherry.client.asynchronous import Client
from wherry.client.config import load_config
from wherry.client.daemon import run_daemon
from wherry.client.events import Recorder
from wherry.client.informer import Informers

from .engine import DockerEngine
from .fencer import Fencer
from .machines import Machines


def main() -> None:
    parser = argparse.ArgumentParser("wherry.cloud", description="Fences nodes that are dead.")
    parser.add_argument("--credentials", type=Path, required=True, help="a folder with kubeconfig")
    parser.add_argument("--cluster", required=True, help="the project label of its containers")
    options = parser.parse_args()
    run_daemon("cloud", lambda: serve(options.credentials, options.cluster))


async def serve(credentials: Path, cluster: str) -> None:
    """There is one for each engine, and every write is a compare-and-swap, so none is elected."""
    async with Client(load_config(credentials / "kubeconfig"), "wherry-cloud") as client:
        informers, events = Informers(client), Recorder(client, "wherry-cloud")
        machines = Machines(DockerEngine(cluster))
        fencer = Fencer(client, informers, events, machines, cluster)
        async with asyncio.TaskGroup() as tasks:
            for part in informers, events, machines, fencer:
                tasks.create_task(part.run(), name=type(part).__name__)


if __name__ == "__main__":
    main()
