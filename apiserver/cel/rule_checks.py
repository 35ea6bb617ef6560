"""What is wrong with a schema's rules: their fields, their types, and what they could cost."""

from collections.abc import Iterator

from wherry.api.objects import Json

from ..field_errors import FieldError, invalid, not_allowed, not_supported, required
from .bulk import check_bulk
from .estimate import most_cost
from .program import Program
from .rule_tree import Place, Rule, field_path, root_of
from .schema_rules import RULES
from .schema_types import MOST_BYTES

RULE_LIMIT = 10_000_000
SCHEMA_LIMIT = 100_000_000
REASONS = ("FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired")

_Costs = dict[str, float]  # By the path of the expression.


def check_schema(schema: Json, path: str) -> Iterator[FieldError]:
    root = root_of(schema)
    if too_much := check_bulk(_expressions(root), path):
        yield from too_much
        return
    costs: _Costs = {}
    yield from _check_place(root, path, 1, "", costs)
    if (total := sum(costs.values())) > SCHEMA_LIMIT:
        whole = "for entire OpenAPIv3 schema"
        for at in sorted(costs, key=lambda at: -costs[at])[:4]:
            if costs[at] >= SCHEMA_LIMIT / 100:
                why = f"contributed to estimated rule cost total exceeding cost limit {whole}"
                yield not_allowed(at, why)
        yield _too_costly(path, f"{RULES} estimated rule cost total {whole}", total / SCHEMA_LIMIT)


def _expressions(place: Place) -> Iterator[str]:
    for source in place.schema.get(RULES) or ():
        yield from (source.get("rule", ""), source.get("messageExpression", ""))
    for inner in filter(None, [*place.properties.values(), place.item]):
        yield from _expressions(inner)


def _check_place(
    place: Place, path: str, count: int | None, unmatched: str, costs: _Costs
) -> Iterator[FieldError]:
    """An object holds at most `count` of this place, if the schema sets a limit.

    `unmatched` is the path of a list above it whose items have no old selves.
    """
    sources = place.schema.get(RULES) or ()
    faults = [
        fault
        for index, source in enumerate(sources)
        for fault in _check_fields(source, place.schema, f"{path}.{RULES}[{index}]")
    ]
    yield from faults
    for index, rule in enumerate(() if faults else place.rules):
        at = f"{path}.{RULES}[{index}]"
        yield from _check_costs(rule, place, at, count, costs)
        yield from _check_meaning(rule, at, unmatched)
    for key, inner in place.properties.items():
        yield from _check_place(inner, f"{path}.properties[{key}]", count, unmatched, costs)
    if place.item:
        is_list = place.schema.get("type") == "array"
        most = place.schema.get("maxItems" if is_list else "maxProperties")
        count = None if count is None or most is None else count * max(most, 0)
        unmatched = unmatched or (path if is_list and not place.list_keys else "")
        path += ".items" if is_list else ".additionalProperties"
        yield from _check_place(place.item, path, count, unmatched, costs)


def _check_fields(source: Json, schema: Json, at: str) -> Iterator[FieldError]:
    rule, message = source.get("rule", "").strip(), source.get("message", "")
    if not rule:
        yield required(f"{at}.rule", "rule is not specified")
    elif message and not message.strip():
        yield invalid(f"{at}.message", message, "must be non-empty if specified")
    elif "\n" in message.strip():
        yield invalid(f"{at}.message", message, "must not contain line breaks")
    elif "\n" in rule and not message and not source.get("messageExpression"):
        yield required(f"{at}.message", "message must be specified if rule contains line breaks")
    if (text := source.get("messageExpression")) and not text.strip():
        why = "messageExpression must be non-empty if specified"
        yield required(f"{at}.messageExpression", why)
    if source.get("reason") not in (None, *REASONS):
        yield not_supported(f"{at}.reason", source["reason"], REASONS)
    if (text := source.get("fieldPath")) and field_path(schema, text) is None:
        if not text.strip():
            yield invalid(f"{at}.fieldPath", text, "must be non-empty if specified")
        yield invalid(f"{at}.fieldPath", text, "must be a valid path")


def _check_meaning(rule: Rule, at: str, unmatched: str) -> Iterator[FieldError]:
    if isinstance(rule.test, str):
        yield invalid(f"{at}.rule", rule.source, rule.test)
    elif isinstance(rule.message, str):
        yield invalid(f"{at}.messageExpression", rule.source, rule.message)
    if rule.is_transition and unmatched:
        why = (
            f"oldSelf cannot be used on the uncorrelatable portion of the schema within {unmatched}"
        )
        yield invalid(f"{at}.rule", rule.source["rule"], why)
    if not rule.is_transition and (flag := rule.source.get("optionalOldSelf")) is not None:
        yield invalid(
            f"{at}.optionalOldSelf", flag, "may not be set if oldSelf is not used in rule"
        )


def _check_costs(
    rule: Rule, place: Place, at: str, count: int | None, costs: _Costs
) -> Iterator[FieldError]:
    if place.shape is None:
        return
    if count is None:
        count = MOST_BYTES // (place.shape.least_bytes + 1)
    for name, program, times in ("rule", rule.test, count), ("messageExpression", rule.message, 1):
        if isinstance(program, Program):
            cost = most_cost(program.tree, place.shape.type) * min(times, 2**64)
            costs[f"{at}.{name}"] = cost
            if cost > RULE_LIMIT:
                yield _too_costly(f"{at}.{name}", f"estimated {name} cost", cost / RULE_LIMIT)


def _too_costly(at: str, what: str, factor: float) -> FieldError:
    times = "more than 100" if factor > 100 else f"{factor:f}" if factor < 1.5 else f"{factor:.1f}"
    return not_allowed(
        at,
        f"{what} exceeds budget by factor of {times}x (try simplifying the rule, or adding "
        "maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared)",
    )
