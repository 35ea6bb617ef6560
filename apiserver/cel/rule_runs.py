"""Runs a schema's rules on an object, each on its own part and on what that part was before.

Ratcheting: a part that an update leaves as it was may break the rules that look only at
`self`, so that a stricter schema does not freeze the objects that are there already.
"""

from collections.abc import Iterator
from itertools import islice
from time import thread_time
from typing import Any

from wherry.api.objects import Json

from ..field_errors import MOST_ERRORS, FieldError, duplicate, invalid, not_allowed, required
from .errors import BudgetSpent, EvaluationError, TooCostly
from .messages import message_from
from .meter import Meter
from .program import Program
from .rule_tree import Place, Rule, field_path
from .schema_rules import ROOT
from .schema_types import identity
from .values import NOTHING, Maybe


class _Stopped(Exception):
    """Carries the last fault that will be found."""


def run_rules(root: Place, new: Json, old: Json | None) -> list[FieldError]:
    if root.shape:
        new, old = root.shape.seen(new), root.shape.seen(old)
    faults: list[FieldError] = []
    try:
        faults.extend(islice(_visit(root, "", new, old, False, Meter()), MOST_ERRORS))
    except _Stopped as stopped:
        faults.append(stopped.args[0])
    return faults


def _visit(
    place: Place, path: str, new: Any, old: Any, unchanged: bool, meter: Meter
) -> Iterator[FieldError]:
    if new is None:
        return
    unchanged = unchanged or new == old
    started = thread_time()
    rules = place.rules
    meter.excuse(thread_time() - started)
    for rule in rules:
        if not rule.is_transition or old is not None or rule.source.get("optionalOldSelf"):
            yield from _apply(rule, place, path, new, old, unchanged, meter)
    for inner, at, part, old_part in _parts(place, path, new, old):
        yield from _visit(inner, at, part, old_part, unchanged, meter)


def _parts(place: Place, path: str, new: Any, old: Any) -> Iterator[tuple[Place, str, Any, Any]]:
    if isinstance(new, dict):
        before = old if isinstance(old, dict) else {}
        for key, inner in place.properties.items():
            yield inner, f"{path}.{key}", new.get(key), before.get(key)
        if place.item:
            for key, part in new.items():
                yield place.item, f"{path}[{key}]", part, before.get(key)
    elif isinstance(new, list) and place.item:
        keys = place.list_keys
        before = (
            {identity(keys, each): each for each in old} if keys and isinstance(old, list) else {}
        )
        for index, part in enumerate(new):
            old_part = before.get(identity(keys, part)) if before else None
            yield place.item, f"{path}[{index}]", part, old_part


def _apply(
    rule: Rule, place: Place, path: str, new: Any, old: Any, unchanged: bool, meter: Meter
) -> Iterator[FieldError]:
    source, at, kind = rule.source, _shown(path), place.schema.get("type", "")
    if not isinstance(rule.test, Program):
        yield invalid(at, kind, f"rule compile error: {rule.test}")
        return
    if source.get("optionalOldSelf"):
        old = NOTHING if old is None else Maybe(old)
    values = {"self": new, "oldSelf": old}
    name = (source.get("message") or source["rule"]).strip()
    try:
        if rule.test.run(values, meter) is True or (unchanged and not rule.is_transition):
            return
        made = (
            message_from(rule.message, values, meter) if isinstance(rule.message, Program) else ""
        )
    except EvaluationError as error:
        yield invalid(at, kind, _failure(error, name))
    except BudgetSpent as error:
        raise _Stopped(invalid(at, kind, str(error))) from None
    except TooCostly as error:
        why = "no further validation rules will be run due to call cost exceeds limit for rule"
        raise _Stopped(invalid(at, kind, f"'{error}': {why}: {name}")) from None
    else:
        message = made or (name if source.get("message") else f"failed rule: {name}")
        at = _shown(path + (field_path(place.schema, source.get("fieldPath") or "") or ""))
        yield _broken(source.get("reason"), at, kind, message)


def _shown(path: str) -> str:
    return path.removeprefix(".") or ROOT


def _failure(error: EvaluationError, name: str) -> str:
    if str(error).startswith("no such overload"):
        why = "call arguments did not match a supported operator, function or macro signature"
        return f"'{error}': {why} for rule: {name}"
    return f"{error} evaluating rule: {name}"


def _broken(reason: str | None, at: str, value: object, message: str) -> FieldError:
    match reason:
        case "FieldValueRequired":
            return required(at, message)
        case "FieldValueForbidden":
            return not_allowed(at, message)
        case "FieldValueDuplicate":
            return duplicate(at, value)
    return invalid(at, value, message)
