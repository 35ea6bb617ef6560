from urllib.parse import parse_qsl

import pytest
from support.access import MemoryStore, binding, pod, role, rule, thing

from wherry.api.errors import ApiError, Forbidden
from wherry.api.extensions import SIMULATED_LABEL, SIMULATORS_GROUP
from wherry.api.kinds import NODES, PERSISTENT_VOLUMES
from wherry.apiserver.auth.gate import Gate
from wherry.apiserver.auth.node_restriction import node_faults
from wherry.apiserver.auth.users import ANONYMOUS
from wherry.apiserver.call import User
from wherry.apiserver.settings import Settings
from wherry.apiserver.target import parse_target

A = "/api/v1/namespaces/a"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
ANN = User("ann", ("team",))
NODE = User("system:node:n1", ("system:nodes",))
SIMULATOR = User("wherry:simulator", (SIMULATORS_GROUP,))
USES = {
    "serviceAccountName": "robot",
    "imagePullSecrets": [{"name": "pull"}],
    "initContainers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "variable"}}}]}],
    "ephemeralContainers": [{"envFrom": [{"configMapRef": {"name": "settings"}}]}],
    "volumes": [
        {"secret": {"secretName": "mounted"}},
        {"projected": {"sources": [{"secret": {"name": "projected"}}]}},
        {"persistentVolumeClaim": {"claimName": "data"}},
        {"name": "scratch", "ephemeral": {}},
    ],
}


@pytest.fixture
def store():
    """The nodes' role allows everything here, so that only the confinement refuses."""
    return MemoryStore(
        role("system:node", rule("*", "*", "*")),
        binding("system:node", "system:nodes", subject="Group"),
        binding("system:node", SIMULATORS_GROUP, subject="Group"),
        thing(NODES, "n1"),
        thing(NODES, "fake", labels={SIMULATED_LABEL: "true"}),
        pod("mine", "a", "n1", **USES),
        pod("pretended", "a", "fake", volumes=[{"secret": {"secretName": "theirs"}}]),
        pod("pending", "a"),
        thing(PERSISTENT_VOLUMES, "bound", spec={"claimRef": {"namespace": "a", "name": "data"}}),
        thing(PERSISTENT_VOLUMES, "free", spec={}),
    )


@pytest.fixture
def gate(store, tmp_path):
    return Gate(store, Settings(tmp_path))


def target(request):
    method, url = request.split()
    path, _, query = url.partition("?")
    return parse_target(method, path, dict(parse_qsl(query)))


async def code(gate, user, request):
    try:
        await gate.authorize(user, target(request))
    except ApiError as error:
        return error.code
    return 200


async def test_a_remembered_decision_ends_with_any_change_to_what_it_rested_on(gate, store):
    for namespace, of in ("", "ClusterRole"), ("a", "ClusterRole"), ("a", "Role"):
        scope = "a" if of == "Role" else ""
        granting = role("r", rule("get", "pods"), namespace=scope)
        bound = binding("r", "team", namespace, "Group", of)
        store.put(granting, bound)
        assert await code(gate, ANN, f"GET {A}/pods/x") == 200
        assert await code(gate, User("ann"), f"GET {A}/pods/x") == 403
        assert await code(gate, User("team"), f"GET {A}/pods/x") == 403
        assert await code(gate, ANN, "GET /api/v1/namespaces/b/pods/x") == (
            403 if namespace else 200
        )
        store.put(role("r", rule("get", "pods", names="y"), namespace=scope))
        assert [await code(gate, ANN, f"GET {A}/pods/{name}") for name in "yx"] == [200, 403]
        store.remove(bound)
        assert await code(gate, ANN, f"GET {A}/pods/y") == 403


async def test_only_a_refusal_of_a_known_caller_waits_for_etcd(gate, store):
    store.put(role("r", rule("get", "pods")), binding("r", "ann"), lagging=True)
    assert await code(gate, ANONYMOUS, "GET /api") == 403
    assert await code(gate, ANONYMOUS, "GET /readyz") == 200
    assert [await code(gate, ANN, f"GET {A}/pods/x") for _ in range(3)] == [200] * 3
    assert store.syncs == 1


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("GET /metrics", 'forbidden: User "ann" cannot get path "/metrics"'),
        (
            "GET /apis/apps/v1/deployments",
            'deployments.apps is forbidden: User "ann" cannot list resource "deployments" '
            'in API group "apps" at the cluster scope',
        ),
        (
            f"GET {A}/pods/x/log",
            'pods "x" is forbidden: User "ann" cannot get resource "pods/log" in API group "" in '
            'the namespace "a": RBAC: clusterrole.rbac.authorization.k8s.io "typo" not found',
        ),
    ],
)
async def test_the_wording_of_a_refusal(gate, store, asked, message):
    store.put(binding("typo", "ann", "a"))
    with pytest.raises(Forbidden) as refused:
        await gate.authorize(ANN, target(asked))
    assert refused.value.message == message


