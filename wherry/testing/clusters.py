"""Clusters for tests: started in a folder of their own, open to faults, and gone afterwards."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wherry.client.blocking import BlockingClient
from wherry.client.config import Config, load_config
from wherry.cluster.choices import Choices
from wherry.cluster.credentials import issue_credentials
from wherry.cluster.definition import components
from wherry.cluster.home import Home
from wherry.cluster.local import LocalRunner
from wherry.cluster.ports import free_ports, with_local_ports
from wherry.cluster.probes import etcd_members
from wherry.cluster.readiness import can_serve, leader_of, wait_until_usable
from wherry.cluster.runner import Runner
from wherry.cluster.settings import Settings


@dataclass(frozen=True)
class RunningCluster:
    """Components are `etcd`, `apiserver`, `controllers`, `scheduler`, `cloud`, `node-1`, ....

    All simulated nodes are one component, `simulator`. With `ha` there are also `etcd-2`, `etcd-3`,
    `apiserver-2`, `controllers-2`, `scheduler-2` and `gateway`.
    """

    runner: Runner
    client: BlockingClient  # The admin's.

    @property
    def name(self) -> str:
        return self.runner.settings.name

    @property
    def kubeconfig(self) -> Path:
        return self.runner.home.kubeconfig

    @property
    def config(self) -> Config:
        return self.client.config

    def credentials(self, component: str) -> Path:
        """Its folder. Without Docker, a name that is no component's gets a new node's identity."""
        home, settings = self.runner.home, self.runner.settings
        component = settings.role(component)
        if not settings.docker and not home.credentials(component).exists():
            issue_credentials(home, settings, more_nodes=[component])
        return home.credentials(component)

    def kill(self, component: str) -> None:
        self.runner.kill(self._known(component))

    def stop(self, component: str) -> None:
        """Gracefully."""
        self.runner.stop_one(self._known(component))

    def pause(self, component: str) -> None:
        self.runner.pause(self._known(component))

    def partition(self, component: str) -> None:
        """From every other container, and from the host."""
        from wherry.cluster.containers import DockerRunner  # Docker's SDK is slow to import.

        if not isinstance(self.runner, DockerRunner):
            raise ValueError("only a cluster on Docker can be partitioned")
        self.runner.partition(self._known(component))

    def start(self, component: str, wait: bool = True) -> None:
        """It also ends a pause or a partition. Waiting for it needs the API to be able to work."""
        self.runner.start([self._known(component)])
        if wait and can_serve(self.runner):
            wait_until_usable(self.runner, [component], _ignore)

    resume = heal = start

    def leader(self, role: str) -> str | None:
        """The component that leads `etcd`, `controllers` or `scheduler`, if one does."""
        if role != "etcd":
            return leader_of(self.client, self.runner.settings, role)
        return next((x.name for x in etcd_members(self.runner) if x.leader and not x.trouble), None)

    def log(self, component: str) -> str:
        return self.runner.log(component)

    def _known(self, component: str) -> str:
        if component not in (known := components(self.runner.settings)):
            raise ValueError(f"{component!r} is not one of this cluster's components: {known}")
        return component


@contextmanager
def local_cluster(
    folder: Path, simulated: int = 3, only: Sequence[str] = (), audit_log: bool = False, **more: Any
) -> Iterator[RunningCluster]:
    """Local processes: all of them, or `only` some, and `start` can add the others later.

    `more` are further `Settings`, such as `ha=True`.
    """
    (api_port,) = free_ports(1)
    settings = with_local_ports(
        Settings(
            _new_name(),
            simulated=simulated,
            api_port=api_port,
            docker=False,
            audit_log=audit_log,
            **more,
        )
    )
    runner = LocalRunner(Home(folder / settings.name), settings)
    runner.home.save(settings)
    issue_credentials(runner.home, settings, more_nodes=["node-1", "node-2", "node-3"])
    try:
        runner.start(only or components(settings))
        wait_until_usable(runner, only or components(settings), _ignore)
        with BlockingClient(load_config(runner.home.kubeconfig)) as client:
            yield RunningCluster(runner, client)
    finally:
        for component in components(settings):
            runner.kill(component)


@contextmanager
def docker_cluster(folder: Path, nodes: int = 3, **more: Any) -> Iterator[RunningCluster]:
    """Real nodes, offline. `WHERRY_HOME=folder` lets the `wherry` command find it.

    `more` are further `Choices`. The Ingress's port is `runner.settings.http_port`.
    """
    from wherry.cluster import lifecycle  # Docker's SDK is slow to import.

    home = Home(folder / _new_name())
    api, http, https = free_ports(3)
    choices = Choices(nodes, api_port=api, http_port=http, https_port=https, offline=True)
    try:
        runner = lifecycle.up(home, replace(choices, **more), _ignore)
        with BlockingClient(load_config(home.kubeconfig)) as client:
            yield RunningCluster(runner, client)
    finally:
        lifecycle.down(home)


def _new_name() -> str:
    return f"test-{secrets.token_hex(3)}"


def _ignore(_: str) -> None:
    pass
