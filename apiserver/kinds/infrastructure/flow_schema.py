"""FlowSchema: which requests belong to which priority level."""

from collections.abc import Iterator, Sequence

from wherry.api.kinds import FLOW_SCHEMAS
from wherry.api.names import dns_label
from wherry.api.objects import Json, Object, condition
from wherry.api.types import FlowSchema

from ...field_errors import FieldError, invalid, not_allowed, not_supported, required
from ...resource import AGE, NAME, Column, Part, Resource
from ..checks import (
    NEEDED,
    Check,
    Needed,
    all_of,
    anything,
    each,
    fields,
    is_dns_label,
    is_dns_subdomain,
    one_of,
)
from ..reading import NONE, number_column, text_column
from .lists import unique
from .unused import unused_in

EXEMPT = "exempt"
LAST_PRECEDENCE = 10_000
_VERBS = (
    *("create", "delete", "deletecollection", "get", "list"),
    *("patch", "proxy", "update", "watch"),
)


def default(schema: Json) -> None:
    schema["spec"]["matchingPrecedence"] = schema["spec"]["matchingPrecedence"] or 1000


def validate(schema: FlowSchema, old: FlowSchema | None) -> Iterator[FieldError]:
    at, precedence = "spec.matchingPrecedence", schema["spec"]["matchingPrecedence"]
    if precedence <= 0:
        yield invalid(at, precedence, "must be a positive value")
    elif precedence > LAST_PRECEDENCE:
        yield invalid(at, precedence, f"must not be greater than {LAST_PRECEDENCE}")
    elif precedence == 1 and schema["metadata"].get("name") != EXEMPT:
        yield invalid(
            at, precedence, "only the schema named 'exempt' may have matchingPrecedence 1"
        )
    yield from _check_spec(schema["spec"], "spec")


def validate_status(new: Object, old: Object) -> Iterator[FieldError]:
    conditions = new["status"].get("conditions", ())
    yield from all_of(unique("type"), each(fields(type=NEEDED)))(conditions, "status.conditions")


def _subject(subject: Object, at: str) -> Iterator[FieldError]:
    if (kind := subject["kind"]) not in _SUBJECTS:
        yield not_supported(f"{at}.kind", kind, sorted(_SUBJECTS))
        return
    for other, (field, check) in _SUBJECTS.items():
        if other != kind and field in subject:
            why = f"{field} is forbidden when subject kind is not '{other}'"
            yield not_allowed(f"{at}.{field}", why)
        elif other == kind and field not in subject:
            yield required(f"{at}.{field}", f"{field} is required when subject kind is '{kind}'")
        elif other == kind:
            yield from check(subject[field], f"{at}.{field}")


def _names(noun: str, check: Check = anything) -> Needed:
    """A list that is either `*` alone, or names that each pass `check`."""

    def check_all(names: Sequence[str], at: str) -> Iterator[FieldError]:
        if "*" not in names:
            yield from check(names, at)
        elif len(names) > 1:
            yield invalid(at, names, f"if '*' is present, must not specify other {noun}s")

    return Needed(check_all, f"must contain at least one {noun}")


def _verbs(verbs: Sequence[str], at: str) -> Iterator[FieldError]:
    if not set(verbs) <= set(_VERBS):
        yield not_supported(at, verbs, _VERBS)


def _url(path: str, at: str) -> Iterator[FieldError]:
    problems = {
        "must not be empty": not path,
        "must start with slash": not path.startswith("/"),
        "must not contain white-space": " " in path,
        "must not contain double slash": "//" in path,
        "wildcard can only do suffix matching": "*" in path.removesuffix("/*"),
    }
    yield from [invalid(at, path, why) for why, broken in problems.items() if broken][:1]


def _namespaces(rule: Object, at: str) -> Iterator[FieldError]:
    at, names = f"{at}.namespaces", rule.get("namespaces") or ()
    if not names and not rule.get("clusterScope"):
        why = "resource rules that are not cluster scoped must supply at least one namespace"
        yield required(at, why)
    elif "*" in names and len(names) > 1:
        yield invalid(at, names, "if '*' is present, must not specify other namespaces")
    elif "*" not in names:
        for index, name in enumerate(names):
            yield from (invalid(f"{at}[{index}]", name, problem) for problem in dns_label(name))


def _has_rules(rule: Object, at: str) -> Iterator[FieldError]:
    if "resourceRules" not in rule and "nonResourceRules" not in rule:
        yield required(at, "at least one of resourceRules and nonResourceRules has to be non-empty")


_SUBJECTS: dict[str, tuple[str, Check]] = {
    "ServiceAccount": (
        "serviceAccount",
        fields(
            name=Needed(lambda name, at: () if name == "*" else is_dns_subdomain(name, at)),
            namespace=Needed(is_dns_label, "must specify namespace for service account"),
        ),
    ),
    "User": ("user", fields(name=NEEDED)),
    "Group": ("group", fields(name=NEEDED)),
}
_resource_rule = fields(
    verbs=_names("verb", _verbs), apiGroups=_names("API group"), resources=_names("resource")
)
_url_rule = fields(verbs=_names("verb", _verbs), nonResourceURLs=_names("URL", each(_url)))
_rule = fields(
    subjects=Needed(each(_subject), "subjects must contain at least one value"),
    resourceRules=each(all_of(_resource_rule, _namespaces)),
    nonResourceRules=each(_url_rule),
)
_check_spec = fields(
    distinguisherMethod=lambda method, at: one_of("ByNamespace", "ByUser")(
        method["type"], f"{at}.type"
    ),
    priorityLevelConfiguration=fields(
        name=Needed(is_dns_subdomain, "must reference a priority level")
    ),
    rules=each(all_of(_rule, _has_rules)),
)

FLOW_SCHEMA = Resource[FlowSchema](
    FLOW_SCHEMAS,
    subresources=[Part("status", ["status"], validate_status)],
    default=default,
    validate=validate,
    warn=unused_in,
    generation=lambda schema: schema["spec"],
    columns=[
        NAME,
        text_column("PriorityLevel", "spec.priorityLevelConfiguration.name"),
        number_column("MatchingPrecedence", "spec.matchingPrecedence", "string"),
        text_column("DistinguisherMethod", "spec.distinguisherMethod.type", NONE),
        AGE,
        Column("MissingPL", lambda schema, _: condition(schema, "Dangling").get("status", "?")),
    ],
)
