"""Validating webhooks: all are asked at once, and any one can refuse."""

import asyncio

from wherry.api.errors import ApiError
from wherry.api.kinds import VALIDATING_WEBHOOK_CONFIGURATIONS
from wherry.api.objects import Json

from ..admission.matching import admission_request, match
from ..admission.step import Change, step
from .caller import CallFailed
from .hooks import Hook, consult, hooks_for, meets_conditions, obey_failure_policy


@step("CREATE", "UPDATE", "DELETE", "CONNECT", subresources=None)
async def ask_validating_webhooks(change: Change) -> None:
    due = []
    for hook in hooks_for(change, VALIDATING_WEBHOOK_CONFIGURATIONS):
        if version := await match(hook.criteria, change):
            request = await admission_request(change, version)
            due += [(hook, request)] if meets_conditions(hook, change, request) else []
    if not due:
        return
    async with asyncio.TaskGroup() as tasks:
        asked = [tasks.create_task(_objection(change, n, *each)) for n, each in enumerate(due)]
    for task in asked:  # In their order, so that the same request always gets the same answer.
        if objection := task.result():
            raise objection


async def _objection(change: Change, index: int, hook: Hook, request: Json) -> ApiError | None:
    try:
        try:
            await consult(hook, change, request, is_mutating=False)
        except CallFailed as failure:
            audit_key = f"validating.webhook.admission.k8s.io/round_0_index_{index}"
            obey_failure_policy(hook, change, failure, audit_key)
    except ApiError as refusal:
        return refusal
    return None
