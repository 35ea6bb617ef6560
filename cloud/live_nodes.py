"""The nodes that forwarders may use, for all who need to hear when that changes."""

from collections.abc import Callable
from ipaddress import IPv4Interface

from wherry.api.kinds import NODES
from wherry.api.objects import dig
from wherry.api.types import Node
from wherry.client.informer import Informers

from .balancing import Addresses, live_nodes


class LiveNodes:
    def __init__(self, informers: Informers, own: IPv4Interface) -> None:
        self.addresses: Addresses = {}
        self.informer, self._own = informers.of(NODES), own
        self._listeners: list[Callable[[], object]] = []
        self.informer.listen(self._changed)

    def listen(self, listener: Callable[[], object]) -> None:
        self._listeners.append(listener)

    def _changed(self, old: Node | None, new: Node | None) -> None:
        if not dig(new or old, "spec.providerID"):  # There may be thousands of simulated ones.
            return
        addresses = live_nodes(self.informer.all(), self._own.network, self._own.ip)
        if addresses != self.addresses:
            self.addresses = addresses
            for listener in self._listeners:
                listener()
