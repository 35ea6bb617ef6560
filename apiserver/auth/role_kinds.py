"""The kinds of RBAC: Role, ClusterRole, RoleBinding and ClusterRoleBinding."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from wherry.api.kinds import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, Kind
from wherry.api.names import dns_subdomain, path_segment
from wherry.api.objects import Json, Object, clone, dig

from ..field_errors import FieldError, invalid, not_supported, required
from ..kinds.metadata import check_selector
from ..resource import AGE, NAME, Column, Resource
from ..settings import Settings

RBAC = ROLES.group
_GROUP_OF_SUBJECT = {"ServiceAccount": "", "User": RBAC, "Group": RBAC}


def _role_resource(kind: Kind[Object]) -> Resource[Object]:
    return Resource(
        kind,
        name_rule=path_segment,
        validate=partial(_validate_role, kind),
        create_on_update=True,
        columns=[NAME, Column("Created At", _created_at, type="date")],
        built_in=partial(_built_in, kind),
    )


def _binding_resource(kind: Kind[Object]) -> Resource[Object]:
    return Resource(
        kind,
        name_rule=path_segment,
        default=_default_binding,
        validate=partial(_validate_binding, kind),
        create_on_update=True,
        columns=[
            NAME,
            Column("Role", lambda b, _: f"{b['roleRef']['kind']}/{b['roleRef']['name']}"),
            AGE,
            Column("Users", partial(_subjects, "User"), wide=True),
            Column("Groups", partial(_subjects, "Group"), wide=True),
            Column("ServiceAccounts", partial(_subjects, "ServiceAccount"), wide=True),
        ],
        built_in=partial(_built_in, kind),
    )


def _validate_role(kind: Kind[Object], role: Object, _: Object | None) -> Iterator[FieldError]:
    for index, rule in enumerate(role.get("rules") or ()):
        yield from _validate_rule(f"rules[{index}]", rule, kind.namespaced)
    if (aggregation := role.get("aggregationRule")) is not None:
        field = "aggregationRule.clusterRoleSelectors"
        if not (selectors := aggregation.get("clusterRoleSelectors") or ()):
            why = "at least one clusterRoleSelector required if aggregationRule is non-nil"
            yield required(field, why)
        for index, selector in enumerate(selectors):
            yield from check_selector(selector, f"{field}[{index}]")


def _validate_rule(field: str, rule: Object, namespaced: bool) -> Iterator[FieldError]:
    if not rule.get("verbs"):
        yield required(f"{field}.verbs", "verbs must contain at least one value")
    if urls := rule.get("nonResourceURLs"):
        if namespaced:
            why = "namespaced rules cannot apply to non-resource URLs"
            yield invalid(f"{field}.nonResourceURLs", urls, why)
        if rule.get("apiGroups") or rule.get("resources") or rule.get("resourceNames"):
            why = "rules cannot apply to both regular resources and non-resource URLs"
            yield invalid(f"{field}.nonResourceURLs", urls, why)
        return
    if not rule.get("apiGroups"):
        yield required(f"{field}.apiGroups", "resource rules must supply at least one api group")
    if not rule.get("resources"):
        yield required(f"{field}.resources", "resource rules must supply at least one resource")


def _default_binding(binding: Json) -> None:
    role = binding["roleRef"] = binding.get("roleRef") or {}
    role["apiGroup"] = role.get("apiGroup") or RBAC
    for subject in binding.get("subjects") or ():
        if not subject.get("apiGroup") and subject.get("kind") in ("User", "Group"):
            subject["apiGroup"] = RBAC


def _validate_binding(
    kind: Kind[Object], binding: Object, old: Object | None
) -> Iterator[FieldError]:
    role = binding["roleRef"]
    kinds = ["Role", "ClusterRole"] if kind.namespaced else ["ClusterRole"]
    if role["apiGroup"] != RBAC:
        yield not_supported("roleRef.apiGroup", role["apiGroup"], [RBAC])
    if role.get("kind") not in kinds:
        yield not_supported("roleRef.kind", role.get("kind") or "", kinds)
    if not (name := role.get("name") or ""):
        yield required("roleRef.name")
    yield from (invalid("roleRef.name", name, why) for why in path_segment(name))
    for index, subject in enumerate(binding.get("subjects") or ()):
        yield from _validate_subject(f"subjects[{index}]", subject, kind.namespaced)
    if old is not None and role != old["roleRef"]:
        yield invalid("roleRef", role, "cannot change roleRef")


def _validate_subject(field: str, subject: Object, namespaced: bool) -> Iterator[FieldError]:
    kind, name, group = (subject.get(each) or "" for each in ("kind", "name", "apiGroup"))
    if not name:
        yield required(f"{field}.name")
    if kind not in _GROUP_OF_SUBJECT:
        yield not_supported(f"{field}.kind", kind, _GROUP_OF_SUBJECT)
        return
    if kind == "ServiceAccount" and name:
        yield from (invalid(f"{field}.name", name, why) for why in dns_subdomain(name))
    if group != _GROUP_OF_SUBJECT[kind]:
        yield not_supported(f"{field}.apiGroup", group, [_GROUP_OF_SUBJECT[kind]])
    if kind == "ServiceAccount" and not namespaced and not subject.get("namespace"):
        yield required(f"{field}.namespace")


def _created_at(role: Object, _: object) -> str:
    return str(dig(role, "metadata.creationTimestamp", ""))


def _subjects(kind: str, binding: Object, _: object) -> str:
    return ", ".join(
        f"{each.get('namespace', '')}/{each['name']}" if kind == "ServiceAccount" else each["name"]
        for each in binding.get("subjects") or ()
        if each["kind"] == kind
    )


def _built_in(kind: Kind[Object], _: Settings) -> Sequence[Json]:
    return clone(_documents().get(kind.name, []))


@cache
def _documents() -> Mapping[str, list[Json]]:
    """Everything in the folder `roles`, by kind."""
    from wherry.api.yaml_codec import load_documents

    by_kind: dict[str, list[Json]] = {}
    for path in sorted(Path(__file__).with_name("roles").glob("*.yaml")):
        for document in load_documents(path.read_bytes()):
            thing = {"apiVersion": ROLES.api_version, **document.value}
            metadata = thing["metadata"]
            metadata.setdefault("labels", {})["kubernetes.io/bootstrapping"] = "rbac-defaults"
            notes = metadata.setdefault("annotations", {})
            notes["rbac.authorization.kubernetes.io/autoupdate"] = "true"
            if "roleRef" in thing:  # Or it would seem to differ from the stored one at each start.
                _default_binding(thing)
            by_kind.setdefault(thing["kind"], []).append(thing)
    return by_kind


ROLE_RESOURCES = [
    _role_resource(CLUSTER_ROLES),
    _binding_resource(CLUSTER_ROLE_BINDINGS),
    _role_resource(ROLES),
    _binding_resource(ROLE_BINDINGS),
]
