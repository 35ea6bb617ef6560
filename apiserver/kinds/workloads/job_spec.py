"""Validation of a Job's spec, apart from its selector. A CronJob's template obeys it too."""

import re
from collections.abc import Iterator, Sequence

from wherry.api.names import dns_subdomain
from wherry.api.objects import Object
from wherry.rules.jobs import Indexes

from ...field_errors import FieldError, duplicate, invalid, required, too_long, too_many
from ..checks import chosen_from, each, fields, is_qualified_name, not_negative, one_of
from ..podspec.defaults import containers_in
from ..podspec.template import check_template

MOST_RULES, MOST_CONDITIONS, MOST_EXIT_CODES = 20, 20, 255
MOST_INDEXES, MOST_OF_HUGE, MOST_INDEX_BYTES = 100_000, 10_000, 64 * 1024  # The status must fit.
INDEXED_ONLY = ("backoffLimitPerIndex", "maxFailedIndexes", "successPolicy")

_check_numbers = fields(
    parallelism=not_negative,
    completions=not_negative,
    activeDeadlineSeconds=not_negative,
    backoffLimit=not_negative,
    ttlSecondsAfterFinished=not_negative,
    backoffLimitPerIndex=not_negative,
    maxFailedIndexes=not_negative,
    completionMode=one_of("NonIndexed", "Indexed"),
)
_check_pattern = fields(type=is_qualified_name, status=chosen_from("False", "True", "Unknown"))


def check_job_spec(spec: Object, at: str) -> Iterator[FieldError]:
    yield from _check_numbers(spec, at)
    if "maxFailedIndexes" in spec and "backoffLimitPerIndex" not in spec:
        yield required(f"{at}.backoffLimitPerIndex", "when maxFailedIndexes is specified")
    if "managedBy" in spec:
        yield from _manager(spec["managedBy"], f"{at}.managedBy")
    if spec.get("completionMode") == "Indexed":
        yield from _indexed(spec, at)
    else:
        for field in filter(spec.__contains__, INDEXED_ONLY):
            yield invalid(f"{at}.{field}", spec[field], "requires indexed completion mode")
    has_policy = "podFailurePolicy" in spec
    if has_policy:
        yield from _failure_rules(spec, f"{at}.podFailurePolicy.rules")
    if "podReplacementPolicy" in spec:
        check = one_of("Failed") if has_policy else one_of("Failed", "TerminatingOrFailed")
        yield from check(spec["podReplacementPolicy"], f"{at}.podReplacementPolicy")
    yield from check_template(spec["template"], f"{at}.template")
    restart, here = spec["template"]["spec"]["restartPolicy"], f"{at}.template.spec.restartPolicy"
    if restart not in ("OnFailure", "Never"):
        yield required(here, 'valid values: "OnFailure", "Never"')
    elif has_policy and restart != "Never":
        yield invalid(here, restart, 'only "Never" is supported when podFailurePolicy is specified')


