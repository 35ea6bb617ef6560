"""Faults that leave a node alive but silent, and so take the slow path of node failure.

A partition is a firewall inside the node. Its container keeps running and keeps its address, so
`cloud` never fences it. `DockerRunner.start` undoes both faults.
"""

from wherry.failure import Failure

from .containers import DockerRunner
from .home import Home
from .nodes import docker_runner, start_node
from .runner import Report


def pause_node(home: Home, node: str) -> None:
    _runner_of_living(home, node).pause(node)


def partition_node(home: Home, node: str) -> None:
    runner = _runner_of_living(home, node)
    if runner.state(node) == "paused":
        raise Failure(f"{node} is paused. Run 'wherry node heal {node}' first.")
    runner.partition(node)


def heal_node(home: Home, node: str, report: Report) -> None:
    _runner_of_living(home, node)
    start_node(home, node, report)


def _runner_of_living(home: Home, node: str) -> DockerRunner:
    runner = docker_runner(home, node)
    if runner.state(node) == "stopped":
        raise Failure(f"{node} is not running. 'wherry node start {node}' starts it.")
    return runner
