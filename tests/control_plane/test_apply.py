"""Server-side apply, as kubectl drives it."""

import json

import pytest
from support.schema_kubectl import Kubectl, web

from wherry.testing.namespaces import scratch_namespace


@pytest.fixture
def run(api_server, kubectl, tmp_path):
    with scratch_namespace(api_server.client) as namespace:
        yield Kubectl(kubectl, api_server.kubeconfig, namespace, tmp_path)


def managers(thing):
    return {(each["manager"], each["operation"]) for each in thing["metadata"]["managedFields"]}


def test_applying_again_writes_nothing_and_dropping_a_field_removes_it(run):
    from_field = {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    wanted = web(env=[from_field], stdin=False, resources={"limits": {"cpu": 0.5}})
    first = run.object("apply --server-side -f -", wanted)
    assert run.object("apply --server-side -f -", wanted) == first
    (container,) = run.object("apply --server-side -f -", web())["spec"]["template"]["spec"][
        "containers"
    ]
    assert ("env" in container, container["resources"]) == (False, {})


def test_a_field_that_was_scaled_conflicts_until_it_is_forced(run):
    run("apply --server-side -f -", web())
    run("scale deployment web --replicas=3")
    refusal = run.refused("apply --server-side -f -", web())
    assert 'with subresource "scale" using apps/v1: .spec.replicas' in refusal
    forced = run.object("apply --server-side --force-conflicts -f -", web())
    assert (forced["spec"]["replicas"], managers(forced)) == (1, {("kubectl", "Apply")})


def test_kubectl_moves_from_client_side_apply_without_a_conflict(run):
    run("apply -f -", web(args=["old"], workingDir="/old"))
    run("apply --server-side -f -", web(args=["new"]))
    moved = run.object("get deployment web")
    (container,) = moved["spec"]["template"]["spec"]["containers"]
    assert (container["args"], container.get("workingDir")) == (["new"], None)
    assert ("kubectl-client-side-apply", "Update") not in managers(moved)
    (last,) = moved["metadata"]["annotations"].values()
    assert json.loads(last)["spec"] == web(args=["new"])["spec"]
