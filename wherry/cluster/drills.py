"""Faults that leave a node alive but silent, and so take the slow path of node failure.

A partition is a firewall inside the node. Its container keeps running and keeps its address, so
`cloud` never fences it. `DockerRunner.start` undoes both faults.
"""

from wherry.failure import Failure

from .containers import PARTITION_TABLE, DockerRunner
from .definition import container_name
from .engine import engine_errors
from .home import Home
from .nodes import docker_runner, start_node
from .runner import Report

# Before and after every rule of the proxy's, on the node's one link to the others.
PARTITION = f"""
table {PARTITION_TABLE}
delete table {PARTITION_TABLE}
table {PARTITION_TABLE} {{
  chain in {{ type filter hook prerouting priority -400; iifname "eth0" drop; }}
  chain out {{ type filter hook postrouting priority 400; oifname "eth0" drop; }}
}}
"""


def pause_node(home: Home, node: str) -> None:
    runner = docker_runner(home, node)
    if _state_of_living(runner, node) != "paused":
        with engine_errors(f"pause {node}"):
            runner.client.api.pause(container_name(runner.settings, node))


def partition_node(home: Home, node: str) -> None:
    runner = docker_runner(home, node)
    if _state_of_living(runner, node) == "paused":
        raise Failure(f"{node} is paused. Run 'wherry node heal {node}' first.")
    with engine_errors(f"cut {node} off"):
        runner.execute(node, ["nft", PARTITION])


def heal_node(home: Home, node: str, report: Report) -> None:
    _state_of_living(docker_runner(home, node), node)
    start_node(home, node, report)


def _state_of_living(runner: DockerRunner, node: str) -> str:
    with engine_errors(f"look for {node}"):
        state: str = runner.existing().get(node, {}).get("State", "")
    if state not in ("running", "paused"):
        raise Failure(f"{node} is not running. 'wherry node start {node}' starts it.")
    return state
