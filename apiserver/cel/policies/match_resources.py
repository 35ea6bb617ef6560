"""Defaults and validation of MatchResources, by which a policy or binding picks its requests."""

from collections.abc import Iterator, Sequence

from wherry.api.names import path_segment
from wherry.api.objects import Json

from ...field_errors import FieldError, duplicate
from ...kinds.checks import all_of, each, fields, obeys, one_of, repeats
from ...kinds.metadata import check_selector
from ...webhooks.rules import check_rule


def default_match_resources(match: Json | None) -> None:
    if match is None:
        return
    match.setdefault("matchPolicy", "Equivalent")
    match.setdefault("namespaceSelector", {})
    match.setdefault("objectSelector", {})
    for rule in *match.get("resourceRules", ()), *match.get("excludeResourceRules", ()):
        rule.setdefault("scope", "*")


def _check_names(names: Sequence[str], at: str) -> Iterator[FieldError]:
    yield from each(obeys(path_segment))(names, at)
    for index, name in repeats(names):
        yield duplicate(f"{at}[{index}]", name)


_check_rules = each(all_of(fields(resourceNames=_check_names), check_rule))
check_match_resources = fields(
    matchPolicy=one_of("Equivalent", "Exact"),
    namespaceSelector=check_selector,
    objectSelector=check_selector,
    resourceRules=_check_rules,
    excludeResourceRules=_check_rules,
)
