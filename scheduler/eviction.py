"""Ends a victim of preemption: it says why, then is deleted with its usual grace period."""

from contextlib import suppress

from wherry.api import times
from wherry.api.errors import Conflict, NotFound
from wherry.api.kinds import PODS
from wherry.api.objects import key_of, uid_of, with_condition
from wherry.api.types import Pod
from wherry.client.asynchronous import Client
from wherry.rules.placement import SCHEDULER_NAME

_TARGET = {
    "type": "DisruptionTarget",
    "status": "True",
    "reason": "PreemptionByScheduler",
    "message": f"{SCHEDULER_NAME}: preempting to accommodate a higher priority pod",
}


async def evict(client: Client, victim: Pod) -> bool:
    """False if it has gone by itself, or another pod has its name by now."""
    key, uid = key_of(victim), uid_of(victim)
    status = {"conditions": with_condition((), _TARGET, times.now())}
    with suppress(NotFound, Conflict):
        mark = {"metadata": {"uid": uid}, "status": status}
        await client.patch(PODS, key, mark, "strategic", subresource="status")
        await client.delete(PODS, key, uid=uid)
        return True
    return False
