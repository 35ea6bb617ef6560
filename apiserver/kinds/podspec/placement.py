"""What a pod tells the scheduler: affinity, tolerations and spreading."""

from collections.abc import Iterator, Mapping, Sequence

from wherry.api.objects import Json, Object
from wherry.rules.taints import NOT_READY, UNREACHABLE

from ...field_errors import FieldError, duplicate, invalid, not_allowed, not_supported, required
from ..checks import (
    Check,
    Needed,
    anything,
    between,
    each,
    fields,
    is_dns_label,
    is_dns_subdomain,
    is_qualified_name,
    one_of,
    present,
    repeats,
)
from ..metadata import check_operator, check_selector, is_label_value

TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_KEY_OPERATORS = {"matchLabelKeys": "In", "mismatchLabelKeys": "NotIn"}
_USUAL = ("Exists", "NoExecute", "")
_is_weight = between(1, 100, "must be in the range 1-100")


def narrow_selectors(spec: Json, labels: Mapping[str, str]) -> None:
    """Write a new pod's own values of its `matchLabelKeys` into the selectors beside them."""
    terms = [term for term, _ in pod_affinity_terms(spec)] if "affinity" in spec else []
    for term in (*terms, *spec.get("topologySpreadConstraints", ())):
        for field, operator in _KEY_OPERATORS.items():
            for key in term.get(field, ()):
                if key in labels and "labelSelector" in term:
                    added = {"key": key, "operator": operator, "values": [labels[key]]}
                    term["labelSelector"].setdefault("matchExpressions", []).append(added)


def pod_affinity_terms(spec: Object) -> Iterator[tuple[Json, str]]:
    """Each with its path below the spec."""
    for side in present(spec.get("affinity", {}), ("podAffinity", "podAntiAffinity")):
        for index, term in enumerate(spec["affinity"][side].get(REQUIRED, ())):
            yield term, f"affinity.{side}.{REQUIRED}[{index}]"
        for index, term in enumerate(spec["affinity"][side].get(PREFERRED, ())):
            yield term["podAffinityTerm"], f"affinity.{side}.{PREFERRED}[{index}].podAffinityTerm"


def check_tolerations(tolerations: Sequence[Object], at: str) -> Iterator[FieldError]:
    for index, toleration in enumerate(tolerations):
        key, value = toleration.get("key"), toleration.get("value", "")
        operator, effect = toleration.get("operator", ""), toleration.get("effect", "")
        if key in (NOT_READY, UNREACHABLE) and (operator, effect, value) == _USUAL:
            continue  # Nearly every pod has these two.
        if key:
            yield from is_qualified_name(key, f"{at}[{index}].key")
        elif operator != "Exists":
            why = 'operator must be Exists when `key` is empty, which means "match all values and'
            yield invalid(f"{at}[{index}].operator", operator, f'{why} all keys"')
        if "tolerationSeconds" in toleration and effect != "NoExecute":
            why = "effect must be 'NoExecute' when `tolerationSeconds` is set"
            yield invalid(f"{at}[{index}].effect", effect, why)
        if operator in ("", "Equal"):
            yield from is_label_value(value, f"{at}[{index}].operator")
        elif operator != "Exists":
            yield not_supported(f"{at}[{index}].operator", operator, ["Equal", "Exists"])
        elif value:
            why = "value must be empty when `operator` is 'Exists'"
            yield invalid(f"{at}[{index}].operator", value, why)
        if effect and effect not in TAINT_EFFECTS:
            yield not_supported(f"{at}[{index}].effect", effect, TAINT_EFFECTS)


def check_spread(constraints: Sequence[Object], at: str) -> Iterator[FieldError]:
    for index, constraint in enumerate(constraints):
        here, action = f"{at}[{index}]", constraint["whenUnsatisfiable"]
        yield from _check_constraint(constraint, here)
        if "minDomains" in constraint and action != "DoNotSchedule":
            why = f"can only use minDomains if whenUnsatisfiable=DoNotSchedule, not {action}"
            yield invalid(f"{here}.minDomains", constraint["minDomains"], why)
        yield from _label_keys(constraint, here)
    pairs = [f"{{{each['topologyKey']}, {each['whenUnsatisfiable']}}}" for each in constraints]
    for from_end, pair in repeats(reversed(pairs)):  # Kubernetes blames the earlier of two.
        yield duplicate(
            f"{at}[{len(pairs) - 1 - from_end}].{{topologyKey, whenUnsatisfiable}}", pair
        )


