"""Mutating webhooks: asked one after another, each about the object as the last one left it.

If any changed it, there is a second round and never a third. The built-in steps run again, so that
a container that was added gets its token and limits too. So do the webhooks that ask for that with
`IfNeeded`, if the object has changed since they saw it.
"""

from collections.abc import Awaitable, Callable

from wherry.api.kinds import MUTATING_WEBHOOK_CONFIGURATIONS
from wherry.api.objects import Json, clone, encode, identical

from ..admission.matching import admission_request, match
from ..admission.step import Change
from .caller import CallFailed
from .hooks import Hook, consult, hooks_for, meets_conditions, obey_failure_policy
from .patching import take_patch


async def ask_mutating_webhooks(
    change: Change, built_in_steps: Callable[[], Awaitable[None]]
) -> bool:
    """Whether any of them changed the object."""
    hooks, changes = hooks_for(change, MUTATING_WEBHOOK_CONFIGURATIONS), 0
    saw: dict[Hook, int] = {}  # How many changes there had been when each last had its turn.

    async def take_turn(hook: Hook, place: str) -> None:
        nonlocal changes
        if (changed := await _ask(hook, change, place)) is not None:
            saw[hook] = changes = changes + changed

    for index, hook in enumerate(hooks):
        await take_turn(hook, f"round_0_index_{index}")
    if not changes:
        return False
    before = clone(change.new)
    await built_in_steps()
    changes += before != change.new
    for index, hook in enumerate(hooks):
        if hook.spec["reinvocationPolicy"] == "IfNeeded" and saw.get(hook, changes) < changes:
            await take_turn(hook, f"round_1_index_{index}")
    return True


async def _ask(hook: Hook, change: Change, place: str) -> bool | None:
    """Whether it changed the object. None if the change is not one that it wants to see."""
    if not (version := await match(hook.criteria, change)):
        return None
    request = await admission_request(change, version)
    if change.operation == "CREATE":
        _hide_what_comes_later(request, change)
    if not meets_conditions(hook, change, request):
        return None
    audit_key, before = f"mutation.webhook.admission.k8s.io/{place}", dict(change.new)
    try:
        if patch := (await consult(hook, change, request, is_mutating=True)).patch:
            await take_patch(change, version, request["object"], patch)
    except CallFailed as failure:
        obey_failure_policy(hook, change, failure, audit_key)
    changed = not identical(before, change.new)
    note = {"configuration": hook.configuration, "webhook": hook.name, "mutated": changed}
    change.call.audit_notes[audit_key] = encode(note).decode()
    return changed


def _hide_what_comes_later(request: Json, change: Change) -> None:
    """In Kubernetes a new object gets these only after mutation, and webhooks count on that."""
    if change.subresource:
        return
    metadata = dict(request["object"]["metadata"])
    for key in "uid", "creationTimestamp":
        metadata.pop(key, None)
    if change.is_name_generated:
        request.pop("name", None)
        if metadata.get("name") == change.key.name:
            del metadata["name"]
    request["object"] = {**request["object"], "metadata": metadata}
