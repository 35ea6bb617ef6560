"""The other machine's side of joining: adding a node to a cluster elsewhere, and leaving it.

Nothing is made before the hub has proved who it is and accepted the token. What is made after that
is undone if the node does not become Ready, and the token can then be tried again.
"""

import re
import secrets
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from wherry.failure import Failure

from . import node_images, uplinks
from .definition import API_PORT
from .endpoints import HUB_PORT, Endpoint
from .engine import connect, engine_errors
from .home import write_private
from .host import check_host
from .hub_client import HubClient, Stranger, pinned_authority
from .image import ensure_image
from .joined_runner import JoinedRunner, Membership, joined_nodes, joined_runner
from .ports import check_endpoint, is_in_use
from .readiness import PATIENCE_SECONDS
from .roster import NODE_FILES, Application, Terms, Welcome, digest
from .runner import Report
from .settings import check_name

LOOK_SECONDS = 0.25
# From the node, once its end of the tunnel is there. Its kubelet would only go on trying.
KNOCK = f"""
timeout 60 sh -c 'until bridge fdb show dev {uplinks.UPLINK} | grep -q dst; do sleep 0.1; done'
timeout 15 sh -c 'until timeout 2 bash -c ": </dev/tcp/apiserver/{API_PORT}"; do sleep 0.2; done'
"""


def join(
    hub: Endpoint, token: str, pin: str, own: Endpoint, privileged: bool, report: Report
) -> Membership:
    """With the port 0 in `own`, the first that is free."""
    if not re.fullmatch("[0-9a-f]{48}", token):
        raise Failure("--token takes the 48 hexadecimal digits that 'wherry node invite' printed")
    check_endpoint("--address", own)
    authority = pinned_authority(hub, pin)
    invited = HubClient(hub, authority, token)
    terms = invited.ask("GET", "/invitation", Terms)
    check_name("cluster", terms.cluster)
    client = connect()
    with engine_errors("prepare the node"):
        check_host(client, client.info())
        own = own._replace(port=own.port or _free_port(own.address))
        membership = Membership(terms, hub, own, authority, secrets.token_hex(32))
        runner = joined_runner(membership, client)
        _check_name_is_free(runner)
        image = ensure_image(client, report)
    runner = replace(runner, settings=replace(runner.settings, image=image, privileged=privileged))
    with runner.home.locked():
        _check_name_is_free(runner)
        try:
            membership.save()  # From here on, `leave` can clear up even after a power cut.
            runner.home.save(runner.settings)
            application = Application(own, digest(membership.secret))
            _start(runner, invited.ask("POST", "/members", Welcome, application), report)
        except BaseException:
            runner.destroy()
            with suppress(Failure):
                _hub_of(membership).send("DELETE", "/member")
            shutil.rmtree(runner.home.path)
            raise
    return membership


def leave(node: str | None, force: bool, report: Report) -> str:
    """Its pods stop before its Node goes, so that none is replaced while it still runs."""
    runner = _runner_of(node)
    hub = _hub_of(runner.membership)

    def tell(method: str) -> None:
        try:
            hub.send(method, "/member")
        except Stranger:  # It has been removed from there.
            pass
        except Failure as failure:
            by_hand = f"run 'wherry node remove {runner.node}' on the cluster's machine"
            if not force:
                raise Failure(f"{failure}\nOr leave with --force, and {by_hand}.") from failure
            report(f"Warning: the cluster was not told. If it still exists, {by_hand}.")

    with runner.home.locked():
        if not force:
            tell("GET")  # While nothing has been stopped.
        runner.stop_one(runner.node)
        tell("DELETE")
        runner.destroy()
        shutil.rmtree(runner.home.path)
    return runner.node


def load_images(node: str, images: Sequence[str], report: Report) -> None:
    """The cluster's machine lends it none, so this is how it gets one without a registry."""
    runner = _runner_of(node)
    if runner.state(node) != "running":
        raise Failure(f"{node} is not running. Start it with 'docker start {runner.name}'.")
    node_images.load_images(runner, images, report)


def _runner_of(node: str | None) -> JoinedRunner:
    """Without a name: of this machine's only joined node."""
    here = joined_nodes()
    if not here:
        raise Failure("no node of this machine has joined a cluster")
    if node is None and len(here) > 1:
        raise Failure(f"this machine has several joined nodes: {', '.join(here)}. Name one.")
    if node is not None and node not in here:
        raise Failure(f"this machine has no joined node {node!r}, only: {', '.join(here)}")
    return joined_runner(Membership.of(node or here[0]), connect())


def _start(runner: JoinedRunner, welcome: Welcome, report: Report) -> None:
    node, membership = runner.node, runner.membership
    files = {name: welcome.files.get(name, b"") for name in NODE_FILES}
    files |= uplinks.node_files(membership.terms, membership.hub, welcome.tunnel_id)
    for name, content in files.items():
        write_private(runner.home.credentials(node) / name, content)
    report(f"Starting {node}")
    runner.start([node])
    try:
        with engine_errors("reach the API"):
            runner.execute(node, ["sh", "-ec", KNOCK])
    except Failure as failure:
        raise _failure(
            runner,
            "it cannot reach the API through its tunnel. No firewall may block UDP from here to "
            f"{membership.hub}, or from there to {membership.own}",
        ) from failure
    report(f"Waiting for {node}")
    hub, deadline = _hub_of(membership), time.monotonic() + PATIENCE_SECONDS
    while lack := hub.send("GET", "/member"):
        if time.monotonic() > deadline:
            raise _failure(runner, f"after {PATIENCE_SECONDS} s {lack}")
        time.sleep(LOOK_SECONDS)


def _failure(runner: JoinedRunner, what: str) -> Failure:
    log = "".join(f"\n  {line}" for line in runner.log(runner.node).splitlines())
    end = f"\nThe end of its log:{log}" if log else ""
    return Failure(f"{runner.node} could not join, and was removed again: {what}.{end}")


def _check_name_is_free(runner: JoinedRunner) -> None:
    with engine_errors("look for the node"):
        taken = runner.node in joined_nodes() or runner.node in runner.existing()
    if taken:
        raise Failure(
            f"this machine already has a joined node named {runner.node!r}. Remove it with "
            f"'wherry node leave {runner.node}', or invite one with another name."
        )


def _free_port(address: str) -> int:
    """A stopped node holds no port, and will want its own again."""
    promised = {Membership.of(each).own.port for each in joined_nodes()}
    ports = (port for port in range(HUB_PORT + 1, 65536) if port not in promised)
    return next(port for port in ports if not is_in_use(port, "udp", address))


def _hub_of(membership: Membership) -> HubClient:
    return HubClient(membership.hub, membership.authority, membership.secret)