@pytest.mark.parametrize(
    ("asked", "node", "simulator"),
    [
        ("POST /api/v1/nodes", 200, 200),
        ("GET /api/v1/nodes", 403, 200),
        ("GET /api/v1/nodes?watch=1&fieldSelector=metadata.name=n1", 200, 200),
        ("PATCH /api/v1/nodes/n1/status", 200, 403),
        ("PATCH /api/v1/nodes/fake/status", 403, 200),
        ("GET /api/v1/nodes/n1/proxy", 200, 403),
        ("DELETE /api/v1/nodes/n1", 403, 403),
        ("DELETE /api/v1/nodes?fieldSelector=metadata.name=n1", 403, 403),
        (f"PUT {LEASES}/n1", 200, 403),
        (f"PUT {LEASES}/fake", 403, 200),
        (f"GET {LEASES}", 403, 403),
        (f"POST {LEASES.replace('kube-node-lease', 'kube-system')}", 403, 403),
        ("GET /api/v1/pods", 403, 200),
        ("GET /api/v1/pods?fieldSelector=spec.nodeName=n1", 200, 200),
        ("GET /api/v1/pods?fieldSelector=spec.nodeName!=n1", 403, 200),
        (f"GET {A}/pods?watch=1&fieldSelector=metadata.name=mine", 403, 200),
        (f"PUT {A}/pods/mine/status", 200, 403),
        (f"DELETE {A}/pods/pretended", 403, 200),
        (f"DELETE {A}/pods/pending", 403, 403),
        (f"DELETE {A}/pods/gone", 404, 404),
        (f"DELETE {A}/pods?fieldSelector=spec.nodeName=n1", 403, 403),
        (f"POST {A}/pods", 403, 403),
        (f"POST {A}/pods/pending/binding", 403, 403),
        (f"GET {A}/secrets", 403, 403),
        *(
            (f"GET {A}/secrets/{name}", 200, 403)
            for name in ("pull", "variable", "mounted", "projected")
        ),
        (f"GET {A}/secrets?watch=1&fieldSelector=metadata.name=mounted", 200, 403),
        ("GET /api/v1/secrets?fieldSelector=metadata.name=mounted", 403, 403),
        ("GET /api/v1/namespaces/b/secrets/mounted", 403, 403),
        (f"PUT {A}/secrets/mounted", 403, 403),
        (f"GET {A}/secrets/theirs", 403, 403),
        (f"GET {A}/secrets/settings", 403, 403),
        (f"GET {A}/configmaps/settings", 200, 403),
        (f"GET {A}/persistentvolumeclaims/data", 200, 403),
        (f"GET {A}/persistentvolumeclaims/mine-scratch", 200, 403),
        ("GET /api/v1/persistentvolumes/bound", 200, 403),
        ("GET /api/v1/persistentvolumes/free", 403, 403),
        (f"POST {A}/serviceaccounts/robot/token", 200, 403),
        (f"POST {A}/serviceaccounts/other/token", 403, 403),
        (f"POST {A}/events", 200, 200),
    ],
)
async def test_what_a_kubelet_reaches(gate, asked, node, simulator):
    assert [await code(gate, each, asked) for each in (NODE, SIMULATOR)] == [node, simulator]
    for nameless in "n1", "system:node:":
        assert await code(gate, User(nameless, ("system:nodes",)), asked) == 403


async def test_a_pod_that_was_bound_a_moment_ago_counts(gate, store):
    store.put(pod("pending", "a", "n1", imagePullSecrets=[{"name": "new"}]), lagging=True)
    assert await code(gate, NODE, f"GET {A}/secrets/new") == 200


async def test_another_role_of_a_node_is_not_confined(gate, store):
    store.put(role("r", rule("list", "nodes")), binding("r", "system:nodes", subject="Group"))
    assert await code(gate, NODE, "GET /api/v1/nodes") == 200


@pytest.mark.parametrize(
    ("label", "allowed"),
    [
        ("disk", True),
        ("example.com/rack", True),
        ("notkubernetes.io/rack", True),
        ("kubernetes.io/hostname", True),
        ("node.kubernetes.io/pool", True),
        ("node-role.kubernetes.io/control-plane", False),
        ("a.node-restriction.kubernetes.io/trusted", False),
        ("k8s.io/anything", False),
        (SIMULATED_LABEL, False),
    ],
)
def test_which_labels_a_node_may_set_change_or_remove(label, allowed):
    one, other = (thing(NODES, "n1", labels={label: value}) for value in ("true", "false"))
    for new, old in (one, {}), (one, other), (thing(NODES, "n1"), one):
        assert (not list(node_faults(NODE, "n1", new, old))) == allowed
    assert not list(node_faults(NODE, "n1", one, one))
