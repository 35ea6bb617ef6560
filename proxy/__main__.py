"""`python -m wherry.proxy`: one node's share of the cluster's network."""

import argparse
from ipaddress import IPv4Address
from pathlib import Path

from wherry.client.imports import cheap_imports

with cheap_imports():
    from wherry.client.daemon import run_daemon

    from . import manager
    from .context import Settings


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m wherry.proxy",
        description="Routes between nodes, Services, network policy, DNS and Ingress.",
    )
    parser.add_argument("--credentials", type=Path, required=True, help="the node's folder")
    parser.add_argument("--name", required=True, help="the Node's name")
    parser.add_argument("--address", type=IPv4Address, required=True, help="the node's address")
    parser.add_argument("--offline", action="store_true", help="let nothing leave the cluster")
    parser.add_argument("--no-ingress", action="store_true", help="do not serve Ingresses")
    parser.add_argument("--host-address", type=IPv4Address, help="for host.wherry.internal")
    given = parser.parse_args()
    settings = Settings(
        name=given.name,
        address=given.address,
        credentials=given.credentials,
        offline=given.offline,
        ingress=not given.no_ingress,
        host_address=given.host_address,
    )
    run_daemon("proxy", lambda: manager.run(settings))


if __name__ == "__main__":
    main()
