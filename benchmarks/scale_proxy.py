"""The proxy of `node-1` without its kernel: it writes nftables scripts, and throws them away.

Simulated nodes have no proxy, so `scale.py` runs this one. It prints a line once it has its rules.
"""

import asyncio
import sys
from ipaddress import IPv4Address

from wherry.api import kinds
from wherry.client.asynchronous import Client
from wherry.client.config import load_config
from wherry.client.daemon import run_daemon
from wherry.client.informer import Informers
from wherry.proxy.context import Settings
from wherry.proxy.desired import Caches, Desired

FOLLOWED = (
    *(kinds.NODES, kinds.NAMESPACES, kinds.PODS),
    *(kinds.SERVICES, kinds.ENDPOINT_SLICES, kinds.NETWORK_POLICIES),
)


async def main(kubeconfig: str) -> None:
    async with (
        Client(load_config(kubeconfig), "kube-proxy") as client,
        asyncio.TaskGroup() as tasks,
    ):
        informers, changed = Informers(client, {kinds.PODS: "spec.nodeName!="}), asyncio.Event()
        caches = Caches(*map(informers.of, FOLLOWED))
        settings = Settings("node-1", IPv4Address("127.0.0.1"))
        desired = Desired(caches, settings, lambda *_: None, changed.set)
        tasks.create_task(informers.run())
        await informers.synced()
        desired.catch_up()
        print(len(desired.table.resync_script("")), "commands", flush=True)
        while await changed.wait():
            changed.clear()
            desired.catch_up()
            desired.table.update_script()


if __name__ == "__main__":
    run_daemon("proxy", lambda: main(sys.argv[1]))
