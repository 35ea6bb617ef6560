"""Holding every pod still, so that the objects and all volumes are copied as of one moment.

Whole nodes are paused: a kubelet that went on would take frozen pods for dead. We renew their
Leases meanwhile, so that nothing is evicted however long the copy takes.
"""

import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from wherry.api import times
from wherry.api.errors import ApiError
from wherry.api.extensions import NODE_LEASE_NAMESPACE
from wherry.api.kinds import LEASES
from wherry.api.objects import Key
from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config

from ..containers import DockerRunner, in_parallel
from ..definition import container_name
from ..engine import connect, engine_errors

HEARTBEAT_SECONDS = 1
# It waits for our word that all is well. If its input ends first, we were killed.
GUARD = 'read -r _ || exec "$@"'


@contextmanager
def frozen(runner: DockerRunner) -> Iterator[None]:
    """A node that a drill has paused stays so, and one that is cut off gets no heartbeats."""
    states = {node: runner.state(node) for node in runner.settings.nodes}
    nodes = [node for node, state in states.items() if state in ("running", "partitioned")]
    containers = [container_name(runner.settings, node) for node in nodes]
    with _guarded(containers), _heartbeats(runner, [x for x in nodes if states[x] == "running"]):
        try:
            in_parallel(runner.pause, nodes)
            yield
        finally:
            thaw(containers)


def thaw(containers: Sequence[str]) -> None:
    api = connect().api

    def one(container: str) -> None:
        with engine_errors(f"thaw {container} ('wherry start' does it too)"):
            if api.inspect_container(container)["State"]["Paused"]:
                api.unpause(container)

    in_parallel(one, containers)


@contextmanager
def _guarded(containers: Sequence[str]) -> Iterator[None]:
    """By a process that outlives ours, whatever ends it."""
    words = ["sh", "-c", GUARD, "guard", sys.executable, "-m", __name__, *containers]
    with subprocess.Popen(words, stdin=subprocess.PIPE, start_new_session=True) as guard:
        yield
        guard.communicate(b"thawed\n")


@contextmanager
def _heartbeats(runner: DockerRunner, nodes: Sequence[str]) -> Iterator[None]:
    over = threading.Event()

    def beat() -> None:
        with BlockingClient(load_config(runner.home.kubeconfig), deadline_seconds=5) as client:
            while not over.wait(HEARTBEAT_SECONDS):
                renewal = {"spec": {"renewTime": times.format_micro_time(times.now())}}
                for node in nodes:
                    with suppress(ApiError):
                        client.patch(LEASES, Key(NODE_LEASE_NAMESPACE, node), renewal)

    (thread := threading.Thread(target=beat, name="heartbeats")).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


if __name__ == "__main__":
    thaw(sys.argv[1:])
