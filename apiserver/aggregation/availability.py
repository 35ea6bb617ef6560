"""Checks on each extension's server: does it answer, and what does it serve?

A check runs when the APIService, its Service or the endpoints change, when a request to it has
failed, and on a timer, since such a server can hang or gain a kind with no event to tell us.
"""

import asyncio
import logging
from contextlib import suppress

from wherry.api import times
from wherry.api.errors import ApiError, conflict
from wherry.api.kinds import API_SERVICES, SERVICES
from wherry.api.objects import Json, Key, condition, conditions_of, editable, with_condition

from .. import writes
from ..auth.users import MASTERS
from ..built_in import own_call
from ..call import Server, User
from ..edits import Edit
from ..streams.dial import slices_of
from ..webhooks.caller import CallFailed, Route, ask
from .api_service import API_SERVICE, AVAILABLE, STATUS, available
from .documents import read_openapi_query, read_resources
from .extensions import Extension
from .leader import leader_of
from .proxy import on_behalf_of
from .reaching import NoBackend, route_of

log = logging.getLogger(__name__)

CHECK_SECONDS = 5
RECHECK_SECONDS = 30
LEAST_PAUSE_SECONDS, MOST_RETRY_SECONDS = 0.2, 5
_HEADERS = [
    *on_behalf_of(User("system:kube-aggregator", (MASTERS,))),
    (b"accept", b"application/json"),
]


async def watch_over_extensions(server: Server, changed: asyncio.Event) -> None:
    checkers: dict[Extension, asyncio.Task[None]] = {}
    seen: dict[Extension, object] = {}
    async with asyncio.TaskGroup() as tasks:
        while True:
            changed.clear()
            in_force = server.extensions.in_force(server).values()
            before, seen = seen, {each: _revisions(server, each) for each in in_force}
            for gone in before.keys() - seen.keys():
                checkers.pop(gone).cancel()
            for each in in_force:
                if each not in before:
                    checkers[each] = tasks.create_task(_keep_checking(server, each), name=each.name)
                elif before[each] != seen[each]:
                    each.doubted.set()
            await changed.wait()


def _revisions(server: Server, extension: Extension) -> object:
    """Of what a check depends on. Not of the status: two API servers may disagree on that."""
    if extension.is_built_in:
        return leader_of(server.store)
    store, named = server.store, extension.spec["service"]
    key = Key(named["namespace"], named["name"])
    entries = [store.entry(SERVICES, key), *slices_of(store, key)]
    return [entry.revision for entry in entries if entry]


async def _keep_checking(server: Server, extension: Extension) -> None:
    retry_seconds = LEAST_PAUSE_SECONDS
    while True:
        extension.doubted.clear()
        verdict = await _check(server, extension)
        extension.trouble = "" if verdict["status"] == "True" else verdict["message"]
        try:
            await _report(server, extension, verdict)
            settled = not extension.trouble
        except ApiError as error:
            log.info("cannot write the status of the APIService %s: %s", extension.name, error)
            settled = False
        retry_seconds = (
            LEAST_PAUSE_SECONDS if settled else min(retry_seconds * 2, MOST_RETRY_SECONDS)
        )
        await asyncio.sleep(LEAST_PAUSE_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(RECHECK_SECONDS if settled else retry_seconds):
                await extension.doubted.wait()
                retry_seconds = LEAST_PAUSE_SECONDS


async def _check(server: Server, extension: Extension) -> Json:
    """Returns the Available condition, and notes on `extension` what was learnt."""
    url, spec = extension.root, extension.spec
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            route = await route_of(server, extension)
            url = f"https://{route.authority}{extension.root}"
            head, body = await ask(server, route, extension.root, _HEADERS)
        if not 200 <= head.code < 300:
            raise CallFailed(f"bad status from {url}: {head.code}")
    except (CallFailed, TimeoutError) as error:
        # Our own lists stay true, and a stale one would make every kubectl complain.
        extension.is_fresh &= extension.is_built_in
        if isinstance(error, NoBackend):
            return available(False, error.reason, str(error))
        why = f"failing or missing response from {url}: {str(error) or 'context deadline exceeded'}"
        return available(False, "FailedDiscoveryCheck", why)
    if (resources := read_resources(body, spec["group"], spec["version"])) is not None:
        extension.resources = resources
    extension.is_fresh = resources is not None
    await _look_for_openapi(server, extension, route)
    return available(True, "Passed", "all checks passed")


async def _look_for_openapi(server: Server, extension: Extension, route: Route) -> None:
    with suppress(CallFailed, TimeoutError):
        async with asyncio.timeout(CHECK_SECONDS):
            _, body = await ask(server, route, "/openapi/v3", _HEADERS)
        extension.openapi_query = read_openapi_query(body, extension.root)


async def _report(server: Server, extension: Extension, verdict: Json) -> None:
    key = Key("", extension.name)
    stored = server.store.peek(API_SERVICES, key)
    if not stored or verdict.items() <= condition(stored, AVAILABLE).items():
        return

    def propose(old: Json | None) -> Json:
        if not old or old["spec"] != extension.spec:
            raise conflict(API_SERVICES, key.name, "it has changed since it was checked")
        conditions = with_condition(conditions_of(old), verdict, times.now())
        return {**editable(old), "status": {"conditions": conditions}}

    call = own_call(server, API_SERVICES, key, subresource="status")
    await writes.update(call, API_SERVICE, Edit(propose), STATUS)
