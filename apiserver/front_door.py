"""What every request passes first: who is calling, may they, and is there room for it now.

All of that comes before the body is read and before the resource is looked up. Whatever goes
wrong, here or later, leaves as a Status.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable
from contextlib import nullcontext
from datetime import datetime
from typing import TypeVar
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wherry.api import times
from wherry.api.errors import (
    ApiError,
    BadRequest,
    MethodNotAllowed,
    NotFound,
    TooLarge,
    Unavailable,
)

from . import metrics
from .aggregation.proxy import pass_on
from .audit import AuditLog
from .auth.gate import ImpersonationRefused
from .call import Call, Server, User
from .lanes import SEATS, Lane, is_vital, lane_for, too_busy
from .replies import error_reply
from .resource import Stream
from .routes import HEALTH_PATHS
from .target import Target, parse_target
from .verbs import NO_SUCH_METHOD, NO_SUCH_RESOURCE

log = logging.getLogger(__name__)

T = TypeVar("T")

MOST_BODY_BYTES = 3 << 20
BODY_SECONDS, BODY_PAUSE_SECONDS = 60, 10
STARTING_PATIENCE_SECONDS = 1
UNKNOWN_CALLER = User("")


class FrontDoor:
    def __init__(self, app: ASGIApp, server: Server, audit: AuditLog | None) -> None:
        self._app, self._server, self._audit = app, server, audit
        self._in_flight = 0
        self._lanes = {name: Lane(seats) for name, seats in SEATS.items()}
        metrics.QUEUED.read = lambda: (((name,), x.waiting) for name, x in self._lanes.items())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = scope["path"].rstrip("/") or "/"  # Python clients ask for `/version/`.
        call = scope["call"] = self._call_for(scope)
        began, labels, code = time.perf_counter(), metrics.began(call, scope["method"]), 0

        def note_and_send(message: Message) -> Awaitable[None]:
            nonlocal code
            code = message.get("status", code)
            return send(message)

        try:
            await self._serve(call, scope, receive, note_and_send)
        finally:
            metrics.ended(labels, code, time.perf_counter() - began)

    async def _serve(self, call: Call, scope: Scope, receive: Receive, send: Send) -> None:
        if self._audit:
            send = self._audited(self._audit, scope, send, times.now())
        try:
            if not self._server.ready.is_set():
                await self._wait_until_ready(call.target)
            identity = await self._server.gate.identify(
                scope["headers"], scope["connection"].certificate
            )
            scope["caller"], call.user = identity.caller, identity.user
            await self._server.gate.authorize(call.user, call.target)
            await self._let_in(call, scope, receive, send)
        except ApiError as error:
            if isinstance(error, ImpersonationRefused):
                scope["caller"] = error.caller
            await error_reply(error)(scope, receive, send)
        except HTTPException as error:
            await error_reply(_no_route(error))(scope, receive, send)
        except Exception as error:
            log.exception("%s %s failed", scope["method"], scope["path"])
            failure = ApiError(f"Internal error occurred: {type(error).__name__}; see the log")
            await error_reply(failure)(scope, receive, send)

    def _call_for(self, scope: Scope) -> Call:
        text = scope["query_string"].decode(errors="replace")
        pairs = parse_qsl(text, keep_blank_values=True) if text else []
        query = dict(reversed(pairs))
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        target = parse_target(scope["method"], scope["path"], query)
        return Call(self._server, target, UNKNOWN_CALLER, query, pairs, headers)

    async def _wait_until_ready(self, target: Target) -> None:
        """Until the default roles exist, we would refuse callers who have every right."""
        if not target.path.startswith(HEALTH_PATHS):
            try:
                await asyncio.wait_for(self._server.ready.wait(), STARTING_PATIENCE_SECONDS)
            except TimeoutError:
                why = f"the API server is starting: {self._server.store.follower.trouble}"
                raise Unavailable(why, retryAfterSeconds=1) from None

    async def _let_in(self, call: Call, scope: Scope, receive: Receive, send: Send) -> None:
        if extension := self._server.extensions.serving(self._server, call.target):
            return await pass_on(extension, scope, receive, send)  # It has limits of its own.
        if self._stays_open(call.target):
            return await self._app(scope, receive, send)
        if is_vital(call.target):
            call.body = await _read_body(call, receive)
            return await self._app(scope, receive, send)
        if self._in_flight >= self._server.settings.most_in_flight:
            raise too_busy()
        call.body = await self._counted(_read_body(call, receive))
        lane = lane_for(call.user, call.target, len(call.body))
        async with self._lanes[lane].seat() if lane else nullcontext():
            return await self._counted(self._app(scope, receive, send))

    async def _counted(self, work: Awaitable[T]) -> T:
        """As in flight. A wait in a lane is not: a backlog of Events would shut everyone out."""
        self._in_flight += 1
        try:
            return await work
        finally:
            self._in_flight -= 1

    def _stays_open(self, target: Target) -> bool:
        if not target.subresource:
            return target.verb == "watch"
        resource = self._server.catalog.served(target.group, target.version, target.plural)
        return bool(resource and isinstance(resource.subresource.get(target.subresource), Stream))

    def _audited(self, audit: AuditLog, scope: Scope, send: Send, received: datetime) -> Send:
        async def note_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                caller, source = scope.get("caller", UNKNOWN_CALLER), (scope["client"] or [""])[0]
                audit.record(scope["call"], caller, message["status"], source, received)
            await send(message)

        return note_and_send


def _no_route(error: HTTPException) -> ApiError:
    if error.status_code == MethodNotAllowed.code:
        return MethodNotAllowed(NO_SUCH_METHOD)
    return NotFound(NO_SUCH_RESOURCE)


async def _read_body(call: Call, receive: Receive) -> bytes:
    declared = int(call.headers.get("content-length", 0))  # The HTTP parser has checked it.
    if not declared and "transfer-encoding" not in call.headers:
        return b""
    loop = asyncio.get_running_loop()
    ends_at, pieces, size, more = loop.time() + BODY_SECONDS, [], 0, True
    while more and max(size, declared) <= MOST_BODY_BYTES:
        try:
            async with asyncio.timeout_at(min(ends_at, loop.time() + BODY_PAUSE_SECONDS)):
                message = await receive()
        except TimeoutError:
            message = {"type": "http.disconnect"}
        if message["type"] == "http.disconnect":
            raise BadRequest(f"the request's body stopped after {size} bytes")
        pieces.append(message["body"])
        size, more = size + len(message["body"]), message["more_body"]
    if max(size, declared) > MOST_BODY_BYTES:
        raise TooLarge(f"Request entity too large: limit is {MOST_BODY_BYTES}")
    return b"".join(pieces)
