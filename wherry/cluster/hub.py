"""Where other machines join a cluster: `python -m wherry.cluster.hub`.

It hands an invited node its identities, and holds one end of that node's tunnel. The kernel carries
the packets. It has no authority's key, and is the only part that listens beyond 127.0.0.1.

    Request              With                 Does
    GET /authority                            Shows the CA, for the caller to compare with its pin
    GET /invitation      The token            Gives the terms, and uses nothing up
    POST /members        The token            Opens the tunnel, and gives the node's files
    GET, DELETE /member  The member's secret  Says what the node lacks; cuts it off and deletes it
    GET, POST /nodes     The owner's secret   Lists the names that are taken; invites
    DELETE /nodes/NAME   The owner's secret   Forgets a member or an invitation
"""

import argparse
import asyncio
import logging
import secrets
import socket
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec
from aiohttp import web

from wherry.api.errors import ApiError, BadRequest, Conflict, NotFound, Unauthorized
from wherry.api.extensions import NODE_LEASE_NAMESPACE
from wherry.api.kinds import LEASES, NODES
from wherry.api.objects import Key
from wherry.client.asynchronous import Client
from wherry.client.config import load_config
from wherry.client.daemon import run_daemon
from wherry.client.monitoring import serving_tls
from wherry.failure import Failure

from . import uplinks
from .definition import HUB_NODES_FILE, HUB_SECRET_FILE
from .endpoints import HUB_PORT
from .home import write_private
from .readiness import node_lack
from .roster import Application, Invitation, Member, Roster, Welcome, digest, name_in_use

log = logging.getLogger("wherry.hub")

T = TypeVar("T")
MOST_BODY_BYTES = 64 << 10
API_SECONDS = 8
LONG_AGO = datetime.fromtimestamp(0, UTC)


class Hub:
    def __init__(self, client: Client, credentials: Path, record: Path, network: str) -> None:
        self._client, self._credentials = client, credentials
        self._record, self._network = record, network
        self._roster = Roster()

    async def run(self) -> None:
        # Else the kernel lets up to 0.8 s pass before it answers for a joined node.
        _tell(["ip", "-batch", "-"], ["ntable change name arp_cache dev eth0 proxy_delay 0"])
        roster, known = _read(self._record), self._credentials / HUB_NODES_FILE
        # `wherry` leaves this when it starts us: nodes may have been removed while we were closed.
        self._become(roster.only(known.read_text().split()) if known.exists() else roster)
        known.unlink(missing_ok=True)
        app = web.Application(client_max_size=MOST_BODY_BYTES)
        app.router.add_get("/authority", _answering(self._authority))
        app.router.add_get("/invitation", _answering(self._terms))
        app.router.add_post("/members", _answering(self._admit))
        app.router.add_get("/member", _answering(self._lack))
        app.router.add_delete("/member", _answering(self._release))
        app.router.add_get("/nodes", _answering(self._names))
        app.router.add_post("/nodes", _answering(self._invite))
        app.router.add_delete("/nodes/{node}", _answering(self._expel))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, keepalive_timeout=30)
        await runner.setup()
        try:
            tls = serving_tls(self._credentials)
            await web.TCPSite(runner, "0.0.0.0", HUB_PORT, ssl_context=tls).start()
            await asyncio.Future()
        finally:
            await runner.cleanup()

    async def _authority(self, _: web.Request) -> str:
        return (self._credentials / "ca.crt").read_text()

    async def _terms(self, request: web.Request) -> object:
        return (await self._invitation(request)).terms

    async def _admit(self, request: web.Request) -> Welcome:
        await self._invitation(request)
        application = await _body(request, Application)
        # Again, with no wait from here on: of two who bring one token, only one gets in.
        invitation = self._roster.invitation_for(_bearer(request), time.time())
        used = {each.tunnel_id for each in self._roster.members.values()}
        while (tunnel_id := secrets.choice(uplinks.TUNNEL_IDS)) in used:
            pass
        member = Member(invitation.terms, invitation.token_hash, application, tunnel_id)
        self._become(self._roster.admitted(member, request.remote or ""))
        log.info("%s has joined from %s", member.terms.node, application.endpoint)
        return Welcome(tunnel_id, invitation.files)

    async def _lack(self, request: web.Request) -> str | None:
        name = self._member(request)
        lease = await self._client.find(LEASES, Key(NODE_LEASE_NAMESPACE, name))
        node = await self._client.find(NODES, Key("", name))
        lack = node_lack(name, node, lease, LONG_AGO)  # No Node had its name before it joined.
        if not lack and name in self._roster.invitations:
            self._become(self._roster.without_invitation(name))
        return lack

    async def _release(self, request: web.Request) -> None:
        """An invitation that is still here stays, so that a failed join can be tried again."""
        node = self._member(request)
        with suppress(NotFound):
            await self._client.delete(NODES, Key("", node))
        self._become(self._roster.without_member(node))
        log.info("%s has left", node)

    async def _names(self, request: web.Request) -> list[str]:
        self._check_owner(request)
        return self._roster.names(time.time())

    async def _invite(self, request: web.Request) -> None:
        self._check_owner(request)
        invitation = await _body(request, Invitation)
        self._become(self._roster.invited(invitation))

    async def _expel(self, request: web.Request) -> None:
        self._check_owner(request)
        node = request.match_info["node"]
        self._become(self._roster.without_member(node).without_invitation(node))

    async def _invitation(self, request: web.Request) -> Invitation:
        found = self._roster.invitation_for(_bearer(request), time.time())
        if await self._client.find(NODES, Key("", found.terms.node)):
            raise Conflict(name_in_use(found.terms.node))
        return found

    def _member(self, request: web.Request) -> str:
        if (node := self._roster.holder_of(_bearer(request))) is None:
            raise Unauthorized("this node is not, or no longer, one of the cluster's")
        return node

    def _check_owner(self, request: web.Request) -> None:
        if digest(_bearer(request)) != digest((self._credentials / HUB_SECRET_FILE).read_text()):
            raise Unauthorized("only the cluster's own machine may do this")

    def _become(self, wanted: Roster) -> None:
        """It blocks for a few milliseconds, so that no two changes interleave."""
        _tell(["nft", "-f", "-"], uplinks.hub_rules(self._network, wanted.members.values()))
        wired = {each.name for each in Path("/sys/class/net").glob(f"{uplinks.UPLINK}*")}
        kept = [each for name, each in wanted.members.items() if name in self._roster.members]
        stale = wired - set(map(uplinks.hub_device, kept))
        _tell(["ip", "-batch", "-"], [f"link delete {each}" for each in stale])
        for member in (each for each in wanted.members.values() if each not in kept):
            _tell(["ip", "-batch", "-"], uplinks.hub_links(member))
            _tell(["bridge", "-batch", "-"], [uplinks.hub_forwarding(member)])
            with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
                wire.bind(("eth0", 0))
                wire.send(uplinks.announcement(member, wire.getsockname()[-1]))
        write_private(self._record, msgspec.json.encode(wanted))
        self._roster = wanted


