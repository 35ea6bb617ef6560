"""The way to the leading controller manager, which serves the metrics APIs and is no pod.

Its Lease names it, and its Endpoints have the address. Whoever is there must show the controller
manager's certificate, so no address that a user writes leads anywhere else.
"""

from typing import NamedTuple

from wherry.api.channels import port_number
from wherry.api.errors import Unavailable
from wherry.api.kinds import ENDPOINTS, LEASES
from wherry.api.metrics import ADDRESS_ANNOTATION, CONTROLLER_MANAGER, CONTROLLERS_HOST_NAME
from wherry.api.objects import Key, annotations_of, dig
from wherry.client.links import Link

from ..call import Server
from ..store.store import Store
from ..webhooks.caller import CallFailed, Route

LEASE = Key(**CONTROLLER_MANAGER)


class Leader(NamedTuple):
    address: str
    since: str


def leader_of(store: Store) -> Leader:
    lease = store.peek(LEASES, LEASE)
    own = store.peek(ENDPOINTS, Key(LEASE.namespace, dig(lease, "spec.holderIdentity", "")))
    address = annotations_of(own or {}).get(ADDRESS_ANNOTATION, "")
    return Leader(address, dig(lease, "spec.acquireTime", ""))


def route_to_leader(server: Server) -> Route:
    leader = leader_of(server.store)
    host, _, port = leader.address.rpartition(":")
    if not (number := port_number(port)):
        raise CallFailed("no controller manager leads, or it has not said where it listens")

    async def connect() -> Link:
        try:
            whom = "the controller manager"
            return await server.kubelets.open(host, number, CONTROLLERS_HOST_NAME, whom)
        except Unavailable as error:
            raise CallFailed(str(error)) from error

    return Route(leader, connect, CONTROLLERS_HOST_NAME)
