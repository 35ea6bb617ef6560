"""The AdmissionReview that a webhook is sent, and the reading of the one that it returns. Pure."""

from collections.abc import Sequence

import msgspec

from wherry.api.errors import ApiError
from wherry.api.objects import Json, Object

from .caller import CallFailed

REVIEW_VERSIONS = ("v1", "v1beta1")
_KIND = "AdmissionReview"


class _Cause(msgspec.Struct, omit_defaults=True):
    reason: str | None = None
    message: str | None = None
    field: str | None = None


class _Details(msgspec.Struct, rename="camel", omit_defaults=True):
    name: str | None = None
    group: str | None = None
    kind: str | None = None
    causes: list[_Cause] | None = None
    retry_after_seconds: int | None = None


class _Status(msgspec.Struct):
    code: int | None = None
    reason: str | None = None
    message: str | None = None
    details: _Details | None = None


class Response(msgspec.Struct, rename="camel"):
    uid: str | None = None
    allowed: bool | None = None
    status: _Status | None = None
    patch: bytes | None = None
    patch_type: str | None = None
    warnings: list[str] | None = None
    audit_annotations: dict[str, str] | None = None


def review_of(request: Object, accepted_versions: Sequence[str]) -> Json:
    version = next(each for each in accepted_versions if each in REVIEW_VERSIONS)
    return {"kind": _KIND, "apiVersion": f"admission.k8s.io/{version}", "request": request}


def response_in(answer: Object, review: Object, is_mutating: bool) -> Response:
    """Raises `CallFailed` unless it answers this very review."""
    try:
        if answer.get("response") is None:
            raise ValueError("webhook response was absent")
        response = msgspec.convert(answer["response"], Response)
        if review["apiVersion"].endswith("/v1"):  # v1beta1 promised none of this.
            _check_v1(answer, review, response, is_mutating)
    except (ValueError, msgspec.ValidationError) as error:
        raise CallFailed(f"received invalid webhook response: {error!s:.500}") from error
    return response


def denial(webhook: str, response: Response) -> ApiError:
    status, denied = (
        response.status or _Status(),
        f'admission webhook "{webhook}" denied the request',
    )
    why = status.message or status.reason
    details = msgspec.to_builtins(status.details or {})
    error = ApiError(f"{denied}: {why}" if why else f"{denied} without explanation", **details)
    error.code = status.code if status.code and 400 <= status.code < 600 else 400
    error.reason = status.reason or ""
    return error


def _check_v1(answer: Object, review: Object, response: Response, is_mutating: bool) -> None:
    wanted, got = (
        f"{x.get('apiVersion', '/')}, Kind={x.get('kind', '')}" for x in (review, answer)
    )
    if got != wanted:
        raise ValueError(f"expected webhook response of {wanted}, got {got}")
    if response.uid != (uid := review["request"]["uid"]):
        raise ValueError(f'expected response.uid="{uid}", got "{response.uid or ""}"')
    if not is_mutating and (response.patch or response.patch_type):
        field = "patch" if response.patch else "patchType"
        raise ValueError(f"validating webhook may not return response.{field}")
    if response.patch and not response.patch_type:
        raise ValueError("webhook returned response.patch but not response.patchType")
    if response.patch_type and not response.patch:
        raise ValueError("webhook returned response.patchType but not response.patch")
    if response.allowed and response.patch_type not in (None, "", "JSONPatch"):
        raise ValueError(f'unsupported patch type "{response.patch_type}"')
