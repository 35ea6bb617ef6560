"""The patches and protobuf bodies that kubectl makes."""

import pytest
from support.schema_kubectl import Kubectl, web

from wherry.testing.namespaces import scratch_namespace


@pytest.fixture
def run(api_server, kubectl, tmp_path):
    with scratch_namespace(api_server.client) as namespace:
        yield Kubectl(kubectl, api_server.kubeconfig, namespace, tmp_path)


def variables(names):
    return [{"name": name, "value": "1"} for name in names]


def test_client_side_apply_keeps_what_others_added_and_removes_its_own(run):
    run("apply -f -", web(env=variables("ABC")))
    run("set env deployment/web OTHER=1")
    wanted = web(env=variables("CAD"))
    wanted["spec"]["strategy"] = {"type": "Recreate"}
    spec = run.object("apply -f -", wanted)["spec"]
    (container,) = spec["template"]["spec"]["containers"]
    assert container["env"] == variables(["C", "A", "OTHER", "D"])
    assert spec["strategy"] == {"type": "Recreate"}


def test_a_json_patch_that_fails_says_why_and_changes_nothing(run):
    before = run.object("create -f -", web())
    steps = '[{"op":"add","path":"/spec/paused","value":true},{"op":"remove","path":"/spec/a"}]'
    assert "/spec/a" in run.refused(f"patch deployment web --type=json -p {steps}")
    assert run.object("get deployment web") == before


def test_objects_sent_as_protobuf_arrive_whole(run):
    spec = run.object("create deployment web --image=hello:1 --port=80 --replicas=0")["spec"]
    (container,) = spec["template"]["spec"]["containers"]
    assert (spec["replicas"], container["ports"]) == (0, [{"containerPort": 80, "protocol": "TCP"}])
    assert run.object("create secret generic a --from-literal=k=abc")["data"] == {"k": "YWJj"}
    service = run.object("create service clusterip web --tcp=80:http")
    assert service["spec"]["ports"][0]["targetPort"] == "http"