def _answering(
    handler: Callable[[web.Request], Awaitable[object]],
) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def answer(request: web.Request) -> web.Response:
        try:
            code, reply = 200, await handler(request)
        except (ApiError, Failure, OSError) as error:
            refusal = error if isinstance(error, ApiError) else ApiError(f"the hub failed: {error}")
            code, reply = refusal.code, refusal.status()
        body = msgspec.json.encode(reply)
        return web.Response(status=code, body=body, content_type="application/json")

    return answer


def _bearer(request: web.Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


async def _body(request: web.Request, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.read(), type=shape)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise BadRequest(f"the cluster cannot read this request: {error}") from error


def _read(record: Path) -> Roster:
    try:
        return msgspec.json.decode(record.read_bytes(), type=Roster)
    except FileNotFoundError:
        return Roster()
    except msgspec.MsgspecError as error:
        raise Failure(f"{record} is damaged: {error}") from error


def _tell(words: list[str], lines: Iterable[str]) -> None:
    script = "".join(f"{line}\n" for line in lines)
    done = subprocess.run(words, input=script, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"{words[0]} failed: {' '.join(done.stderr.split())}")


async def _serve(given: argparse.Namespace) -> None:
    config = load_config(given.credentials / "kubeconfig")
    async with Client(config, "wherry-hub", deadline_seconds=API_SECONDS) as client:
        await Hub(client, given.credentials, given.state / "roster.json", given.network).run()


if __name__ == "__main__":
    parser = argparse.ArgumentParser("wherry.cluster.hub")
    parser.add_argument("--credentials", type=Path, required=True, metavar="DIR")
    parser.add_argument("--state", type=Path, required=True, metavar="DIR")
    parser.add_argument("--network", required=True, help="the first two numbers of its addresses")
    arguments = parser.parse_args()
    run_daemon("hub", lambda: _serve(arguments))
