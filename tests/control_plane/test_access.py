"""Tokens, roles and reviews, through a real API server."""

import jwt
import pytest
from support.access import RBAC, access_to, binding, pod, role, rule, thing

from wherry.api import kinds
from wherry.apiserver.auth.account_tokens import ISSUER


@pytest.fixture
def access(api_server):
    with access_to(api_server) as made:
        yield made


def test_a_stranger_reads_only_health_and_version_and_learns_nothing_of_what_exists(access):
    stranger, wrong = access.caller(), access.caller(token="wrong")
    for path in "/healthz", "/livez", "/readyz", "/version":
        assert stranger.code("GET", path) == 200
    for path in "/api", "/openid/v1/jwks", f"{access.core}/pods", "/apis/no.such/v1/things/a":
        assert (stranger.code("GET", path), wrong.code("GET", path)) == (403, 401)


def test_a_token_can_be_checked_with_the_published_key_alone(access):
    robot = access.account("robot")
    token = access.token("robot", audiences=["vault"], expirationSeconds=900).json()["status"][
        "token"
    ]
    issuer = robot.send("GET", "/.well-known/openid-configuration").json()["issuer"]
    keys = jwt.PyJWKSet.from_dict(robot.send("GET", "/openid/v1/jwks").json())
    key = keys[jwt.get_unverified_header(token)["kid"]]
    claims = jwt.decode(token, key, audience="vault", issuer=issuer)
    assert claims["sub"] == f"system:serviceaccount:{access.namespace}:robot"
    assert claims["exp"] - claims["iat"] == 900

    assert access.caller(token=token).code("GET", "/api") == 401
    assert ISSUER in access.admin.review(kinds.TOKEN_REVIEWS, token=token)["error"]
    reviewed = access.admin.review(kinds.TOKEN_REVIEWS, token=token, audiences=["x", "vault"])
    assert (reviewed["user"]["username"], reviewed["audiences"]) == (claims["sub"], ["vault"])


@pytest.mark.parametrize("kind", [kinds.PODS, kinds.SECRETS, kinds.NODES], ids=lambda k: k.name)
def test_a_token_dies_with_the_object_that_it_is_bound_to(access, kind):
    unbound, name = access.account("robot"), access.namespace
    holder = thing(kind, name, access.namespace if kind.namespaced else "")
    if kind is kinds.PODS:
        holder = pod(name, access.namespace, serviceAccountName="robot")
    access.admin.create(holder)
    reference = {"apiVersion": "v1", "kind": kind.name, "name": name}
    assert access.token("robot", boundObjectRef={**reference, "uid": "x"}).status_code == 409
    issued = access.token("robot", boundObjectRef=reference, expirationSeconds=2**32).json()
    bound = access.caller(token=issued["status"]["token"])
    assert bound.code("GET", "/api") == 200
    path = f"{access.core if kind.namespaced else '/api/v1'}/{kind.plural}/{name}"
    assert access.admin.code("DELETE", path) == 200
    assert access.admin.code("GET", path) == 404
    assert (bound.code("GET", "/api"), unbound.code("GET", "/api")) == (401, 200)


