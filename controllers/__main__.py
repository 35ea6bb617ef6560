"""`python -m wherry.controllers`: run every control loop for as long as this process leads."""

import argparse
import socket
from ipaddress import IPv4Network
from pathlib import Path

from wherry.client.imports import cheap_imports

with cheap_imports():
    from wherry.client.daemon import run_daemon

    from . import manager
    from .context import Settings


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m wherry.controllers", description="Wherry's controller manager."
    )
    parser.add_argument(
        "--credentials", type=Path, required=True, help="a folder with kubeconfig, ca.crt, ca.key"
    )
    parser.add_argument(
        "--identity", default=socket.gethostname(), help="our name in the leader election"
    )
    parser.add_argument(
        "--pod-range", type=IPv4Network, default="10.244.0.0/16", help="shared out among the nodes"
    )
    parser.add_argument(
        "--node-grace-seconds",
        type=float,
        default=40,
        help="how long a node may be silent before it is NotReady",
    )
    given = parser.parse_args()
    if not given.node_grace_seconds > 0:
        parser.error("--node-grace-seconds must be more than 0")
    settings = Settings(given.credentials, given.pod_range, given.node_grace_seconds)
    run_daemon("controllers", lambda: manager.run(settings, given.identity))


if __name__ == "__main__":
    main()
