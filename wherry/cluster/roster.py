"""Who is invited to a cluster and who has joined it: all that its hub remembers. Pure.

An invitation is for one node, whose identities are made with it. So the hub signs nothing, and a
token can never become another node. Of tokens and secrets, only hashes are kept.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from ipaddress import IPv4Address, IPv4Network

from wherry.api.errors import BadRequest, Conflict, Expired, Unauthorized
from wherry.api.times import format_time
from wherry.rules.pod_network import is_port

from .endpoints import Endpoint

NODE_FILES = ("kubeconfig", "proxy-kubeconfig", "ca.crt", "tls.crt", "tls.key")
INVITE_AGAIN = "For a new one, run 'wherry node invite' on the cluster's machine."


@dataclass(frozen=True)
class Terms:
    """What a machine must know to run the node. None of it is secret."""

    cluster: str
    node: str
    network: str
    host: int  # The last number of its address.
    ingress: bool = True
    node_timeout_seconds: int = 0
    traits: Sequence[str] = ()


@dataclass(frozen=True)
class Invitation:
    terms: Terms
    token_hash: str
    expires: float  # In seconds since 1970.
    files: Mapping[str, bytes] = field(repr=False)


@dataclass(frozen=True)
class Application:
    endpoint: Endpoint  # Where the node takes its tunnel's packets.
    secret_hash: str  # The machine chooses the secret, so it can leave even if our answer is lost.


@dataclass(frozen=True)
class Member:
    terms: Terms
    token_hash: str
    application: Application
    tunnel_id: int


@dataclass(frozen=True)
class Welcome:
    tunnel_id: int
    files: Mapping[str, bytes] = field(repr=False)


@dataclass(frozen=True)
class Roster:
    """Both are by the node's name. An invitation stays until its node has been Ready."""

    invitations: Mapping[str, Invitation] = field(default_factory=dict)
    members: Mapping[str, Member] = field(default_factory=dict)

    def names(self, now: float) -> list[str]:
        """Those that are taken, or still may be."""
        pending = (name for name, each in self.invitations.items() if now < each.expires)
        return sorted({*self.members, *pending})

    def invited(self, invitation: Invitation) -> "Roster":
        if (node := invitation.terms.node) in self.members:
            raise Conflict(name_in_use(node))
        return replace(self, invitations={**self.invitations, node: invitation})

    def invitation_for(self, token: str, now: float) -> Invitation:
        wanted = digest(token)
        for node, member in self.members.items():
            if member.token_hash == wanted:
                raise Conflict(f"this token has been used: {name_in_use(node)}. {INVITE_AGAIN}")
        found = next((x for x in self.invitations.values() if x.token_hash == wanted), None)
        if found is None:
            raise Unauthorized(
                f"the cluster does not know this token. Check that it is whole. {INVITE_AGAIN}"
            )
        if now >= found.expires:
            when = format_time(datetime.fromtimestamp(found.expires, UTC))
            raise Expired(f"this token expired at {when}. {INVITE_AGAIN}")
        return found

    def admitted(self, member: Member, caller: str) -> "Roster":
        """`caller` is the address that the request came from, as the tunnel's packets will."""
        address, port = endpoint = member.application.endpoint
        if address != caller:
            raise BadRequest(
                f"the cluster sees this machine as {caller}, not as {address}. Give --address the "
                "one that it sees. It must be another machine, with no NAT between the two."
            )
        if not is_port(port) or IPv4Address(address) in node_network(member.terms.network):
            raise BadRequest(f"no tunnel from the cluster's network can lead to {endpoint}")
        for node, other in self.members.items():
            if other.application.endpoint == endpoint:
                raise Conflict(f"the node {node!r} has {endpoint}. Give --address another port.")
        return replace(self, members={**self.members, member.terms.node: member})

    def holder_of(self, secret: str) -> str | None:
        wanted = digest(secret)
        found = (name for name, x in self.members.items() if x.application.secret_hash == wanted)
        return next(found, None)

    def only(self, nodes: Collection[str]) -> "Roster":
        return Roster(
            {name: each for name, each in self.invitations.items() if name in nodes},
            {name: each for name, each in self.members.items() if name in nodes},
        )

    def without_invitation(self, node: str) -> "Roster":
        return replace(self, invitations={n: x for n, x in self.invitations.items() if n != node})

    def without_member(self, node: str) -> "Roster":
        return replace(self, members={n: x for n, x in self.members.items() if n != node})


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def name_in_use(node: str) -> str:
    return f"the cluster already has a node named {node!r}"


def node_network(network: str) -> IPv4Network:
    return IPv4Network(f"{network}.0.0/24")