def test_a_token_request_that_makes_no_sense_is_refused(access):
    access.account("robot")
    access.admin.create(pod("other", access.namespace))
    for spec, code in [
        ({"expirationSeconds": 0}, 422),
        ({"expirationSeconds": 2**32 + 1}, 422),
        ({"audiences": ["x" * 20000]}, 422),
        ({"boundObjectRef": {}}, 400),
        ({"boundObjectRef": {"apiVersion": "v1", "kind": "ConfigMap", "name": "a"}}, 400),
        ({"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "missing"}}, 404),
        ({"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "other"}}, 400),
    ]:
        assert access.token("robot", **spec).status_code == code, spec
    assert access.token("nobody").status_code == 404


def test_a_right_to_one_name_shows_no_other_object_by_any_route(access):
    for name in "mine", "theirs":
        access.admin.create(thing(kinds.SECRETS, name, access.namespace))
    robot = access.account("robot", rule("get list watch", "secrets", names="mine"))
    secrets, by_name = f"{access.core}/secrets", "fieldSelector=metadata.name"
    legacy = f"/api/v1/watch/namespaces/{access.namespace}/secrets/mine?timeoutSeconds=1"
    for path in legacy, f"{secrets}?{by_name}=mine&{by_name}=theirs":
        reply = robot.send("GET", path)
        assert (reply.status_code, '"mine"' in reply.text, "theirs" in reply.text) == (
            200,
            True,
            False,
        )
    for path in secrets, f"{secrets}/theirs", f"{secrets}/missing", f"{secrets}?{by_name}!=mine":
        assert robot.code("GET", path) == 403


def test_nobody_grants_what_they_do_not_hold_unless_they_may_escalate_or_bind(access):
    namespace, admin = access.namespace, access.admin
    writes = rule("create patch", "roles rolebindings", RBAC)
    robot = access.account("robot", writes, rule("get", "pods"))
    roles = f"/apis/{RBAC}/v1/namespaces/{namespace}/roles"
    robot.create(role("held", rule("get", "pods", names="a"), namespace=namespace))
    robot.create(binding("held", "bob", namespace, of="Role"))
    more = role("more", rule("get list", "pods"), namespace=namespace)
    assert (
        robot.post(more)
        .json()["message"]
        .endswith('not currently held:\n{APIGroups:[""], Resources:["pods"], Verbs:["list"]}')
    )
    assert robot.code("PATCH", f"{roles}/held", {"rules": more["rules"]}) == 403
    assert robot.post(binding("cluster-admin", "bob", namespace)).status_code == 403
    assert robot.post(binding("not-yet", "bob", namespace)).status_code == 404
    many = [str(n) for n in range(1000)]
    huge = role("huge", {"verbs": many, "apiGroups": many, "resources": many}, namespace=namespace)
    assert "too many to compare" in robot.post(huge).json()["message"]

    admin.create(more)
    assert robot.code("PATCH", f"{roles}/more", {"metadata": {"finalizers": ["a.io/b"]}}) == 200
    assert robot.code("PATCH", f"{roles}/more", {"metadata": {"finalizers": None}}) == 200
    assert robot.code("PATCH", f"{roles}/more", {"metadata": {"labels": {"a": "b"}}}) == 403

    special = [rule("escalate", "roles", RBAC), rule("bind", "clusterroles", RBAC, "cluster-admin")]
    assert admin.code("PATCH", f"{roles}/robot", {"rules": [writes, *special]}) == 200
    assert robot.code("PATCH", f"{roles}/held", {"rules": more["rules"]}) == 200
    robot.create(binding("cluster-admin", "bob", namespace))


def test_an_aggregation_rule_needs_every_right(access):
    name, robot = access.namespace, access.account("robot")
    access.admin.create(role(name, rule("create", "clusterroles", RBAC)))
    access.admin.create(binding(name, f"system:serviceaccounts:{name}", subject="Group"))
    gathering = role(f"{name}-all", aggregationRule={"clusterRoleSelectors": [{}]})
    assert "must have cluster-admin privileges" in robot.post(gathering).json()["message"]


def test_reviews_answer_as_requests_are_judged(access):
    namespace, robot = access.namespace, access.account("robot", rule("list", "pods"))
    asked = {"verb": "list", "resource": "pods", "namespace": namespace}
    assert robot.review(kinds.SELF_SUBJECT_ACCESS_REVIEWS, resourceAttributes=asked) == {
        "allowed": True,
        "reason": f'RBAC: allowed by RoleBinding "robot-robot/{namespace}" of Role "robot" '
        f'to ServiceAccount "robot/{namespace}"',
    }
    rules = robot.review(kinds.SELF_SUBJECT_RULES_REVIEWS, namespace=namespace)
    assert rule("list", "pods") in rules["resourceRules"]
    user = robot.review(kinds.SELF_SUBJECT_REVIEWS)["userInfo"]["username"]

    def local(**changes):
        spec = {"user": user, "resourceAttributes": asked | changes}
        return access.admin.post(
            thing(kinds.LOCAL_SUBJECT_ACCESS_REVIEWS, "", namespace, spec=spec)
        )

    assert [local(verb=verb).json()["status"]["allowed"] for verb in ("list", "get")] == [
        True,
        False,
    ]
    assert local(namespace="default").status_code == 422


@pytest.mark.parametrize(
    ("kind", "fields", "faults"),
    [
        (kinds.ROLES, {"rules": [{}]}, "rules[0].verbs rules[0].apiGroups rules[0].resources"),
        (
            kinds.ROLES,
            {"rules": [{"verbs": ["get"], "nonResourceURLs": ["/"]}]},
            "rules[0].nonResourceURLs",
        ),
        (kinds.CLUSTER_ROLES, {"aggregationRule": {}}, "aggregationRule.clusterRoleSelectors"),
        (
            kinds.ROLE_BINDINGS,
            {"subjects": [None]},
            "roleRef.kind roleRef.name subjects[0].name subjects[0].kind",
        ),
        (
            kinds.CLUSTER_ROLE_BINDINGS,
            {
                "roleRef": {"kind": "Role", "name": "a"},
                "subjects": [{"kind": "ServiceAccount", "name": "a"}],
            },
            "roleRef.kind subjects[0].namespace",
        ),
        (kinds.CERTIFICATE_SIGNING_REQUESTS, {}, "spec.request spec.usages spec.signerName"),
        (kinds.SUBJECT_ACCESS_REVIEWS, {}, "metadata spec.resourceAttributes spec.user"),
    ],
)
def test_every_field_at_fault_is_named(access, kind, fields, faults):
    reply = access.admin.post(
        thing(kind, "bad", access.namespace if kind.namespaced else "", **fields)
    )
    assert [cause["field"] for cause in reply.json()["details"]["causes"]] == faults.split()


@pytest.mark.parametrize(
    ("component", "reads_secrets"),
    [("scheduler", False), ("cloud", False), ("simulator", False), ("controllers", True)],
)
def test_only_the_controller_manager_lists_secrets(access, component, reads_secrets):
    caller = access.component(component)
    assert caller.code("GET", "/api/v1/pods") == 200
    assert caller.code("GET", "/api/v1/secrets") == (200 if reads_secrets else 403)
    assert caller.post(binding("cluster-admin", "eve")).status_code == 403


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("/api/v1/persistentvolumes", 200),
        ("/api/v1/services", 403),
        ("/apis/apps/v1/statefulsets", 403),
    ],
)
def test_our_scheduler_reads_less_than_kubernetes_own(access, path, code):
    assert access.component("scheduler").code("GET", path) == code
