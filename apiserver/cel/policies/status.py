"""Keeps each policy's `status.typeChecking` up with its spec.

Kubernetes has a controller for this. Here it is the server's task, as the schemas are at hand.
"""

import asyncio
import logging

from wherry.api.errors import ApiError, NotFound
from wherry.api.kinds import VALIDATING_ADMISSION_POLICIES as POLICIES
from wherry.api.objects import Json, Object, clone, dig, name_of

from ... import writes
from ...call import Call, Server
from ...edits import Edit
from ...target import Target
from .policy_kind import POLICY, STATUS

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0


async def keep_policies_checked(server: Server) -> None:
    changed = asyncio.Event()
    server.store.cache.on_change[POLICIES.resource] = changed.set
    await server.ready.wait()
    while True:
        changed.clear()
        for policy in filter(_is_due, server.store.peek_all(POLICIES)):
            try:
                await _check(server, name_of(policy))
            except NotFound:
                pass
            except ApiError as error:
                log.warning("cannot write the status of policy %s yet: %s", name_of(policy), error)
                await asyncio.sleep(RETRY_SECONDS)
                changed.set()
        await changed.wait()


def _is_due(policy: Object) -> bool:
    return bool(dig(policy, "status", "observedGeneration") != policy["metadata"]["generation"])


async def _check(server: Server, name: str) -> None:
    from .type_checking import expression_warnings

    def checked(old: Json | None) -> Json:
        assert old is not None
        policy = clone(old)
        warnings = expression_warnings(server.catalog, policy["spec"])
        policy["status"] |= {
            "observedGeneration": policy["metadata"]["generation"],
            "typeChecking": {"expressionWarnings": warnings} if warnings else {},
        }
        return policy

    kind = POLICIES
    target = Target("update", "", kind.group, kind.version, kind.plural, STATUS.name, "", name)
    call = Call(server, target, headers={"user-agent": "wherry-apiserver"})
    await writes.update(call, POLICY, Edit(checked), STATUS)
