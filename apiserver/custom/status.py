"""What a definition's status should say: which names it gets, and whether it is served.

A name stays with the definition that had it first. Once established, a definition stays so.
"""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from wherry.api.objects import Json, conditions_of, holds, with_condition

from .definition_checks import APPROVAL, is_protected, is_url
from .outline import Outline

CLEANUP = "customresourcecleanup.apiextensions.k8s.io"

Name = tuple[str, str]  # A pool, and a name in it.

_POOLS = {
    **dict.fromkeys(("plural", "singular", "shortNames"), "resources"),
    **dict.fromkeys(("kind", "listKind"), "kinds"),
}


def plan(outline: Outline, taken: Collection[Name], now: datetime) -> Json:
    """`taken` has the names that are accepted in the group, this definition's own among them."""
    wanted, accepted = outline.spec.names, dict(outline.status["acceptedNames"])
    naming = _condition("NamesAccepted", True, "NoConflicts", "no conflicts found")
    own = set(names_in(accepted))
    for key in (*_POOLS, "categories"):
        asked = names_in({key: wanted.get(key)})
        if lost := [f'"{n[1]}" is already in use' for n in asked if n in taken and n not in own]:
            why = lost[0] if len(lost) == 1 else f"[{', '.join(lost)}]"
            naming = _condition("NamesAccepted", False, f"{key[0].upper()}{key[1:]}Conflict", why)
        elif key in wanted:
            accepted[key] = wanted[key]
        else:
            accepted.pop(key, None)

    changes = [*_approval(outline), naming]
    if not is_established(outline):
        if naming["status"] == "True":
            why = "the initial names have been accepted"
            changes.append(_condition("Established", True, "InitialNamesAccepted", why))
        else:
            why = "not all names are accepted"
            changes.append(_condition("Established", False, "NotAccepted", why))
    return with_conditions(outline.status, changes, now) | {"acceptedNames": accepted}


def is_established(outline: Outline) -> bool:
    return holds({"status": outline.status}, "Established")


def names_in(names: Json) -> Iterator[Name]:
    for key, pool in _POOLS.items():
        given = names.get(key) or []
        yield from ((pool, name) for name in ([given] if isinstance(given, str) else given))


def terminating(reason: str, message: str) -> Json:
    return _condition("Terminating", True, reason, message)


def with_conditions(status: Json, changes: Iterable[Json], now: datetime) -> Json:
    conditions = conditions_of({"status": status})
    for each in changes:
        conditions = with_condition(conditions, each, now)
    return {**status, "conditions": conditions}


def _approval(outline: Outline) -> Iterator[Json]:
    if is_protected(outline.spec.group):
        text = outline.metadata.annotations.get(APPROVAL, "")
        type_ = "KubernetesAPIApprovalPolicyConformant"
        if is_url(text):
            yield _condition(type_, True, "ApprovedAnnotation", f"approved in {text}")
        else:
            yield _condition(type_, False, "UnapprovedAnnotation", f'not approved: "{text}"')


def _condition(type_: str, is_true: bool, reason: str, message: str) -> Json:
    return {"type": type_, "status": str(is_true), "reason": reason, "message": message}
