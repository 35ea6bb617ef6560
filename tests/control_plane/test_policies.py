"""Validating admission policies, through a real API server."""

import secrets

import pytest
from support.access import access_to, thing

from wherry.api.errors import ApiError, Forbidden, Invalid
from wherry.api.kinds import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, CONFIG_MAPS, Kind
from wherry.api.kinds import CUSTOM_RESOURCE_DEFINITIONS as DEFINITIONS
from wherry.api.kinds import VALIDATING_ADMISSION_POLICIES as POLICIES
from wherry.api.kinds import VALIDATING_ADMISSION_POLICY_BINDINGS as BINDINGS
from wherry.api.objects import Key, key_of
from wherry.testing.waiting import eventually

EVERY = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]}
MAPS = EVERY | {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
MAP_KIND = {"apiVersion": "v1", "kind": "ConfigMap"}


class Scene:
    """A namespace of its own, to which every policy that it installs is confined."""

    def __init__(self, client, access):
        self.client, self.access, self.namespace, self.made = client, access, access.namespace, []

    def make(self, kind, name, **fields):
        made = self.client.create(kind, {"metadata": {"name": name}, **fields})
        self.made.append((kind, key_of(made)))
        return made

    def install(self, *validations, binding=(), match=None, **spec):
        name = f"policy-{secrets.token_hex(4)}"
        here = {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}}
        spec["matchConstraints"] = match or {"resourceRules": [MAPS], "namespaceSelector": here}
        spec["validations"] = [v if isinstance(v, dict) else {"expression": v} for v in validations]
        self.make(POLICIES, name, spec=spec)
        bound = {"policyName": name, "validationActions": ["Deny"], **dict(binding)}
        self.make(BINDINGS, name, spec=bound)
        self.client.get(BINDINGS, Key("", name))  # A read waits for the server's cache.
        return name

    def write(self, name="subject", labels=None, **data):
        metadata = {"name": name, "namespace": self.namespace, "labels": labels or {}}
        made = self.client.create(CONFIG_MAPS, {"metadata": metadata, "data": data})
        return self.client.get(CONFIG_MAPS, key_of(made))

    def refusal(self, **data):
        with pytest.raises(ApiError) as caught:
            self.write(**data)
        return caught.value.message.partition("denied request: ")[2]


@pytest.fixture
def scene(api_server):
    with access_to(api_server) as access:
        scene = Scene(api_server.client, access)
        yield scene
        for kind, key in reversed(scene.made):
            scene.client.delete(kind, key)


def test_a_denial_names_the_policy_and_has_the_reason_that_it_gave(scene):
    too_many = {
        "expression": "variables.count < 2",
        "messageExpression": "'%d keys in %s'.format([variables.count, request.name])",
        "reason": "Forbidden",
    }
    variables = [
        {"name": "unread", "expression": "object.nothing"},
        {"name": "count", "expression": "size(object.data)"},
    ]
    here = "namespaceObject.metadata.name == request.namespace"
    name = scene.install(here, too_many, variables=variables)
    with pytest.raises(Forbidden) as caught:
        scene.write(a="1", b="2")
    assert caught.value.message == (
        f"configmaps \"subject\" is forbidden: ValidatingAdmissionPolicy '{name}' "
        f"with binding '{name}' denied request: 2 keys in subject"
    )
    assert scene.write(a="1")


def test_updates_and_deletions_see_the_old_object(scene):
    scene.install("oldObject == null || (object != null && object.data.a == oldObject.data.a)")
    key = key_of(scene.write(a="1"))
    scene.client.patch(CONFIG_MAPS, key, {"data": {"b": "2"}})
    with pytest.raises(Invalid, match="failed expression: oldObject == null"):
        scene.client.patch(CONFIG_MAPS, key, {"data": {"a": "2"}})
    with pytest.raises(Invalid):
        scene.client.delete(CONFIG_MAPS, key)


def test_errors_obey_the_failure_policy_and_conditions_narrow(scene):
    scene.install("object.nothing == 1", failurePolicy="Ignore")
    conditions = [{"name": "marked", "expression": "has(object.data.mark)"}]
    scene.install("object.nothing == 2", matchConditions=conditions)
    assert scene.refusal(mark="x") == (
        "expression 'object.nothing == 2' resulted in error: no such key: nothing"
    )
    assert scene.write(a="1")


def test_a_warning_lets_the_write_pass(scene):
    name = scene.install(
        {"expression": "false", "message": "mind"}, binding={"validationActions": ["Warn"]}
    )
    body = thing(CONFIG_MAPS, "warned", scene.namespace)
    reply = scene.access.admin.send("POST", f"{scene.access.core}/configmaps", body)
    assert reply.status_code == 201
    assert f"Policy '{name}' with binding '{name}': mind" in reply.headers["warning"]


