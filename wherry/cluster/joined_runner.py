"""A joined node's container, on the machine that has joined.

It is a node like the cluster's own, on a Docker network where it is alone. It is kept as a cluster
of one node, named CLUSTER-joined, which no command for clusters lists.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec
from docker import DockerClient
from docker.errors import APIError, NotFound
from docker.types import IPAMConfig, IPAMPool

from wherry.failure import Failure

from . import layout
from .containers import DockerRunner
from .definition import LENDER_NAME, UPLINK_PORT, container_name
from .endpoints import Endpoint
from .engine import engine_errors
from .home import Home, state_folder, write_private
from .host import free_network
from .roster import Terms
from .settings import Settings, check_name

JOINED_FOLDER, RECORD = ".joined", "membership.json"
# These are of the cluster's machine: only its own nodes are fenced, and borrow its images.
NOT_FOR_JOINED = ("--provider-id=", "--lender=")


@dataclass(frozen=True)
class Membership:
    terms: Terms
    hub: Endpoint
    own: Endpoint
    authority: bytes
    secret: str

    def save(self) -> None:
        write_private(joined_home(self.terms.node).path / RECORD, msgspec.json.encode(self))

    @staticmethod
    def of(node: str) -> "Membership":
        path = joined_home(node).path / RECORD
        try:
            return msgspec.json.decode(path.read_bytes(), type=Membership)
        except (OSError, msgspec.MsgspecError) as error:
            raise Failure(f"cannot read {path}: {error}") from error


@dataclass(frozen=True)
class JoinedRunner(DockerRunner):
    membership: Membership

    @property
    def node(self) -> str:
        return self.membership.terms.node

    @property
    def name(self) -> str:
        return container_name(self.settings, self.node)

    def make_networks(self) -> None:
        name = layout.full_name(self.settings, self.node)
        avoided = [self.settings.network]
        while name not in {each["Name"] for each in self.client.api.networks(filters=self._ours())}:
            avoided.append(free_network(self.client, avoided))
            ipam = IPAMConfig(pool_configs=[IPAMPool(f"{avoided[-1]}.0.0/24")])
            try:
                self.client.api.create_network(name, ipam=ipam, labels=self._labels())
            except APIError as error:  # A node that joins at the same moment may have taken it.
                if "overlap" not in str(error):
                    raise

    def destroy(self) -> None:
        """Other nodes of that cluster may be here too, and have the same label."""
        self.remove([self.node])
        self.remove_data(self.node)
        with engine_errors("remove the node's network"), suppress(NotFound):
            self.client.api.remove_network(layout.full_name(self.settings, self.node))

    def _container(self, component: str) -> layout.Container:
        plain = layout.container(self.settings, component)
        return replace(
            plain,
            command=_command(plain.command, self.membership.terms),
            networks={self.node: None},
            hosts={name: at for name, at in plain.hosts.items() if name != LENDER_NAME},
            ports={f"{UPLINK_PORT}/udp": self.membership.own.port},
            published_on=self.membership.own.address,
        )


def joined_runner(membership: Membership, client: DockerClient) -> JoinedRunner:
    terms = membership.terms
    settings = Settings(
        f"{terms.cluster}-joined",
        {terms.node: terms.host},
        network=terms.network,
        ingress=terms.ingress,
        node_timeout_seconds=terms.node_timeout_seconds,
        traits={terms.node: terms.traits},
    )
    return JoinedRunner(joined_home(terms.node), settings, client, membership)


def joined_home(node: str) -> Home:
    check_name("node", node)
    return Home(state_folder() / JOINED_FOLDER / node)


def joined_nodes() -> list[str]:
    return sorted(x.parent.name for x in (state_folder() / JOINED_FOLDER).glob(f"*/{RECORD}"))


def _command(plain: Sequence[str], terms: Terms) -> list[str]:
    words = [each for each in plain if not each.startswith(NOT_FOR_JOINED)]
    words.insert(words.index("--"), f"--provider-id=wherry-joined://{terms.cluster}/{terms.node}")
    return words
