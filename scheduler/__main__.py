"""`python -m wherry.scheduler`: places pods for as long as this process leads."""

import argparse
import asyncio
import socket
from pathlib import Path

from wherry.client.imports import cheap_imports

with cheap_imports():
    from wherry.api.objects import Key
    from wherry.client.asynchronous import Client
    from wherry.client.config import load_config
    from wherry.client.daemon import run_daemon
    from wherry.client.election import Election
    from wherry.client.monitoring import MetricsPort

    from .loop import Scheduler

LEASE = Key("kube-system", "kube-scheduler")
METRICS_PORT = 10259


def main() -> None:
    parser = argparse.ArgumentParser("wherry.scheduler", description="Gives each pod a node.")
    parser.add_argument("--credentials", type=Path, required=True, help="has kubeconfig and tls.*")
    parser.add_argument("--identity", default=socket.gethostname(), help="our name in the Lease")
    options = parser.parse_args()
    run_daemon("scheduler", lambda: serve(options.credentials, options.identity))


async def serve(credentials: Path, identity: str) -> None:
    async with Client(load_config(credentials / "kubeconfig"), "kube-scheduler") as client:
        port = MetricsPort(client, credentials, LEASE.name, METRICS_PORT)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(port.run(identity), name="metrics-port")
            await Election(client, LEASE, identity).lead(lambda: Scheduler(client, identity).run())


if __name__ == "__main__":
    main()