def test_every_selected_parameter_must_agree(scene):
    for name, most in ("loose", "9"), ("tight", "3"):
        scene.write(name, {"limit": "yes"}, most=most)
    reference = {"selector": {"matchLabels": {"limit": "yes"}}, "parameterNotFoundAction": "Deny"}
    within = {
        "expression": "int(object.data.n) <= int(params.data.most)",
        "messageExpression": "'over ' + params.metadata.name",
    }
    scene.install(within, paramKind=MAP_KIND, binding={"paramRef": reference})
    assert scene.refusal(n="5") == "over tight"
    assert scene.write(n="3")


def test_a_missing_parameter_allows_or_denies_as_the_binding_says(scene):
    for action in "Allow", "Deny":
        assert scene.write(f"before-{action.lower()}")
        reference = {"name": "absent", "parameterNotFoundAction": action}
        scene.install("false", paramKind=MAP_KIND, binding={"paramRef": reference})
    assert scene.refusal().startswith("failed to configure binding: no params found")


def test_a_custom_kind_can_be_the_parameter_and_types_are_checked(scene):
    group = f"{scene.namespace}.example.com"
    schema = {"type": "object", "properties": {"most": {"type": "integer"}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": "Limit", "plural": "limits"}
    spec = {"group": group, "scope": "Cluster", "names": names, "versions": [version]}
    scene.make(DEFINITIONS, f"limits.{group}", spec=spec)
    limits = Kind(f"{group}/v1", "Limit", "limits", namespaced=False)
    eventually(lambda: scene.access.admin.code("GET", f"/apis/{group}/v1/limits") == 200)
    scene.make(limits, "keys", most=1)
    name = scene.install(
        "size(object.data) <= params.most",
        "!has(object.date) && !has(params.least)",
        paramKind={"apiVersion": f"{group}/v1", "kind": "Limit"},
        binding={"paramRef": {"name": "keys", "parameterNotFoundAction": "Deny"}},
    )
    assert scene.refusal(a="1", b="2") == "failed expression: size(object.data) <= params.most"
    status = eventually(lambda: scene.client.get(POLICIES, Key("", name))["status"])
    (warning,) = status["typeChecking"]["expressionWarnings"]
    assert (status["observedGeneration"], warning["fieldRef"]) == (
        1,
        "spec.validations[1].expression",
    )
    assert warning["warning"].startswith("/v1, Kind=ConfigMap: ERROR: <input>:1:5: undefined field")
    assert "undefined field 'least'" in warning["warning"]


def test_the_authorizer_answers_for_the_caller_or_an_account(scene):
    nobody = "authorizer.serviceAccount('default', 'nobody')"
    scene.install(
        "authorizer.requestResource.check('delete').allowed()",
        f"{nobody}.path('/healthz').check('get').allowed()",
        {
            "expression": f"{nobody}.group('').resource('secrets').check('get').allowed()",
            "message": "no right",
        },
    )
    assert scene.refusal() == "no right"


def test_a_policy_cannot_read_what_its_author_may_not(scene):
    name, group = scene.namespace, "admissionregistration.k8s.io"
    scene.make(
        CLUSTER_ROLES, name, rules=[{"apiGroups": [group], "resources": ["*"], "verbs": ["*"]}]
    )
    role, user = {"kind": "ClusterRole", "name": name}, {"kind": "User", "name": name}
    scene.make(CLUSTER_ROLE_BINDINGS, name, roleRef=role, subjects=[user])
    spec = {
        "paramKind": {"apiVersion": "v1", "kind": "Secret"},
        "matchConstraints": {"resourceRules": [MAPS]},
        "validations": [{"expression": "true"}],
    }
    reference = {"name": "key", "parameterNotFoundAction": "Deny"}
    bound = {"policyName": name, "validationActions": ["Deny"], "paramRef": reference}
    for kind, each in (POLICIES, spec), (BINDINGS, bound):
        path, body = f"/apis/{group}/v1/{kind.plural}?dryRun=All", thing(kind, name, spec=each)
        reply = scene.access.admin.send("POST", path, body, headers=[("impersonate-user", name)])
        assert reply.status_code == 422
        assert '"get" permission' in reply.json()["message"]


def test_a_policy_against_everything_can_be_removed(scene):
    name = scene.install("false", match={"resourceRules": [EVERY]})
    assert scene.refusal() == "failed expression: false"
    eventually(lambda: scene.client.get(POLICIES, Key("", name))["status"])
    scene.made.remove((POLICIES, Key("", name)))
    scene.client.delete(POLICIES, Key("", name))
    scene.client.get(BINDINGS, Key("", name))
    assert scene.write()
