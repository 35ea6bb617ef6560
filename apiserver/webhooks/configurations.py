"""MutatingWebhookConfiguration and ValidatingWebhookConfiguration."""

from collections.abc import Iterator, Sequence

from wherry.api.kinds import (
    MUTATING_WEBHOOK_CONFIGURATIONS,
    VALIDATING_WEBHOOK_CONFIGURATIONS,
    Kind,
)
from wherry.api.names import dns_1035_label
from wherry.api.objects import Json, Object

from ..cel.conditions import validate_conditions
from ..field_errors import FieldError, duplicate, invalid
from ..kinds.checks import Needed, between, each, fields, is_dns_subdomain, obeys, one_of, repeats
from ..kinds.metadata import check_selector
from ..resource import AGE, NAME, Column, Resource
from .client_config import default_client_config, validate_client_config
from .reviews import REVIEW_VERSIONS
from .rules import check_rule

_KNOWN_VERSIONS = ", ".join(REVIEW_VERSIONS)


def _default(configuration: Json, is_mutating: bool) -> None:
    for hook in configuration.get("webhooks", ()):
        hook.setdefault("failurePolicy", "Fail")
        hook.setdefault("matchPolicy", "Equivalent")
        hook.setdefault("namespaceSelector", {})
        hook.setdefault("objectSelector", {})
        hook.setdefault("timeoutSeconds", 10)
        if is_mutating:
            hook.setdefault("reinvocationPolicy", "Never")
        default_client_config(hook.setdefault("clientConfig", {}))
        for rule in hook.get("rules", ()):
            rule.setdefault("scope", "*")


def validate(configuration: Object, old: Object | None) -> Iterator[FieldError]:
    hooks = configuration.get("webhooks", ())
    yield from each(_check_hook)(hooks, "webhooks")
    for index, name in repeats(hook.get("name") for hook in hooks):
        yield duplicate(f"webhooks[{index}].name", name)


def _check_name(name: str, at: str) -> Iterator[FieldError]:
    if faults := list(is_dns_subdomain(name, at)):
        yield from faults
    elif name.count(".") < 2:
        yield invalid(at, name, "should be a domain with at least three segments separated by dots")


def _check_versions(versions: Sequence[str], at: str) -> Iterator[FieldError]:
    for index, version in repeats(versions):
        yield invalid(f"{at}[{index}]", version, "duplicate version")
    yield from each(obeys(dns_1035_label))(versions, at)
    if set(versions).isdisjoint(REVIEW_VERSIONS):
        yield invalid(at, versions, f"must include at least one of {_KNOWN_VERSIONS}")


_check_hook = fields(
    name=Needed(_check_name),
    rules=each(check_rule),
    failurePolicy=one_of("Fail", "Ignore"),
    matchPolicy=one_of("Equivalent", "Exact"),
    # With either, it can be asked in a dry run.
    sideEffects=Needed(one_of("None", "NoneOnDryRun"), "must specify one of None, NoneOnDryRun"),
    timeoutSeconds=between(1, 30, "the timeout value must be between 1 and 30 seconds"),
    namespaceSelector=check_selector,
    objectSelector=check_selector,
    reinvocationPolicy=one_of("IfNeeded", "Never"),
    clientConfig=validate_client_config,
    admissionReviewVersions=Needed(_check_versions, f"must specify one of {_KNOWN_VERSIONS}"),
    matchConditions=validate_conditions,
)


def _resource(kind: Kind[Object]) -> Resource[Object]:
    count = Column[Object]("Webhooks", lambda thing, _: len(thing.get("webhooks", ())), "integer")
    return Resource(
        kind,
        categories=["api-extensions"],
        default=lambda thing: _default(thing, kind == MUTATING_WEBHOOK_CONFIGURATIONS),
        validate=validate,
        generation=lambda thing: thing.get("webhooks"),
        update_needs_version=True,
        columns=[NAME, count, AGE],
    )


RESOURCES = [
    _resource(MUTATING_WEBHOOK_CONFIGURATIONS),
    _resource(VALIDATING_WEBHOOK_CONFIGURATIONS),
]
