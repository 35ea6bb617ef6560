"""What the built-in kinds declare, as a client of a real API server sees it."""

import subprocess

import pytest
from support.kind_samples import BY_KIND, SAMPLES, sample

from wherry.api.errors import Conflict, Invalid
from wherry.api.kinds import DEPLOYMENTS, EVENTS, NAMESPACES, PODS, SECRETS, SERVICES
from wherry.api.objects import Key, encode, holds, is_deleting, key_of
from wherry.client import protocol
from wherry.testing.namespaces import scratch_namespace

NEW_EVENTS = BY_KIND["events.k8s.io/v1", "Event"].kind


@pytest.fixture
def client(api_server):
    return api_server.client


@pytest.fixture
def namespace(client):
    with scratch_namespace(client) as name:
        yield name


@pytest.fixture
def create(client, namespace):
    def create(name, **changes):
        kind = BY_KIND[SAMPLES[name]["apiVersion"], SAMPLES[name]["kind"]].kind
        return client.create(kind, sample(name, **changes, **{"metadata.namespace": namespace}))

    return create


def bind(client, pod, node, **metadata):
    binding = {"metadata": {"name": key_of(pod).name, **metadata}, "target": {"name": node}}
    path = protocol.path(PODS, *key_of(pod), "binding")
    headers = {"content-type": "application/json"}
    return client.send(protocol.Request("POST", path, body=encode(binding), headers=headers))


def test_a_pod_is_bound_once_and_then_deleted_gracefully(client, create):
    pod = create("pod")
    with pytest.raises(Conflict, match="Precondition failed: UID"):
        bind(client, pod, "somewhere", uid="of-an-earlier-pod")
    assert bind(client, pod, "somewhere", uid=pod["metadata"]["uid"])["status"] == "Success"
    with pytest.raises(Conflict, match='already assigned to node "somewhere"'):
        bind(client, pod, "elsewhere")
    client.delete(PODS, key_of(pod))
    dying = client.get(PODS, key_of(pod))
    assert holds(dying, "PodScheduled")
    assert dying["metadata"]["deletionGracePeriodSeconds"] == 30
    client.delete(PODS, key_of(pod), grace_seconds=0)
    assert client.find(PODS, key_of(pod)) is None


def test_a_gated_pod_is_bound_only_once_its_gates_are_gone(client, create):
    pod = create("placed pod")
    with pytest.raises(Conflict, match="schedulingGates"):
        bind(client, pod, "somewhere")
    client.patch(PODS, key_of(pod), {"spec": {"schedulingGates": None}})
    bind(client, pod, "somewhere")
    bound = client.list(PODS, namespace=key_of(pod).namespace, fields="spec.nodeName=somewhere")
    assert list(map(key_of, bound.items)) == [key_of(pod)]


def test_ephemeral_containers_are_only_added_and_only_through_their_subresource(client, create):
    key, through = key_of(create("pod")), {"subresource": "ephemeralcontainers"}
    debugger = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "tools:1"}]}}
    with pytest.raises(Invalid, match=r"This update changes spec\.ephemeralContainers"):
        client.patch(PODS, key, debugger)
    added = client.patch(PODS, key, debugger, **through)
    assert added["spec"]["ephemeralContainers"][0]["imagePullPolicy"] == "IfNotPresent"
    with pytest.raises(Invalid, match='"debug" may not be removed'):
        client.patch(PODS, key, {"spec": {"ephemeralContainers": None}}, **through)


def test_a_namespace_stays_until_it_is_finalized(client, namespace):
    key = Key("", namespace)
    client.delete(NAMESPACES, key)
    dying = client.get(NAMESPACES, key)
    assert is_deleting(dying)
    assert dying["status"]["phase"] == "Terminating"
    client.replace(NAMESPACES, dying | {"spec": {}}, subresource="finalize")
    assert client.find(NAMESPACES, key) is None


def test_a_deployments_generation_follows_its_annotations_but_not_its_labels(client, create):
    key = key_of(create("deployment"))
    for field, generation in (("labels", 1), ("annotations", 2)):
        patched = client.patch(DEPLOYMENTS, key, {"metadata": {field: {"a": "b"}}})
        assert patched["metadata"]["generation"] == generation


def test_string_data_is_only_a_way_to_write_data(client, create):
    secret = client.patch(SECRETS, key_of(create("secret")), {"stringData": {"more": "é"}})
    assert secret["data"] == {"app": "Yg==", "more": "w6k="}
    assert "stringData" not in secret


def test_both_event_apis_show_the_same_events(client, create, namespace):
    event = create("new event", **{"regarding.namespace": namespace})
    assert client.get(EVENTS, key_of(event))["message"] == event["note"]
    create("event", **{"involvedObject.namespace": namespace})
    listed = client.list(NEW_EVENTS, namespace=namespace, fields="regarding.name=web").items
    assert [each["metadata"]["name"] for each in listed] == ["web.1", "web.2"]


def test_kubectl_gets_all_in_wide_tables(api_server, kubectl, client, create, namespace):
    create("pod")
    create("deployment")
    service = create("external name")
    words = [
        kubectl,
        "--kubeconfig",
        api_server.kubeconfig,
        "-n",
        namespace,
        "get",
        "all",
        "-owide",
    ]
    output = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    rows = [line.split() for line in output.splitlines() if "/" in line]
    assert [row[:4] + row[-1:] for row in rows] == [
        ["pod/web", "0/1", "Pending", "0", "<none>"],
        ["service/db", "ExternalName", "<none>", "db.example.com", "<none>"],
        ["deployment.apps/web", "0/1", "0", "0", "app=web"],
    ]
    client.delete(SERVICES, key_of(service))
