"""The API's errors. The server raises them and sends their Status; clients raise them again."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from .kinds import Kind
from .objects import Json, Object


class ApiError(Exception):
    """A refusal, with Kubernetes' code and reason."""

    code = 500
    reason = "InternalError"
    _by_reason: ClassVar[dict[str, type["ApiError"]]] = {}

    def __init_subclass__(cls) -> None:
        cls._by_reason.setdefault(cls.reason, cls)

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.metadata: Json = {}
        self.details = {key: value for key, value in details.items() if value}

    @classmethod
    def about(cls, kind: Kind[Object], name: str, message: str, **details: Any) -> Self:
        return cls(message, name=name, group=kind.group, kind=kind.plural, **details)

    @property
    def causes(self) -> Sequence[Object]:
        return self.details.get("causes") or ()

    def caused_by(self, reason: str) -> bool:
        return any(cause.get("reason") == reason for cause in self.causes)

    def status(self) -> Json:
        return {
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": self.metadata,
            "status": "Failure",
            "message": self.message,
            "reason": self.reason,
            **({"details": self.details} if self.details else {}),
            "code": self.code,
        }

    @staticmethod
    def from_status(status: Object) -> "ApiError":
        code, reason = status.get("code", 500), status.get("reason", "")
        known = ApiError._by_reason
        alike = next((each for each in known.values() if each.code == code), ApiError)
        error = known.get(reason, alike)(status.get("message", ""))
        error.code, error.reason = code, reason or error.reason
        error.details = dict(status.get("details") or {})
        return error


class BadRequest(ApiError):
    code, reason = 400, "BadRequest"


class Unauthorized(ApiError):
    code, reason = 401, "Unauthorized"


class Forbidden(ApiError):
    code, reason = 403, "Forbidden"


class NotFound(ApiError):
    code, reason = 404, "NotFound"


class MethodNotAllowed(ApiError):
    code, reason = 405, "MethodNotAllowed"


class NotAcceptable(ApiError):
    code, reason = 406, "NotAcceptable"


class Conflict(ApiError):
    code, reason = 409, "Conflict"


class AlreadyExists(ApiError):
    code, reason = 409, "AlreadyExists"


class Expired(ApiError):
    """The version asked for has left the server's history. List again."""

    code, reason = 410, "Expired"


class TooLarge(ApiError):
    code, reason = 413, "RequestEntityTooLarge"


class UnsupportedMediaType(ApiError):
    code, reason = 415, "UnsupportedMediaType"


class Invalid(ApiError):
    code, reason = 422, "Invalid"


class TooManyRequests(ApiError):
    code, reason = 429, "TooManyRequests"


class Unavailable(ApiError):
    code, reason = 503, "ServiceUnavailable"


class Timeout(ApiError):
    code, reason = 504, "Timeout"


class Unreachable(Unavailable):
    """No answer came from the server. A write may have happened all the same."""


def not_found(kind: Kind[Object], name: str) -> NotFound:
    return NotFound.about(kind, name, f'{kind.resource} "{name}" not found')


def already_exists(kind: Kind[Object], name: str) -> AlreadyExists:
    return AlreadyExists.about(kind, name, f'{kind.resource} "{name}" already exists')


def conflict(kind: Kind[Object], name: str, why: str) -> Conflict:
    message = f'Operation cannot be fulfilled on {kind.resource} "{name}": {why}'
    return Conflict.about(kind, name, message)


def forbidden(kind: Kind[Object], name: str, why: str, **details: Any) -> Forbidden:
    subject = f'{kind.resource} "{name}"' if name else kind.resource
    return Forbidden.about(kind, name, f"{subject} is forbidden: {why}", **details)
