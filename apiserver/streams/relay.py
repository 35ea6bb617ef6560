"""A reply that comes from elsewhere: the caller's request is passed on, and the answer back.

Bodies stream in both directions at once. The two connections become one only after the backend has
agreed to an upgrade: if it refuses, the caller must not be left holding a connection that was
opened with our rights.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from starlette.types import Receive, Scope, Send

from wherry.api.errors import ApiError, Unavailable
from wherry.client.links import Link, first_of, splice

from .exchange import SWITCHING, Exchange, Head, Headers
from .headers import for_backend, for_caller, has_body

log = logging.getLogger(__name__)


class BadGateway(ApiError):
    code, reason = 502, "BadGateway"


@dataclass(frozen=True)
class Relay:
    connect: Callable[[], Awaitable[Link]]
    target: str  # The path and query to ask for.
    trouble: str  # How an error begins.
    more_headers: Headers = ()
    relocate: Callable[[str], str] = str  # Rewrites a `Location`.
    may_redirect: bool = True
    patience_seconds: float | None = None  # For the head of the reply.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ours = dict(self.more_headers)
        headers = [pair for pair in for_backend(scope["headers"]) if pair[0] not in ours]
        with await self.connect() as link:
            exchange = Exchange(link)
            try:
                await exchange.send_head(
                    scope["method"], self.target, [*headers, *self.more_headers]
                )
                switched = await first_of(
                    self._pass_back(exchange, scope, send), _pass_on(exchange, scope, receive)
                )
            except OSError as error:
                raise Unavailable(f"{self.trouble}: {error}") from error
            if switched:
                with suppress(OSError):
                    async with scope["connection"].upgraded(send, for_caller(switched)) as caller:
                        await splice(caller, link)

    async def _pass_back(self, exchange: Exchange, scope: Scope, send: Send) -> Head | None:
        """Returns the head of an upgrade, which is not sent yet."""
        try:
            async with asyncio.timeout(self.patience_seconds):
                head = await exchange.head()
        except TimeoutError:
            raise TimeoutError("no answer in time") from None
        if head.code == SWITCHING:
            return head
        if not self.may_redirect and head.code // 100 == 3 and b"location" in dict(head.headers):
            raise BadGateway(
                "the backend attempted to redirect this request, which is not permitted"
            )
        headers = [
            (name, self.relocate(value.decode("latin-1")).encode("latin-1"))
            if name == b"location"
            else (name, value)
            for name, value in for_caller(head)
        ]
        await send({"type": "http.response.start", "status": head.code, "headers": headers})
        try:
            async for piece in exchange.body():
                await send({"type": "http.response.body", "body": piece, "more_body": True})
        except OSError as error:
            log.info("cut off %s: %s", scope["path"], error)
            scope["connection"].cut_off()  # A proper end would pass the part off as the whole.
        await send({"type": "http.response.body"})
        return None


async def _pass_on(exchange: Exchange, scope: Scope, receive: Receive) -> None:
    """Returns when the caller has left."""
    with suppress(OSError):  # A backend may answer, and hang up, before it has read everything.
        if not (more := has_body(scope["headers"])):
            await exchange.send_body(b"")
        while more:
            if (message := await receive())["type"] == "http.disconnect":
                return
            await exchange.send_body(message["body"], more := message["more_body"])
    while (await receive())["type"] != "http.disconnect":
        pass
