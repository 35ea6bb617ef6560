"""ValidatingAdmissionPolicy, the kind. One whose expressions do not compile is never stored."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from wherry.api.kinds import VALIDATING_ADMISSION_POLICIES
from wherry.api.names import dns_1035_label, dns_subdomain
from wherry.api.objects import Json, Object, dig, name_of
from wherry.api.types import ValidatingAdmissionPolicy

from ...field_errors import FieldError, duplicate, invalid, required
from ...kinds.checks import (
    NEEDED,
    Needed,
    each,
    fields,
    is_qualified_name,
    one_of,
    repeats,
)
from ...resource import AGE, NAME, Column, Part, Resource
from ..bulk import check_bulk
from ..conditions import validate_conditions
from .match_resources import check_match_resources, default_match_resources

if TYPE_CHECKING:
    from .compiled import Expression

MOST_AUDIT_ANNOTATIONS = 20
MOST_VALUE_EXPRESSION_BYTES = 5 * 1024
_NOT_BLANK = "must be non-empty if specified"


def default(policy: Json) -> None:
    spec = policy["spec"]
    spec.setdefault("failurePolicy", "Fail")
    default_match_resources(spec.get("matchConstraints"))


def validate(policy: Object, old: Object | None) -> Iterator[FieldError]:
    from .compiled import compile_policy

    spec = policy["spec"]
    yield from _check_spec(spec, "spec")
    if "matchConstraints" in spec and not spec["matchConstraints"].get("resourceRules"):
        yield required("spec.matchConstraints.resourceRules")
    conditions = spec.get("matchConditions", ())
    yield from validate_conditions(conditions, "spec.matchConditions", "paramKind" in spec)
    if too_much := check_bulk(_expressions(spec), "spec"):
        yield from too_much
        return
    compiled = compile_policy(spec)
    for index, (name, expression) in enumerate(compiled.variables):
        yield from _check_variable_name(name, f"spec.variables[{index}].name")
        yield from _check_expression(expression)
    if not spec.get("validations") and not spec.get("auditAnnotations"):
        why = "validations or auditAnnotations must contain at least one item"
        yield from (required("spec.validations", why), required("spec.auditAnnotations", why))
    for index, validation in enumerate(compiled.validations):
        yield from _check_expression(validation.test)
        if (message := validation.message) and not message.text.strip():
            yield invalid(message.path, message.text, _NOT_BLANK)
        elif message:
            yield from _check_expression(message)
        yield from _check_validation(validation.source, f"spec.validations[{index}]")
    yield from _check_annotations(compiled.annotations, name_of(policy))


def _expressions(spec: Object) -> Iterator[str]:
    for field in "variables", "validations", "auditAnnotations":
        for item in spec.get(field, ()):
            yield from (text for key, text in item.items() if key.lower().endswith("expression"))


def _check_api_version(text: str, at: str) -> Iterator[FieldError]:
    group, _, version = text.rpartition("/")
    if "/" in group:
        yield invalid(at, text, f"unexpected GroupVersion string: {text}")
        return
    yield from (invalid(at, group, problem) for problem in dns_subdomain(group) if group)
    if not version:
        yield invalid(at, text, "version must be specified")
    yield from (invalid(at, version, problem) for problem in dns_1035_label(version) if version)


def _check_kind(kind: str, at: str) -> Iterator[FieldError]:
    if problems := ",".join(dns_1035_label(kind.lower())):
        yield invalid(at, kind, f"may have mixed case, but should otherwise match: {problems}")


def _check_variable_name(name: str, at: str) -> Iterator[FieldError]:
    from ..schema_types import RESERVED

    if not name.strip():
        yield required(at, "name is not specified")
    elif not re.fullmatch("[_a-zA-Z][_a-zA-Z0-9]*", name) or RESERVED.fullmatch(name):
        yield invalid(at, name, "must be a valid CEL identifier")


def _check_expression(expression: "Expression") -> Iterator[FieldError]:
    if not expression.text.strip():
        yield required(expression.path, f"{expression.path.rpartition('.')[2]} is not specified")
    elif expression.problem:
        yield invalid(expression.path, expression.text, expression.problem)


def _check_message(message: str, at: str) -> Iterator[FieldError]:
    if not message.strip():
        yield invalid(at, message, _NOT_BLANK)
    elif "\n" in message.strip():
        yield invalid(at, message, "must not contain line breaks")


def _check_annotations(
    annotations: list[tuple[str, "Expression"]], policy: str
) -> Iterator[FieldError]:
    at = "spec.auditAnnotations"
    if len(annotations) > MOST_AUDIT_ANNOTATIONS:
        why = f"must not have more than {MOST_AUDIT_ANNOTATIONS} auditAnnotations"
        yield invalid(at, [key for key, _ in annotations], why)
    repeated = dict(repeats(key for key, _ in annotations))
    for index, (key, value) in enumerate(annotations):
        yield from is_qualified_name(f"{policy}/{key}", f"{at}[{index}].key")
        if len(value.text.strip().encode()) > MOST_VALUE_EXPRESSION_BYTES:
            why = f"must not exceed {MOST_VALUE_EXPRESSION_BYTES} bytes in length"
            yield required(value.path, why)
        else:
            yield from _check_expression(value)
        if index in repeated:
            yield duplicate(f"{at}[{index}].key", key)


def _param_kind(policy: Object) -> str:
    kind = policy["spec"].get("paramKind")
    return f"{kind['apiVersion']}/{kind['kind']}" if kind else "<unset>"


_check_spec = fields(
    failurePolicy=one_of("Fail", "Ignore"),
    paramKind=fields(apiVersion=Needed(_check_api_version), kind=Needed(_check_kind)),
    matchConstraints=Needed(check_match_resources),
)
_check_validation = fields(
    message=_check_message, reason=one_of("Forbidden", "Invalid", "RequestEntityTooLarge")
)
_check_status = fields(
    typeChecking=fields(expressionWarnings=each(fields(warning=NEEDED, fieldRef=NEEDED)))
)

STATUS = Part[ValidatingAdmissionPolicy](
    "status", ["status"], validate=lambda policy, _: _check_status(policy["status"], "status")
)
POLICY = Resource[ValidatingAdmissionPolicy](
    VALIDATING_ADMISSION_POLICIES,
    categories=["api-extensions"],
    subresources=[STATUS],
    default=default,
    validate=validate,
    generation=lambda policy: policy["spec"],
    update_needs_version=True,
    columns=[
        NAME,
        Column("Validations", lambda p, _: len(dig(p, "spec.validations") or ()), "integer"),
        Column("ParamKind", lambda policy, _: _param_kind(policy)),
        AGE,
    ],
)
