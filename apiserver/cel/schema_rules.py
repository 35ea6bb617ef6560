"""A schema's `x-kubernetes-validations`: checked with the definition, and run on its objects.

A schema without rules never loads the language.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from wherry.api.objects import Json

from ..field_errors import FieldError, invalid

if TYPE_CHECKING:
    from .rule_tree import Place

RULES = "x-kubernetes-validations"
ROOT = "<nil>"  # What Kubernetes calls the path of the whole object.
# After one of these, the object may not have the types and sizes that the rules count on.
_BLOCKING = {
    f"FieldValue{each}"
    for each in ("NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid")
}
_NOT_CHECKED = (
    "some validation rules were not checked because the object was invalid; "
    "correct the existing errors to complete validation"
)


def check_rules(schema: Json, path: str) -> Iterator[FieldError]:
    """The faults of the rules in a structural schema that is otherwise sound."""
    if has_rules(schema):
        from .rule_checks import check_schema

        yield from check_schema(schema, path)


class Rules:
    """Those of one schema, compiled when they are first needed. False if there are none."""

    def __init__(self, schema: Json) -> None:
        self._schema = schema

    def __bool__(self) -> bool:
        return self._exist

    def validate(
        self, new: Json, old: Json | None, earlier: Iterable[FieldError] = ()
    ) -> list[FieldError]:
        """`earlier` is what the rest of the schema found wrong with the object."""
        if not self._exist:
            return []
        if any(error.reason in _BLOCKING for error in earlier):
            return [invalid(ROOT, None, _NOT_CHECKED)]
        from .rule_runs import run_rules

        return run_rules(self._root, new, old)

    @cached_property
    def _exist(self) -> bool:
        return has_rules(self._schema)

    @cached_property
    def _root(self) -> "Place":
        from .rule_tree import root_of

        return root_of(self._schema)


def has_rules(schema: object) -> bool:
    if not isinstance(schema, dict):
        return False
    inner = [schema.get("items"), schema.get("additionalProperties")]
    inner += (schema.get("properties") or {}).values()
    return bool(schema.get(RULES)) or any(map(has_rules, inner))
