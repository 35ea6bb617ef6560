"""Reaching the controller manager that leads, which serves the metrics APIs and is no pod.

Its Lease names it, and its Endpoints have the address. Whoever is there must show the controller
manager's certificate, so no address that a user writes leads anywhere else.
"""

from wherry.api.channels import port_number
from wherry.api.errors import Unavailable
from wherry.api.kinds import ENDPOINTS, LEASES
from wherry.api.metrics import ADDRESS_ANNOTATION, CONTROLLER_MANAGER, CONTROLLERS_HOST_NAME
from wherry.api.objects import Key, annotations_of, dig
from wherry.client.links import Link

from .call import Server
from .store.store import Store

LEASE = Key(**CONTROLLER_MANAGER)


async def connect_to_leader(server: Server) -> Link:
    host, _, port = leader_address(server.store).rpartition(":")
    if not (number := port_number(port)):
        raise Unavailable("no controller manager leads, or it has not said where it listens")
    return await server.kubelets.open(host, number, CONTROLLERS_HOST_NAME, "the controller manager")


def leader_address(store: Store) -> str:
    holder = dig(store.peek(LEASES, LEASE), "spec.holderIdentity", "")
    announced = store.peek(ENDPOINTS, Key(LEASE.namespace, holder))
    return annotations_of(announced or {}).get(ADDRESS_ANNOTATION, "")