def _manager(name: str, at: str) -> Iterator[FieldError]:
    domain, _, path = name.partition("/")
    if not name:
        yield required(at)
    elif not (domain and path):
        yield invalid(at, name, 'must be a domain-prefixed path (such as "acme.io/foo")')
    else:
        yield from (invalid(at, domain, problem) for problem in dns_subdomain(domain))
        if not re.fullmatch(shape := r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+", path):
            yield invalid(at, path, f"Invalid path (regex used for validation is '{shape}')")
    if len(name) > 63:
        yield too_long(at, 63)


def _indexed(spec: Object, at: str) -> Iterator[FieldError]:
    def at_most(field: str, most: int, wording: str) -> Iterator[FieldError]:
        if field in spec and spec[field] > most:
            yield invalid(f"{at}.{field}", spec[field], f"must be less than or equal to {wording}")

    yield from at_most(
        "parallelism", MOST_INDEXES, f"{MOST_INDEXES} when completion mode is Indexed"
    )
    yield from at_most("maxFailedIndexes", MOST_INDEXES, str(MOST_INDEXES))
    if (completions := spec.get("completions")) is None:
        yield required(f"{at}.completions", "when completion mode is Indexed")
        return
    yield from at_most("maxFailedIndexes", completions, "completions")
    if completions > MOST_INDEXES and "backoffLimitPerIndex" in spec:
        if "maxFailedIndexes" not in spec:
            why = f"must be specified when completions is above {MOST_INDEXES}"
            yield required(f"{at}.maxFailedIndexes", why)
        why = f"when completions are above {MOST_INDEXES} and used with backoff limit per index"
        for field in ("parallelism", "maxFailedIndexes"):
            yield from at_most(field, MOST_OF_HUGE, f"{MOST_OF_HUGE} {why}")
    if "successPolicy" in spec:
        rules, here = spec["successPolicy"].get("rules") or (), f"{at}.successPolicy.rules"
        if not rules:
            why = "at least one rules must be specified when the successPolicy is specified"
            yield required(here, why)
        yield from _few(rules, MOST_RULES, here)
        yield from each(lambda rule, path: _success_rule(rule, completions, path))(rules, here)


def _success_rule(rule: Object, completions: int, at: str) -> Iterator[FieldError]:
    if not rule:
        yield required(at, "at least one of succeededCount or succeededIndexes must be specified")
    named = None
    if (text := rule.get("succeededIndexes")) is not None:
        if len(text) > MOST_INDEX_BYTES:
            yield too_long(f"{at}.succeededIndexes", MOST_INDEX_BYTES)
        try:
            named = len(indexes_below(text, completions))
        except ValueError as error:
            why = f"error parsing succeededIndexes: {error}"
            yield invalid(f"{at}.succeededIndexes", text, why)
    if (count := rule.get("succeededCount")) is not None:
        yield from not_negative(count, at := f"{at}.succeededCount")
        for most, what in (
            (completions, "the number of specified completions"),
            (named, "the number of indexes in the specified succeededIndexes field"),
        ):
            if most is not None and count > most:
                yield invalid(at, count, f"must be less than or equal to {most} ({what})")


def indexes_below(text: str, completions: int) -> Indexes:
    """Raises ValueError."""
    indexes = Indexes.parse(text)
    if indexes.spans and (last := indexes.spans[-1][1]) >= completions:
        raise ValueError(f'too large index: "{last}"')
    return indexes


def _failure_rules(spec: Object, at: str) -> Iterator[FieldError]:
    rules = spec["podFailurePolicy"].get("rules") or ()
    containers = {container["name"] for container in containers_in(spec["template"]["spec"])}
    actions = ("Count", "FailIndex", "FailJob", "Ignore")
    yield from _few(rules, MOST_RULES, at)
    for index, rule in enumerate(rules):
        here, patterns = f"{at}[{index}]", rule.get("onPodConditions", ())
        if rule["action"] == "FailIndex" and "backoffLimitPerIndex" not in spec:
            why = "requires the backoffLimitPerIndex to be set"
            yield invalid(f"{here}.action", rule["action"], why)
        yield from chosen_from(*actions)(rule["action"], f"{here}.action")
        if "onExitCodes" in rule:
            yield from _exit_codes(rule["onExitCodes"], containers, f"{here}.onExitCodes")
        yield from _few(patterns, MOST_CONDITIONS, f"{here}.onPodConditions")
        yield from each(_check_pattern)(patterns, f"{here}.onPodConditions")
        if "onExitCodes" in rule and patterns:
            yield invalid(
                here, rule, "specifying both OnExitCodes and OnPodConditions is not supported"
            )
        elif "onExitCodes" not in rule and not patterns:
            yield invalid(
                here, rule, "specifying one of OnExitCodes and OnPodConditions is required"
            )


def _exit_codes(wanted: Object, containers: set[str], at: str) -> Iterator[FieldError]:
    yield from chosen_from("In", "NotIn")(wanted["operator"], f"{at}.operator")
    if "containerName" in wanted and wanted["containerName"] not in containers:
        why = "must be one of the container or initContainer names in the pod template"
        yield invalid(f"{at}.containerName", wanted["containerName"], why)
    codes, at = wanted.get("values") or [], f"{at}.values"
    if not codes:
        yield invalid(at, wanted.get("values"), "at least one value is required")
    yield from _few(codes, MOST_EXIT_CODES, at)
    seen = set()
    for index, code in enumerate(codes):
        if code == 0 and wanted["operator"] == "In":
            yield invalid(f"{at}[{index}]", code, "must not be 0 for the In operator")
        if code in seen:
            yield duplicate(f"{at}[{index}]", code)
        seen.add(code)
    if codes != sorted(codes):
        yield invalid(at, codes, "must be ordered")


def _few(items: Sequence[object], most: int, at: str) -> Iterator[FieldError]:
    if len(items) > most:
        yield too_many(at, len(items), most)
