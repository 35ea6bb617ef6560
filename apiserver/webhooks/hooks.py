"""The admission webhooks that are installed, and what asking one takes, mutating or validating."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from wherry.api.errors import ApiError, forbidden
from wherry.api.kinds import Kind
from wherry.api.names import qualified_name
from wherry.api.objects import Json, Object

from ..admission.matching import Criteria, is_exempt
from ..admission.step import Change
from ..cel.conditions import ConditionError, conditions_hold
from ..store.entries import Query
from ..store.shelf import Shelf
from .caller import CallFailed, post_review
from .reviews import Response, denial, response_in, review_of

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Hook:
    configuration: str
    name: str
    spec: Object
    criteria: Criteria


def hooks_for(change: Change, kind: Kind[Object]) -> Sequence[Hook]:
    """By their configurations' names, then in the order in which each lists them."""
    shelf = change.call.server.store.shelf(kind)
    return _read(shelf, shelf.changed_at) if shelf.entries and not is_exempt(change) else ()


def meets_conditions(hook: Hook, change: Change, request: Json) -> bool:
    conditions = hook.spec.get("matchConditions", ())
    try:
        return conditions_hold(
            conditions, change.call, request, request["object"], request["oldObject"]
        )
    except ConditionError as error:
        if hook.spec["failurePolicy"] == "Ignore":
            return False
        why = f'{error} (in the matchConditions of the webhook "{hook.name}")'
        raise forbidden(change.kind, change.key.name, why) from error


async def consult(hook: Hook, change: Change, request: Json, is_mutating: bool) -> Response:
    """Raises the webhook's denial, or `CallFailed`."""
    call, spec = change.call, hook.spec
    review = review_of(request, spec["admissionReviewVersions"])
    try:
        answer = await post_review(
            call.server, spec["clientConfig"], review, spec["timeoutSeconds"]
        )
    except CallFailed as error:
        raise CallFailed(f"failed to call webhook: {error}") from error
    response = response_in(answer, review, is_mutating)
    call.warnings += filter(None, response.warnings or ())
    for key, value in (response.audit_annotations or {}).items():
        if not qualified_name(name := f"{hook.name}/{key}"):
            call.audit_notes.setdefault(name, value)
    if not response.allowed:
        raise denial(hook.name, response)
    return response


def obey_failure_policy(hook: Hook, change: Change, failure: CallFailed, audit_key: str) -> None:
    message = f'failed calling webhook "{hook.name}": {failure}'
    if hook.spec["failurePolicy"] != "Ignore":
        raise ApiError(f"Internal error occurred: {message}", causes=[{"message": message}])
    log.warning("%s; its failure policy lets the request pass", message)
    change.call.audit_notes[f"failed-open.{audit_key}"] = hook.name


@lru_cache(4)
def _read(shelf: Shelf, changed_at: int) -> Sequence[Hook]:
    return [
        Hook(entry.key.name, spec["name"], spec, Criteria.of(spec, spec.get("rules", ())))
        for entry in shelf.select(Query())
        for spec in entry.decoded().get("webhooks", ())
    ]
