"""The cluster's side of joining: inviting a node of another machine, and removing one.

The node's identities are made here, where the CA's key is. The hub only hands them over.
"""

import secrets
import time
from dataclasses import dataclass, replace
from itertools import count

from wherry.api.kinds import NODES
from wherry.api.objects import name_of
from wherry.client.blocking import BlockingClient
from wherry.client.config import load_config
from wherry.failure import Failure

from .containers import DockerRunner
from .credentials import issue_credentials, revoke_credentials
from .definition import HUB_SECRET_FILE
from .endpoints import Endpoint, parse_endpoint
from .home import Home
from .hub_client import HubAway, HubClient, pin_of
from .nodes import check_running, docker_runner, forget_node
from .roster import NODE_FILES, Invitation, Terms, digest, name_in_use
from .settings import HUB, Settings, free_host
from .traits import Traits

LONGEST_SECONDS = 7 * 24 * 3600
HUB_START_SECONDS = 20


@dataclass(frozen=True)
class Ticket:
    node: str
    hub: Endpoint
    token: str
    pin: str


def invite(home: Home, node: str | None, traits: Traits, seconds: float) -> Ticket:
    if not 1 <= seconds <= LONGEST_SECONDS:
        raise Failure("--ttl takes from 1s to 168h")
    with home.locked():
        runner = docker_runner(home)
        if not runner.settings.listen:
            raise Failure(
                f"the cluster {home.name!r} is closed to other machines. To open it at an address "
                f"of this one, run 'wherry up --name {home.name} --listen ADDRESS'."
            )
        check_running(runner)
        hub = _hub_of(runner)
        for lapsed in runner.settings.joined.keys() - _names(hub):
            runner = _revoke(runner, lapsed)
        settings = runner.settings
        with BlockingClient(load_config(home.kubeconfig)) as client:
            registered = set(map(name_of, client.list(NODES).items))
        if node is None:
            taken = {*registered, *settings.nodes, *settings.joined}
            node = next(name for n in count(1) if (name := f"node-{n}") not in taken)
        if node in registered:
            raise Failure(name_in_use(node))
        host, flags = free_host(settings, node), traits.flags([node]).get(node, ())
        settings = replace(settings, joined={**settings.joined, node: host})
        home.save(settings)
        issue_credentials(home, settings)
        runner.update_tokens()
        token = secrets.token_hex(24)
        files = {name: (home.credentials(node) / name).read_bytes() for name in NODE_FILES}
        terms = _terms(settings, node, list(flags))
        hub.send("POST", "/nodes", Invitation(terms, digest(token), time.time() + seconds, files))
        return Ticket(node, hub.endpoint, token, pin_of(files["ca.crt"]))


def expel(home: Home, node: str) -> None:
    """Its tunnel closes first, so that it cannot register again. Its container is out of reach."""
    with home.locked():
        runner = docker_runner(home)
        check_running(runner)
        if runner.settings.listen:
            _names(hub := _hub_of(runner))
            hub.send("DELETE", f"/nodes/{node}")
        forget_node(home, node)
        _revoke(runner, node)


def _revoke(runner: DockerRunner, node: str) -> DockerRunner:
    others = {name: host for name, host in runner.settings.joined.items() if name != node}
    settings = replace(runner.settings, joined=others)
    revoke_credentials(runner.home, settings, node)
    runner.update_tokens()
    runner.home.save(settings)
    return replace(runner, settings=settings)


def _terms(settings: Settings, node: str, traits: list[str]) -> Terms:
    return Terms(
        settings.name,
        node,
        settings.network,
        settings.joined[node],
        settings.ingress,
        settings.node_timeout_seconds,
        traits,
    )


def _hub_of(runner: DockerRunner) -> HubClient:
    if runner.state(HUB) != "running":
        name = runner.settings.name
        raise Failure(f"the hub of {name!r} is not running. Run 'wherry start --name {name}'.")
    folder = runner.home.credentials(HUB)
    return HubClient(
        parse_endpoint("--listen", runner.settings.listen),
        (folder / "ca.crt").read_bytes(),
        (folder / HUB_SECRET_FILE).read_text(),
    )


def _names(hub: HubClient) -> list[str]:
    """It may have been started a moment ago."""
    deadline = time.monotonic() + HUB_START_SECONDS
    while True:
        try:
            return hub.ask("GET", "/nodes", list[str])
        except HubAway:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
