"""Keeps each policy's `status.typeChecking` up with its spec.

Kubernetes has a controller for this. Here it is the server's task, as the schemas are at hand.
"""

import asyncio
import logging

from wherry.api.errors import Conflict, NotFound, Timeout, Unavailable
from wherry.api.kinds import VALIDATING_ADMISSION_POLICIES as POLICIES
from wherry.api.objects import Object, clone, dig, name_of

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
                await _check(server, policy)
            except (NotFound, Conflict):
                pass  # It has changed since, which wakes us again.
            except (Unavailable, Timeout) as error:
                log.warning("cannot write the status of policy %s yet: %s", name_of(policy), error)
                await asyncio.sleep(RETRY_SECONDS)
                changed.set()
            except Exception:  # One policy must not end the server.
                log.exception("cannot check the types of policy %s", name_of(policy))
        await changed.wait()


def _is_due(policy: Object) -> bool:
    return bool(dig(policy, "status.observedGeneration") != policy["metadata"]["generation"])


async def _check(server: Server, policy: Object) -> None:
    from .type_checking import expression_warnings

    warnings = await expression_warnings(server.catalog, policy["spec"])
    status = {
        **policy.get("status", {}),
        "observedGeneration": policy["metadata"]["generation"],
        "typeChecking": {"expressionWarnings": warnings} if warnings else {},
    }
    kind, name = POLICIES, name_of(policy)
    target = Target("update", "", kind.group, kind.version, kind.plural, STATUS.name, "", name)
    call = Call(server, target, headers={"user-agent": "wherry-apiserver"})
    await writes.update(call, POLICY, Edit(lambda _: clone({**policy, "status": status})), STATUS)
