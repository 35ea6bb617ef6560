"""Connections that wait for their next request. A new one through a kubelet is two handshakes."""

import asyncio
from collections.abc import Hashable

from wherry.client.links import Link

IDLE_SECONDS = 50
MOST_IDLE_PER_PEER = 16


class Pool:
    def __init__(self) -> None:
        self._idle: dict[Hashable, dict[Link, asyncio.TimerHandle]] = {}

    def take(self, peer: Hashable) -> Link | None:
        """The one that was used last. Its other end may have closed it since."""
        if not (links := self._idle.get(peer)):
            return None
        return self._remove(peer, next(reversed(links)))

    def give_back(self, peer: Hashable, link: Link) -> None:
        links = self._idle.setdefault(peer, {})
        if len(links) >= MOST_IDLE_PER_PEER:
            link.close()
        else:
            loop = asyncio.get_running_loop()
            links[link] = loop.call_later(IDLE_SECONDS, lambda: self._remove(peer, link).close())

    def _remove(self, peer: Hashable, link: Link) -> Link:
        self._idle[peer].pop(link).cancel()
        if not self._idle[peer]:
            del self._idle[peer]
        return link
