"""A forwarder's UDP port. Each client gets a socket of its own, by which answers find it again."""

import asyncio
import socket
from collections import OrderedDict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

MOST_FLOWS = 4096  # Beyond that, the client that has been quiet longest loses its socket.
MOST_BYTES = 65535

Address = tuple[str, int]


@dataclass
class _Flow:
    socket: socket.socket
    targets: list[Address]  # The first is in use.
    last_sent: bytes = b""


class DatagramPort:
    def __init__(self, address: Address, targets_for: Callable[[str], list[Address]]) -> None:
        self._loop, self._targets_for = asyncio.get_running_loop(), targets_for
        self._flows: OrderedDict[Address, _Flow] = OrderedDict()
        self._socket = self._open(self._from_client)
        self._socket.bind(address)

    def keep_only(self, nodes: Collection[str], port: int) -> None:
        """Else a client that keeps sending would stay with a dead node for ever."""
        for client, flow in list(self._flows.items()):
            if flow.targets[0][0] not in nodes or flow.targets[0][1] != port:
                self._forget(client)

    def close(self) -> None:
        self.keep_only((), 0)
        self._close(self._socket)

    def _from_client(self) -> None:
        with suppress(OSError):
            datagram, client = self._socket.recvfrom(MOST_BYTES)
            if client not in self._flows:
                if not (targets := self._targets_for(client[0])):
                    return
                if len(self._flows) >= MOST_FLOWS:
                    self._forget(next(iter(self._flows)))
                self._flows[client] = _Flow(self._open(lambda: self._from_node(client)), targets)
            self._flows.move_to_end(client)
            self._send(client, datagram)

    def _send(self, client: Address, datagram: bytes) -> None:
        flow = self._flows[client]
        flow.last_sent = datagram
        try:
            flow.socket.connect(flow.targets[0])  # Only a connected socket hears of a refusal.
            flow.socket.send(datagram)
        except BlockingIOError:
            pass
        except OSError:
            self._move_on(client)

    def _from_node(self, client: Address) -> None:
        try:
            datagram = self._flows[client].socket.recv(MOST_BYTES)
        except BlockingIOError:
            pass
        except OSError:
            self._move_on(client)
        else:
            self._flows.move_to_end(client)
            with suppress(OSError):
                self._socket.sendto(datagram, client)

    def _move_on(self, client: Address) -> None:
        """The node has refused the datagram, as all but one do for a pod's host port."""
        flow = self._flows[client]
        del flow.targets[0]
        if flow.targets:
            self._send(client, flow.last_sent)
        else:
            self._forget(client)

    def _forget(self, client: Address) -> None:
        self._close(self._flows.pop(client).socket)

    def _open(self, on_readable: Callable[[], None]) -> socket.socket:
        opened = socket.socket(type=socket.SOCK_DGRAM)
        opened.setblocking(False)
        self._loop.add_reader(opened, on_readable)
        return opened

    def _close(self, opened: socket.socket) -> None:
        self._loop.remove_reader(opened)
        opened.close()
