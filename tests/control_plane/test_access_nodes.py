"""What a kubelet's credentials can write, through a real API server."""

import jwt
import pytest
from support.access import access_to, pod, thing

from wherry.api.extensions import NODE_LEASE_NAMESPACE, SIMULATED_LABEL
from wherry.api.kinds import LEASES, NODES, SECRETS

TAINT = {"key": "quarantined", "effect": "NoSchedule"}
OWNER = {"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"}


@pytest.fixture
def access(api_server):
    """Nodes are named after the namespace, and go with it."""
    with access_to(api_server) as made:
        yield made
        made.admin.send("DELETE", f"{made.core}/pods?gracePeriodSeconds=0")
        for name in made.namespace, f"{made.namespace}-real":
            made.admin.send("DELETE", f"/api/v1/nodes/{name}")


def lease(name):
    return thing(LEASES, name, NODE_LEASE_NAMESPACE)


def test_a_node_registers_only_itself_and_cannot_shed_a_taint(access):
    name = access.namespace
    node, path = access.component(name), f"/api/v1/nodes/{name}"
    trusted = {"node-restriction.kubernetes.io/trusted": "true"}
    for refused in thing(NODES, "other"), thing(NODES, name, labels=trusted), lease("other"):
        assert node.post(refused).status_code == 403
    node.create(thing(NODES, name, spec={"taints": [TAINT]}))
    node.create(lease(name))
    assert node.code("PATCH", path, {"metadata": {"labels": {"disk": "ssd"}}}) == 200
    assert node.code("PATCH", path, {"spec": {"taints": None}}) == 403
    assert node.code("DELETE", path) == 403
    for metadata in {"labels": trusted}, {"ownerReferences": [OWNER]}:
        assert node.code("PATCH", path, {"metadata": metadata}) == 403
        assert node.code("PATCH", f"{path}/status", {"metadata": metadata}) == 403
    assert (
        TAINT
        in node.send("PATCH", f"{path}/status", {"spec": {"taints": None}}).json()["spec"]["taints"]
    )


def test_a_node_has_its_pods_and_their_secrets_only_while_they_are_bound_to_it(access):
    name, admin, core = access.namespace, access.admin, access.core
    node = access.component(name)
    admin.create(thing(SECRETS, "key", name))
    admin.create(pod("theirs", name, "elsewhere"))
    assert node.code("GET", f"{core}/secrets/key") == 403
    admin.create(pod("mine", name, name, imagePullSecrets=[{"name": "key"}]))
    assert node.code("GET", f"{core}/secrets/key") == 200
    status = {"status": {"message": "seen"}}
    assert node.code("PATCH", f"{core}/pods/mine/status", status) == 200
    assert node.code("PATCH", f"{core}/pods/theirs/status", status) == 403
    assert (
        node.code("PATCH", f"{core}/pods/mine/status", {"metadata": {"labels": {"a": "b"}}}) == 403
    )
    listed = node.send("GET", f"{core}/pods?fieldSelector=spec.nodeName={name}").json()["items"]
    assert [each["metadata"]["name"] for each in listed] == ["mine"]
    assert node.code("DELETE", f"{core}/pods/theirs") == 403
    assert node.code("DELETE", f"{core}/pods/mine?gracePeriodSeconds=0") == 200
    assert admin.code("GET", f"{core}/pods/mine") == 404
    assert node.code("GET", f"{core}/secrets/key") == 403


def test_a_node_gets_only_the_tokens_that_its_pods_mount(access):
    name = access.namespace
    node = access.component(name)
    access.account("robot")

    def bound_to(pod_name, node_name):
        made = access.admin.create(pod(pod_name, name, node_name, serviceAccountName="robot"))
        return {"apiVersion": "v1", "kind": "Pod", "name": pod_name, "uid": made["metadata"]["uid"]}

    mine, theirs = bound_to("mine", name), bound_to("theirs", "elsewhere")
    issued = access.token("robot", node, boundObjectRef=mine, expirationSeconds=3607).json()
    claims = jwt.decode(issued["status"]["token"], options={"verify_signature": False})
    assert claims["kubernetes.io"]["node"] == {"name": name}
    assert claims["exp"] - claims["iat"] == 365 * 86400  # For programs that read it only once.
    for spec in (
        {},
        {"boundObjectRef": theirs},
        {"boundObjectRef": {**mine, "uid": ""}},
        {"boundObjectRef": mine, "audiences": ["vault"]},
        {"boundObjectRef": {"apiVersion": "v1", "kind": "Node", "name": name}},
    ):
        assert access.token("robot", node, **spec).status_code == 403, spec


def test_the_simulator_acts_only_for_simulated_nodes(access):
    name, real, core = access.namespace, f"{access.namespace}-real", access.core
    simulator, marked = access.component("simulator"), {SIMULATED_LABEL: "true"}
    assert simulator.post(thing(NODES, real)).status_code == 403
    access.admin.create(thing(NODES, real))
    simulator.create(thing(NODES, name, labels=marked))
    simulator.create(lease(name))
    assert simulator.post(lease(real)).status_code == 403
    for node, labels in (real, marked), (name, {SIMULATED_LABEL: None}):
        assert (
            simulator.code("PATCH", f"/api/v1/nodes/{node}", {"metadata": {"labels": labels}})
            == 403
        )
    for node, code in (name, 200), (real, 403):
        access.admin.create(pod(node, name, node))
        assert (
            simulator.code("PATCH", f"{core}/pods/{node}/status", {"status": {"message": "a"}})
            == code
        )
        assert simulator.code("DELETE", f"{core}/pods/{node}?gracePeriodSeconds=0") == code
