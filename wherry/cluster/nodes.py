"""Changing one node of a cluster on Docker: adding, removing, killing and starting it."""

from contextlib import suppress
from dataclasses import replace

from wherry.api.errors import Conflict, NotFound
from wherry.api.kinds import NODES, PODS
from wherry.api.objects import Key, key_of
from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config
from wherry.failure import Failure

from .containers import DockerRunner
from .credentials import issue_credentials, revoke_credentials
from .engine import connect
from .home import Home
from .node_images import catch_up
from .readiness import can_serve, wait_until_usable
from .runner import Report
from .settings import next_node_name, with_node
from .traits import Traits


def add_node(home: Home, node: str | None, traits: Traits, report: Report) -> str:
    with home.locked():
        before = docker_runner(home)
        check_running(before)
        node = next_node_name(before.settings) if node is None else node
        owed = {**before.settings.owed_images, node: before.settings.images}
        nodes = with_node(before.settings, node)
        flags = {**before.settings.traits, **traits.flags([node])}
        settings = replace(before.settings, nodes=nodes, owed_images=owed, traits=flags)
        runner = replace(before, settings=settings)
        home.save(settings)
        _start(runner, node, report)
        return node


def start_node(home: Home, node: str, report: Report) -> None:
    with home.locked():
        _start(docker_runner(home, node), node, report)


def kill_node(home: Home, node: str) -> None:
    docker_runner(home, node).kill(node)


def remove_node(home: Home, node: str) -> None:
    """With its data. The settings change last, so that an interrupted removal can be repeated."""
    with home.locked():
        runner = docker_runner(home, node)
        check_running(runner)
        runner.stop_one(node)
        runner.remove([node])
        runner.remove_data(node)
        forget_node(home, node)
        others = {name: host for name, host in runner.settings.nodes.items() if name != node}
        traits = {name: its for name, its in runner.settings.traits.items() if name != node}
        settings = replace(runner.settings, nodes=others, traits=traits)
        revoke_credentials(home, settings, node)
        runner.update_tokens()
        home.save(settings)


def docker_runner(home: Home, node: str | None = None) -> DockerRunner:
    """Of a cluster that has real nodes, `node` among them."""
    settings = home.load()
    if not settings.docker:
        raise Failure(
            f"the cluster {home.name!r} runs without Docker, so its nodes are only simulated. "
            "'wherry up --simulated N' changes their number."
        )
    if node in settings.joined:
        raise Failure(f"{node} is on another machine, and only that one's Docker can do this")
    if node is not None and node not in settings.nodes:
        known = ", ".join(settings.nodes) or "none"
        raise Failure(f"the cluster {home.name!r} has no real node {node!r}. It has: {known}")
    return DockerRunner(home, settings, connect())


def _start(runner: DockerRunner, node: str, report: Report) -> None:
    if node not in runner.existing():
        issue_credentials(runner.home, runner.settings)
        runner.update_tokens()
    runner.start([node])
    catch_up(runner, [node], report)
    if can_serve(runner):
        wait_until_usable(runner, [node], report)


def forget_node(home: Home, node: str) -> None:
    """No kubelet is left to confirm that its pods have stopped, and we know that they have."""
    with BlockingClient(load_config(home.kubeconfig)) as client:
        with suppress(NotFound):
            client.delete(NODES, Key("", node))
        for pod in client.list(PODS, fields=f"spec.nodeName={node}").items:
            with suppress(NotFound, Conflict):
                client.delete(PODS, key_of(pod), uid=pod["metadata"]["uid"], grace_seconds=0)


def check_running(runner: DockerRunner) -> None:
    if not can_serve(runner):
        name = runner.settings.name
        raise Failure(f"the cluster {name!r} is not running. Run 'wherry start --name {name}'.")
