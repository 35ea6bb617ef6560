"""One HTTP/1.1 request and its reply, over a link that is already open.

An HTTP client library would open its own connections, and keep them after an upgrade. Here h11 does
the parsing and the link stays ours. A peer that is lost or talks nonsense raises `OSError`.
"""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

import h11

from wherry.api.errors import BadRequest
from wherry.client.links import Link
from wherry.client.protocol import error_from

Headers = Sequence[tuple[bytes, bytes]]
SWITCHING = 101
MOST_HEAD_BYTES = MOST_REFUSAL_BYTES = 64 << 10


class Head(NamedTuple):
    code: int
    headers: Headers  # Names in lower case.


class Exchange:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._http = h11.Connection(h11.CLIENT, max_incomplete_event_size=MOST_HEAD_BYTES)

    async def send_head(self, method: str, target: str, headers: Headers) -> None:
        try:
            request = h11.Request(method=method, target=target, headers=list(headers))
        except (h11.LocalProtocolError, UnicodeError) as error:
            raise BadRequest(f"the request cannot be passed on: {error!s:.200}") from error
        await self._send(request)

    async def send_body(self, piece: bytes, more: bool = False) -> None:
        if piece:
            await self._send(h11.Data(data=piece))
        if not more:
            await self._send(h11.EndOfMessage())

    async def head(self) -> Head:
        """After a 101, which comes only if we asked for it, the link speaks the new protocol."""
        while True:
            match await self._next():
                case h11.Response() as reply if reply.status_code < 600:
                    return Head(reply.status_code, list(reply.headers))
                case h11.InformationalResponse() as reply:
                    if reply.status_code == SWITCHING:
                        self._link.unread(self._http.trailing_data[0])
                        return Head(SWITCHING, list(reply.headers))
                case _:
                    raise ConnectionError("its reply is not HTTP")

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next(), h11.Data):
            yield bytes(event.data)

    @property
    def leaves_link_usable(self) -> bool:
        """Both sides have said all, and neither has asked to close."""
        states = self._http.our_state, self._http.their_state
        return states == (h11.DONE, h11.DONE) and self._http.trailing_data == (b"", False)

    async def upgrade(self, target: str, protocol: str) -> None:
        """Raises the Status with which a kubelet refuses."""
        wish = [(b"connection", b"Upgrade"), (b"upgrade", protocol.encode())]
        await self.send_head("POST", target, [(b"host", b"kubelet"), *wish])
        await self.send_body(b"")
        if (code := (await self.head()).code) != SWITCHING:
            refusal = b""
            async for piece in self.body():
                if len(refusal := refusal + piece) > MOST_REFUSAL_BYTES:
                    break
            raise error_from(code if code >= 400 else 500, refusal)

    async def _send(self, event: h11.Event) -> None:
        try:
            data = self._http.send(event)
        except h11.LocalProtocolError as error:
            raise BadRequest(f"the request cannot be passed on: {error}") from error
        if data:
            await self._link.write(data)

    async def _next(self) -> object:
        ended = False
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(piece := await self._link.read())
                ended = not piece
        except h11.RemoteProtocolError as error:
            why = "it hung up" if ended else f"its reply is not HTTP: {error!s:.200}"
            raise ConnectionError(why) from error
        return event