def _above_zero(number: int, at: str) -> Iterator[FieldError]:
    if number <= 0:
        yield invalid(at, number, "must be greater than zero")


def _node_label_term(check_value: Check) -> Check:
    def check(term: Object, at: str) -> Iterator[FieldError]:
        if term["operator"] not in ("Gt", "Lt"):
            yield from check_operator(term, at, "not a valid selector operator")
        elif len(term.get("values", ())) != 1:
            why = "must be specified single value when `operator` is 'Lt' or 'Gt'"
            yield required(f"{at}.values", why)
        yield from is_qualified_name(term["key"], f"{at}.key")
        yield from each(check_value)(term.get("values", ()), f"{at}.values")

    return check


def _node_field_term(term: Object, at: str) -> Iterator[FieldError]:
    values = term.get("values", ())
    if term["operator"] not in ("In", "NotIn"):
        yield invalid(f"{at}.operator", term["operator"], "not a valid selector operator")
    elif len(values) != 1:
        why = "must be only one value when `operator` is 'In' or 'NotIn' for node field selector"
        yield required(f"{at}.values", why)
    if term["key"] == "metadata.name":
        yield from each(is_dns_subdomain)(values, f"{at}.values")
    else:
        yield invalid(f"{at}.key", term["key"], "not a valid field selector key")


def _node_term(check_value: Check) -> Check:
    return fields(
        matchExpressions=each(_node_label_term(check_value)), matchFields=each(_node_field_term)
    )


def _pod_term(term: Object, at: str) -> Iterator[FieldError]:
    yield from _check_selectors(term, at)
    for namespace in term.get("namespaces", ()):
        yield from is_dns_label(namespace, f"{at}.namespace")
    yield from _label_keys(term, at)
    if not term["topologyKey"]:
        yield required(f"{at}.topologyKey", "can not be empty")
    yield from is_qualified_name(term["topologyKey"], f"{at}.topologyKey")


def _label_keys(term: Object, at: str) -> Iterator[FieldError]:
    for field in present(term, _KEY_OPERATORS):
        if "labelSelector" in term:
            yield from each(is_qualified_name)(term[field], f"{at}.{field}")
        else:
            yield not_allowed(
                f"{at}.{field}", "must not be specified when labelSelector is not set"
            )
    if "matchLabelKeys" not in term:
        return
    selector = term.get("labelSelector", {})
    # Once is no clash: `narrow_selectors` has put it there.
    used = [
        *selector.get("matchLabels", ()),
        *(t["key"] for t in selector.get("matchExpressions", ())),
    ]
    twice, mismatched = {key for _, key in repeats(used)}, set(term.get("mismatchLabelKeys", ()))
    for index, key in enumerate(term["matchLabelKeys"]):
        if key in twice:
            yield invalid(f"{at}[{index}]", key, "exists in both matchLabelKeys and labelSelector")
        if key in mismatched:
            why = "exists in both matchLabelKeys and mismatchLabelKeys"
            yield invalid(f"{at}.matchLabelKeys[{index}]", key, why)


_check_selectors = fields(labelSelector=check_selector, namespaceSelector=check_selector)
_check_constraint = fields(
    maxSkew=_above_zero,
    topologyKey=Needed(detail="can not be empty"),
    whenUnsatisfiable=one_of("DoNotSchedule", "ScheduleAnyway"),
    minDomains=_above_zero,
    nodeAffinityPolicy=one_of("Honor", "Ignore"),
    nodeTaintsPolicy=one_of("Honor", "Ignore"),
    labelSelector=check_selector,
)
check_node_selector = fields(
    nodeSelectorTerms=Needed(
        each(_node_term(is_label_value)), "must have at least one node selector term"
    )
)
_node_affinity = fields(
    requiredDuringSchedulingIgnoredDuringExecution=check_node_selector,
    preferredDuringSchedulingIgnoredDuringExecution=each(
        fields(weight=_is_weight, preference=_node_term(anything))
    ),
)
_pod_affinity = fields(
    requiredDuringSchedulingIgnoredDuringExecution=each(_pod_term),
    preferredDuringSchedulingIgnoredDuringExecution=each(
        fields(weight=_is_weight, podAffinityTerm=_pod_term)
    ),
)
check_affinity = fields(
    nodeAffinity=_node_affinity, podAffinity=_pod_affinity, podAntiAffinity=_pod_affinity
)
