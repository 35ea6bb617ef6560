"""ValidatingAdmissionPolicyBinding: puts a policy to work, with parameters and consequences."""

from collections.abc import Iterator, Sequence

from wherry.api.kinds import VALIDATING_ADMISSION_POLICY_BINDINGS
from wherry.api.names import path_segment
from wherry.api.objects import Object
from wherry.api.selectors import Selector
from wherry.api.types import ValidatingAdmissionPolicyBinding

from ...field_errors import FieldError, duplicate, invalid, not_allowed, required
from ...kinds.checks import Needed, each, fields, is_dns_subdomain, obeys, one_of, repeats
from ...kinds.metadata import check_selector
from ...kinds.reading import text_column
from ...resource import AGE, NAME, Column, Resource
from .match_resources import check_match_resources, default_match_resources


def _check_param_ref(reference: Object, at: str) -> Iterator[FieldError]:
    yield from fields(name=obeys(path_segment), selector=check_selector)(reference, at)
    if "name" in reference and "selector" in reference:
        for field in "name", "selector":
            yield not_allowed(f"{at}.{field}", "name and selector are mutually exclusive")
    elif "name" not in reference and "selector" not in reference:
        yield required(at, "one of name or selector must be specified")
    yield from fields(parameterNotFoundAction=Needed(one_of("Deny", "Allow")))(reference, at)


def _check_actions(actions: Sequence[str], at: str) -> Iterator[FieldError]:
    yield from each(one_of("Audit", "Deny", "Warn"))(actions, at)
    for index, action in repeats(actions):
        yield duplicate(f"{at}[{index}]", action)
    if "Deny" in actions and "Warn" in actions:
        why = (
            "must not contain both Deny and Warn (repeating the same validation failure "
            "information in the API response and headers serves no purpose)"
        )
        yield invalid(at, actions, why)


def _param_ref(binding: Object) -> str:
    if not (reference := binding["spec"].get("paramRef")):
        return "<unset>"
    if "name" in reference:
        return f"{reference.get('namespace', '*')}/{reference['name']}"
    return str(Selector.of(reference["selector"]))


_check_spec = fields(
    policyName=Needed(is_dns_subdomain),
    paramRef=_check_param_ref,
    matchResources=check_match_resources,
    validationActions=Needed(_check_actions, "at least one validation action is required"),
)

BINDING = Resource[ValidatingAdmissionPolicyBinding](
    VALIDATING_ADMISSION_POLICY_BINDINGS,
    categories=["api-extensions"],
    default=lambda binding: default_match_resources(binding["spec"].get("matchResources")),
    validate=lambda binding, _: _check_spec(binding["spec"], "spec"),
    generation=lambda binding: binding["spec"],
    update_needs_version=True,
    columns=[
        NAME,
        text_column("PolicyName", "spec.policyName"),
        Column("ParamRef", lambda binding, _: _param_ref(binding)),
        AGE,
    ],
)
