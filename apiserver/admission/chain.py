"""The steps that every write passes, in order. To add a rule, add its step to one of the lists.

Webhooks come after the built-in steps of their phase, except that quotas are charged last of all.
"""

from collections.abc import Sequence
from functools import cache, partial

from wherry.api.kinds import MUTATING_WEBHOOK_CONFIGURATIONS, Kind
from wherry.api.objects import Object

from .step import Change, Operation, Step


async def mutate(change: Change) -> bool:
    """Whether a webhook changed the object. Unlike our own steps, it may have changed anything."""
    await _run_built_in_mutations(change)
    if not change.call.server.store.shelf(MUTATING_WEBHOOK_CONFIGURATIONS).entries:
        return False
    from ..webhooks.mutating import ask_mutating_webhooks

    return await ask_mutating_webhooks(change, partial(_run_built_in_mutations, change))


async def validate(change: Change) -> None:
    for each in _steps(change.operation, change.kind, change.subresource)[1]:
        await each.rule(change)


async def _run_built_in_mutations(change: Change) -> None:
    for each in _steps(change.operation, change.kind, change.subresource)[0]:
        await each.rule(change)


@cache
def _steps(operation: Operation, kind: Kind[Object], subresource: str) -> Sequence[Sequence[Step]]:
    # Imported late: steps use the kinds' defaults, and kinds with subresources use the write path.
    from ..auth import admission as access
    from ..cel import policies
    from ..kinds import autoscaling, infrastructure, network, storage, teams
    from ..kinds.teams.quota_admission import charge_quotas
    from ..webhooks.validating import ask_validating_webhooks
    from . import built_in

    # Quotas must validate last, and a pod is sized once it has the defaults of its LimitRanges.
    subjects = built_in, access, storage, network, infrastructure, policies, teams, autoscaling
    mutating = [each for subject in subjects for each in subject.MUTATING]
    validating = [each for subject in subjects for each in subject.VALIDATING]
    validating.insert(validating.index(charge_quotas), ask_validating_webhooks)
    return [
        [each for each in steps if each.wants(operation, kind, subresource)]
        for steps in (mutating, validating)
    ]
