"""The streams and proxied requests that must be refused, and what the caller is told."""

from urllib.parse import urlsplit

import pytest
from support import access
from support.kubelet import Pods, container
from support.wire import Wire, etcd_url, refusal

from wherry.api import kinds
from wherry.api.objects import key_of
from wherry.testing.namespaces import scratch_namespace

UPGRADE = {"connection": "Upgrade", "upgrade": "websocket"}
IN_NAMESPACE = "/api/v1/namespaces/{ns}"


@pytest.fixture(scope="module")
def wire(control_plane):
    client = control_plane.client
    with scratch_namespace(client) as namespace, Wire(control_plane.config, namespace) as wire:
        pods = Pods(client, namespace)
        pods.create("homeless", container("a"), container("b"), nodeSelector={"no": "where"})
        pods.ready(pods.create("web"))
        yield wire


@pytest.mark.parametrize(
    ("path", "code", "why"),
    [
        ("absent/exec", 404, 'pods "absent" not found'),
        ("homeless/exec", 400, "a container name must be specified for pod homeless"),
        ("homeless/attach?container=c", 400, "container c is not valid for pod homeless"),
        ("homeless/portforward", 400, "pod homeless does not have a host assigned"),
        ("web/portforward?ports=80,x", 400, "ports must be numbers"),
        ("web/exec?command=sh", 400, "at least 1 of stdin, stdout, stderr"),
        ("web/exec?stdout=true", 400, "at least one command"),
        ("web/exec?command=sh&stdout=true", 400, "the node is simulated"),
        ("web/portforward?ports=80", 400, "the node is simulated"),
        ("web:80/proxy/", 400, "the node is simulated"),
    ],
)
def test_a_refusal_says_why(wire, path, code, why):
    reply = wire.get(f"{IN_NAMESPACE}/pods/{path}", headers=UPGRADE)
    assert refusal(reply)[0] == code
    assert why in reply.json()["message"]


def test_after_a_refused_upgrade_the_connection_still_ends_at_the_api_server(wire):
    exec_ = f"{IN_NAMESPACE}/pods/web/exec?command=sh&stdout=true"
    assert "Upgrade request required" in wire.post(exec_).text
    assert wire.get(exec_, headers=UPGRADE).status_code == 400
    assert wire.get("/pods").status_code == 404  # The kubelet has such a path.


def test_the_right_to_read_opens_no_stream(control_plane, wire):
    name, client = f"reader-{wire.namespace}", control_plane.client
    rule = access.rule("get", "pods/exec pods/attach pods/portforward nodes/proxy")
    grants = [access.role(name, rule), access.binding(name, name)]
    for each in grants:
        client.create(access.kind_of(each), each)
    reader = {"impersonate-user": name}
    try:
        assert wire.get("/api/v1/nodes/node-1/proxy/healthz", headers=reader).text == "ok"
        paths = [f"{IN_NAMESPACE}/pods/web/{each}" for each in ("exec", "attach", "portforward")]
        for path in [*paths, f"/api/v1/nodes/node-1/proxy/exec/{wire.namespace}/web/main"]:
            assert "cannot create" in wire.get(path, headers=reader | UPGRADE).text
    finally:
        for each in grants:
            client.delete(access.kind_of(each), key_of(each))


def test_no_node_address_leads_to_etcd_or_to_the_api_server(api_server):
    for url in map(urlsplit, [etcd_url(api_server), api_server.config.server]):
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": url.port}},
        }
        node = api_server.client.create(kinds.NODES, access.thing(kinds.NODES, "x", status=status))
        try:
            with Wire(api_server.config) as wire:
                for name in "x", f"http:x:{url.port}", f"https:x:{url.port + 1}":
                    reply = wire.get(f"/api/v1/nodes/{name}/proxy/version")
                    assert refusal(reply) == (503, "ServiceUnavailable")
                    assert "cannot reach the kubelet of x" in reply.text
        finally:
            api_server.client.delete(kinds.NODES, key_of(node))


def test_an_endpoint_that_is_no_pod_of_the_namespace_leads_nowhere(wire):
    service = {"metadata": {"name": "manual"}, "spec": {"ports": [{"port": 80}]}}
    wire.ok("POST", f"{IN_NAMESPACE}/services", service)
    by_hand = {
        "metadata": {"name": "manual", "labels": {"kubernetes.io/service-name": "manual"}},
        "addressType": "IPv4",
        "ports": [{"port": 80}],
        "endpoints": [{"addresses": ["10.244.200.1"], "targetRef": {"kind": "Pod", "name": "web"}}],
    }
    wire.ok("POST", "/apis/discovery.k8s.io/v1/namespaces/{ns}/endpointslices", by_hand)
    for path in f"{IN_NAMESPACE}/services/manual", "/api/v1/namespaces/default/services/kubernetes":
        assert "no endpoints available" in wire.get(f"{path}/proxy/").text
