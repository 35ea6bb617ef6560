"""What validation yields: one fault of one field, in Kubernetes' wording."""

from collections.abc import Iterable
from dataclasses import dataclass

from wherry.api.errors import Invalid
from wherry.api.kinds import Kind
from wherry.api.objects import Object, encode

MOST_ERRORS = 1000  # A large body can hold a million faults, and each costs time and memory.
MOST_VALUE_CHARACTERS = 1000


@dataclass(frozen=True)
class FieldError:
    field: str  # Such as `spec.containers[0].image`.
    reason: str
    message: str


def required(field: str, detail: str = "") -> FieldError:
    return _error(field, "FieldValueRequired", "Required value", detail)


def invalid(field: str, value: object, detail: str) -> FieldError:
    return _error(field, "FieldValueInvalid", "Invalid value", _shown(value), detail)


def not_supported(field: str, value: object, supported: Iterable[str]) -> FieldError:
    detail = "supported values: " + ", ".join(map(_shown, supported))
    return _error(field, "FieldValueNotSupported", "Unsupported value", _shown(value), detail)


def duplicate(field: str, value: object) -> FieldError:
    return _error(field, "FieldValueDuplicate", "Duplicate value", _shown(value))


def missing(field: str, value: object) -> FieldError:
    """The field names something, such as a volume, that is not there."""
    return _error(field, "FieldValueNotFound", "Not found", _shown(value))


def not_allowed(field: str, detail: str) -> FieldError:
    return _error(field, "FieldValueForbidden", "Forbidden", detail)


def too_long(field: str, most_bytes: int) -> FieldError:
    detail = f"may not be more than {most_bytes} {'byte' if most_bytes == 1 else 'bytes'}"
    return _error(field, "FieldValueTooLong", "Too long", detail)


def too_many(field: str, count: int, most: int) -> FieldError:
    detail = f"must have at most {most} {'item' if most == 1 else 'items'}"
    return _error(field, "FieldValueTooMany", "Too many", str(count), detail)


def refusal(kind: Kind[Object], name: str, errors: Iterable[FieldError]) -> Invalid:
    """The 422 that names every field at fault."""
    distinct = list(dict.fromkeys(errors))
    text = ", ".join(f"{error.field}: {error.message}" for error in distinct)
    subject = f"{kind.name}.{kind.group}" if kind.group else kind.name
    return Invalid(
        f'{subject} "{name}" is invalid: ' + (text if len(distinct) == 1 else f"[{text}]"),
        name=name,
        group=kind.group,
        kind=kind.name,
        causes=[{"reason": e.reason, "message": e.message, "field": e.field} for e in distinct],
    )


def _error(field: str, reason: str, *parts: str) -> FieldError:
    return FieldError(field, reason, ": ".join(filter(None, parts)))


def _shown(value: object) -> str:
    text = encode(value).decode()
    return text if len(text) <= MOST_VALUE_CHARACTERS else text[:MOST_VALUE_CHARACTERS] + "..."
