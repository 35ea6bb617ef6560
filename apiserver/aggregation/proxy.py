"""Passing a request on to an extension's server, in the name of its caller.

The caller's credentials stay here. Headers say who it is, and the front-proxy certificate says
that those headers are ours.
"""

import asyncio
from functools import partial

from starlette.types import Receive, Scope, Send

from wherry.api.errors import Unavailable
from wherry.client.links import Link

from ..auth.front_proxy import headers_for
from ..call import Call, User
from ..streams.exchange import Headers
from ..streams.pods import wants_upgrade
from ..streams.relay import Relay
from ..webhooks.caller import CallFailed
from .extensions import Extension
from .reaching import route_of

DISCOVERY_SECONDS, ANSWER_SECONDS = 3, 60
_LONG_RUNNING = ("attach", "exec", "log", "portforward", "proxy")
_PASSED_ON = "x-wherry-passed-on"  # An ExternalName can lead back to us, round and round.


async def pass_on(extension: Extension, scope: Scope, receive: Receive, send: Send) -> None:
    call: Call = scope["call"]
    trouble = f"the APIService {extension.name} is unavailable"
    if _PASSED_ON in call.headers:
        raise Unavailable(f"{trouble}: it leads back to the API server")
    if extension.trouble and not extension.said_available:
        raise Unavailable(f"{trouble}: {extension.trouble}")
    target = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
    source = [call.headers.get("x-forwarded-for"), (scope["client"] or [""])[0]]
    forwarded = b"x-forwarded-for", ", ".join(filter(None, source)).encode("latin-1")
    patience = _patience_seconds(call)
    relay = Relay(
        partial(_connect, call, extension, trouble, patience),
        target.decode("latin-1"),
        trouble,
        [*on_behalf_of(call.user), forwarded],
        may_redirect=False,
        patience_seconds=patience,
    )
    try:
        await relay(scope, receive, send)
    except Unavailable:
        extension.doubted.set()
        raise


def on_behalf_of(user: User) -> Headers:
    return [*headers_for(user), (_PASSED_ON.encode(), b"true")]


def _patience_seconds(call: Call) -> int | None:
    """Clients wait for the discovery of every version before they do anything."""
    if not call.target.plural:
        return DISCOVERY_SECONDS if call.target.path.startswith("/apis") else ANSWER_SECONDS
    stays_open = call.target.verb == "watch" or call.target.subresource in _LONG_RUNNING
    return None if stays_open or wants_upgrade(call) else ANSWER_SECONDS


async def _connect(call: Call, extension: Extension, trouble: str, seconds: int | None) -> Link:
    try:
        async with asyncio.timeout(seconds or ANSWER_SECONDS):
            return await (await route_of(call.server, extension)).connect()
    except (CallFailed, TimeoutError) as error:
        raise Unavailable(f"{trouble}: {str(error) or 'no answer in time'}") from error
