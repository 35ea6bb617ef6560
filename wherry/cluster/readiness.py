"""When a cluster is usable: a pod made now would be admitted, placed and run.

After a restart the stored objects still say that all is well, so a sign of life counts only if it
is newer than the start of the component that gives it.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

from wherry.api.errors import ApiError
from wherry.api.extensions import NODE_LEASE_NAMESPACE
from wherry.api.kinds import LEASES, NODES, SERVICE_ACCOUNTS
from wherry.api.objects import Key, dig
from wherry.api.types import Lease, Node
from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config
from wherry.client.protocol import Request
from wherry.failure import Failure

from .definition import front, identity
from .probes import etcd_members, ready_servers
from .runner import Report, Runner
from .settings import SIMULATOR, Settings

PATIENCE_SECONDS = 120
LOOK_SECONDS = 0.1  # Half of what we wait for cannot be watched: a port opening, a process dying.
HEALTH_SECONDS = 1
NODES_READ_A_SECOND = 1000  # Each look lists them all.
LEADER_LEASES = {"controllers": "kube-controller-manager", "scheduler": "kube-scheduler"}
HEALTH_TAINTS = {
    f"node.kubernetes.io/{each}" for each in ("not-ready", "unreachable", "out-of-service")
}


@dataclass(frozen=True)
class Lack:
    component: str  # Whose log would explain it.
    what: str


def wait_until_usable(runner: Runner, components: Sequence[str], report: Report) -> None:
    """Wait for these components to do their jobs, or fail with the log of one that does not."""
    started = _start_times(runner, components)
    began = checked = time.monotonic()
    told: set[str] = set()
    above = set(runner.settings.control_plane)
    with BlockingClient(load_config(runner.home.kubeconfig), deadline_seconds=5) as client:
        # Each look takes CPU from those that start. Once it is a node that lacks, the rest is up.
        while lack := _first_lack(client, runner, started, told <= above):
            if lack.component not in told:
                told.add(lack.component)
                report(f"Waiting for {lack.component}")
            if time.monotonic() > began + PATIENCE_SECONDS:
                raise _failure(runner, lack.component, f"after {PATIENCE_SECONDS} s {lack.what}")
            if time.monotonic() > checked + HEALTH_SECONDS:
                started, checked = _start_times(runner, components), time.monotonic()
            time.sleep(max(LOOK_SECONDS, runner.settings.simulated / NODES_READ_A_SECOND))


def can_serve(runner: Runner) -> bool:
    """Whether enough is running for the API to work: a way in, a server and most of etcd."""

    def running(role: str) -> int:
        return sum(runner.state(each) == "running" for each in runner.settings.replicas(role))

    members = len(runner.settings.replicas("etcd"))
    quorum = members // 2 + 1 if members else 0
    return all(map(running, {front(runner.settings), "apiserver"})) and running("etcd") >= quorum


def leader_of(client: BlockingClient, settings: Settings, role: str) -> str | None:
    """The replica of `controllers` or `scheduler` that the Lease names."""
    lease = client.find(LEASES, Key("kube-system", LEADER_LEASES[role]))
    holder = dig(lease, "spec.holderIdentity")
    return next((x for x in settings.replicas(role) if identity(settings, x) == holder), None)


def node_lack(name: str, node: Node | None, lease: Lease | None, started: datetime) -> str | None:
    if node is None:
        return f"the node {name} has not registered"
    conditions = node.get("status", {}).get("conditions", ())
    ready = next((each for each in conditions if each["type"] == "Ready"), None)
    if ready is None or not _renewed_since(lease, started):
        return f"the node {name} has not reported since it started"
    if ready["status"] != "True":
        return f"the node {name} is not Ready: {ready.get('message', 'it gives no reason')}"
    for taint in node.get("spec", {}).get("taints", ()):
        if taint["key"] in HEALTH_TAINTS:
            return f"the node {name} still has the taint {taint['key']}"
    return None


def _first_lack(
    client: BlockingClient, runner: Runner, started: Mapping[str, datetime], from_the_top: bool
) -> Lack | None:
    settings = runner.settings
    above = _control_plane_lacks(client, settings, started) if from_the_top else ()
    replicas = _replica_lacks(runner, started) if settings.ha else ()
    try:
        return next(chain(above, _node_lacks(client, settings, started), replicas), None)
    except ApiError as error:
        return Lack("apiserver", f"the API server is not ready: {error}")


def _control_plane_lacks(
    client: BlockingClient, settings: Settings, started: Mapping[str, datetime]
) -> Iterator[Lack]:
    list(client.stream(Request("GET", "/readyz"), idle_seconds=5))
    for component in (each for each in started if settings.role(each) in LEADER_LEASES):
        lease = client.find(LEASES, Key("kube-system", LEADER_LEASES[settings.role(component)]))
        if not _renewed_since(lease, started[component]):
            yield Lack(component, f"{component} has not taken the lead")
    if "controllers" in started and not client.find(SERVICE_ACCOUNTS, Key("default", "default")):
        yield Lack("controllers", "there is no default service account")


def _replica_lacks(runner: Runner, started: Mapping[str, datetime]) -> Iterator[Lack]:
    """The API works without them, so each must be asked by itself."""
    settings = runner.settings
    unready = set(settings.replicas("apiserver")) - set(ready_servers(settings))
    for server in sorted(started.keys() & unready):
        yield Lack(server, f"{server} is not ready")
    if started.keys() & settings.replicas("etcd"):
        for member in etcd_members(runner):
            if member.trouble and member.name in started:
                yield Lack(member.name, f"{member.name} has not joined: {member.trouble}")


def _node_lacks(
    client: BlockingClient, settings: Settings, started: Mapping[str, datetime]
) -> Iterator[Lack]:
    if kubelets := [each for each in started if each not in settings.control_plane]:
        # Leases first: a node read afterwards is at least as new as its heartbeat.
        heartbeats = client.list(LEASES, namespace=NODE_LEASE_NAMESPACE).items
        leases = {lease["metadata"]["name"]: lease for lease in heartbeats}
        nodes = {node["metadata"]["name"]: node for node in client.list(NODES).items}
        for component in kubelets:
            for name in settings.simulated_nodes if component == SIMULATOR else [component]:
                if what := node_lack(name, nodes.get(name), leases.get(name), started[component]):
                    yield Lack(component, what)


def _start_times(runner: Runner, components: Sequence[str]) -> dict[str, datetime]:
    times = {}
    for component in components:
        if (started := runner.started_at(component)) is None:
            raise _failure(runner, component, f"{component} has stopped")
        times[component] = started
    return times


def _renewed_since(lease: Lease | None, started: datetime) -> bool:
    stamp = lease.get("spec", {}).get("renewTime") if lease else None
    return stamp is not None and datetime.fromisoformat(stamp) >= started


def _failure(runner: Runner, component: str, what: str) -> Failure:
    log = "".join(f"\n  {line}" for line in runner.log(component).splitlines()) or " it is empty."
    return Failure(
        f"the cluster {runner.settings.name!r} is not usable: {what}.\n"
        f"The end of the log of {component}:{log}"
    )
