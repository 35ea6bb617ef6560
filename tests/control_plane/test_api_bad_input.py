"""Every refusal is a Status that names the cause, and none is the server's fault."""

import json
from contextlib import ExitStack

import pytest
from support.wire import Wire, another_api_server, config_map, names, refusal

from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

MAPS = "/api/v1/namespaces/{ns}/configmaps"
JSON, YAML = "application/json", "application/yaml"
PROTOBUF, STEPS = "application/vnd.kubernetes.protobuf", "application/json-patch+json"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
PARAMETERS = [
    *("labelSelector", "fieldSelector", "limit", "continue", "includeObject", "pretty"),
    *("resourceVersion", "resourceVersionMatch", "timeoutSeconds", "sendInitialEvents"),
    *("allowWatchBookmarks", "dryRun", "fieldManager", "fieldValidation", "force"),
    *("gracePeriodSeconds", "propagationPolicy", "orphanDependents"),
]
NONSENSE = ["", "-1", "x", "%ff%00", "9" * 30, "%C2%B2", "a%20in%20(", "%5C", "W10", "1e9"]


@pytest.fixture(scope="module")
def wire(api_server):
    with scratch_namespace(api_server.client) as name, Wire(api_server.config, name) as client:
        client.ok("POST", MAPS, config_map("a"))
        yield client
        assert names(client.ok("GET", MAPS)) == ["a"]


@pytest.mark.parametrize(
    ("content_type", "body", "code", "says"),
    [
        pytest.param(JSON, b"", 400, "", id="empty"),
        pytest.param(JSON, b'{"metadata": ', 400, "", id="truncated"),
        pytest.param(JSON, b'{"data": {"k": "\xff"}}', 400, "", id="not UTF-8"),
        pytest.param(JSON, b'{"data": {"k": "\\ud800"}}', 400, "", id="half a surrogate pair"),
        pytest.param(JSON, b"[]", 400, "", id="not an object"),
        pytest.param(JSON, b"null", 400, "", id="null"),
        pytest.param(JSON, b'{"data": {"port": 80}}', 400, "data", id="wrong type"),
        pytest.param(JSON, b'{"kind": "Secret"}', 400, "Secret", id="another kind"),
        pytest.param(JSON, b'{"kind": {}}', 400, "kind", id="a kind that is no text"),
        pytest.param(JSON, b'{"metadata": {"namespace": "x"}}', 400, "namespace", id="elsewhere"),
        pytest.param(JSON, b'{"metadata": {"name": "b/c"}}', 422, "name", id="a slash in a name"),
        pytest.param(JSON, b"[" * 100_000, 400, "nest", id="deep JSON"),
        pytest.param(JSON, b" " * (3 * 2**20 + 1), 413, "limit", id="too large a body"),
        pytest.param(YAML, b"[" * 500_000, 400, "nest", id="deep YAML"),
        pytest.param(YAML, LAUGHS.encode(), 400, "alias", id="aliases that multiply"),
        pytest.param(YAML, b"a:\n\tb: 1", 400, "line 2", id="a tab"),
        pytest.param(PROTOBUF, b"k8s\0\xff\xff\xff", 400, "protobuf", id="broken protobuf"),
        pytest.param("text/html", b"<p>", 415, "", id="unknown type"),
    ],
)
def test_a_bad_body(wire, content_type, body, code, says):
    reply = wire.post(MAPS, content=body, headers={"content-type": content_type})
    assert refusal(reply)[0] == code
    assert says in reply.json()["message"]


@pytest.mark.parametrize(
    ("content_type", "body", "code"),
    [
        pytest.param(STEPS, [{"op": "remove", "path": "/data/none"}], 422, id="does not apply"),
        pytest.param(STEPS, [{"op": "replace", "path": "", "value": 1}], 422, id="the root"),
        pytest.param(STEPS, [{"op": "test", "path": "/kind"}] * 20_000, 413, id="many steps"),
        pytest.param("application/merge-patch+json", {"data": []}, 422, id="wrong type"),
        pytest.param("application/merge-patch+json", {"metadata": None}, 400, id="no name"),
        pytest.param("application/apply-patch+yaml", {}, 422, id="apply with no manager"),
        pytest.param(JSON, {}, 415, id="no kind of patch"),
    ],
)
def test_a_bad_patch(wire, content_type, body, code):
    reply = wire.patch(f"{MAPS}/a", json=body, headers={"content-type": content_type})
    assert refusal(reply)[0] == code


def test_an_object_too_large_for_etcd(wire):
    finalizers = [f"example.com/{n:060}" for n in range(25_000)]
    reply = wire.post(MAPS, json=config_map("b", finalizers=finalizers))
    assert refusal(reply) == (413, "RequestEntityTooLarge")


def test_a_chunked_body_is_cut_off_at_the_limit(wire):
    assert refusal(wire.post(MAPS, content=(b" " * 2**20 for _ in range(4))))[0] == 413


@pytest.mark.parametrize("parameter", PARAMETERS)
def test_nonsense_in_a_parameter_is_refused_or_means_nothing(wire, parameter):
    for value in NONSENSE:
        query = f"?{parameter}={value}&dryRun=All"
        for reply in (
            wire.get(MAPS + query, headers={"accept": f"{JSON};as=Table;v=v1;g=meta.k8s.io"}),
            wire.get(f"{MAPS}/a{query}"),
            wire.post(MAPS + query, json=config_map("b")),
            wire.patch(f"{MAPS}/a{query}", json={}),
            wire.delete(f"{MAPS}/a{query}"),
            wire.delete(MAPS + query),
        ):
            assert reply.is_success or refusal(reply)[0] in (400, 409, 422), reply.request.url
        with wire.stream("GET", f"{MAPS}{query}&watch=1") as reply:
            assert reply.status_code in (200, 400, 422), reply.request.url


@pytest.mark.parametrize(
    ("method", "path", "code"),
    [
        ("GET", "/nothing", 404),
        ("GET", "/apis/nothing", 404),
        ("GET", "/apis/apps/v9", 404),
        ("GET", "/api/v1/nothings", 404),
        ("GET", "/api/v1/configmaps/a", 404),
        ("GET", "/api/v1/namespaces/{ns}/nodes", 404),
        ("GET", f"{MAPS}/a/status", 404),
        ("GET", f"{MAPS}/%00%ff", 404),
        ("GET", "/api/v1/namespaces/{ns}/pods//log", 404),
        ("POST", "/api/v1/configmaps", 405),
        ("POST", f"{MAPS}/a", 405),
        ("PUT", MAPS, 405),
        ("DELETE", "/api/v1/configmaps", 405),
        ("DELETE", "/api/v1/namespaces/{ns}/pods/a/status", 405),
        ("TRACE", MAPS, 405),
        ("POST", "/version", 405),
    ],
)
def test_a_url_that_names_nothing_or_a_verb_that_makes_no_sense(wire, method, path, code):
    assert refusal(wire.request(method, path))[0] == code


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        pytest.param(b"hello\r\n\r\n", 400, id="not HTTP"),
        pytest.param(b"GET /\xff HTTP/1.1\r\n\r\n", 400, id="not ASCII"),
        pytest.param(b"GET / HTTP/1.1\r\nA: " + b"a" * 70_000, 413, id="a header with no end"),
    ],
)
def test_what_is_not_a_request(wire, sent, code):
    with wire.socket() as connection:
        connection.sendall(sent)
        assert json.loads(connection.recv(9999).partition(b"\r\n\r\n")[2])["code"] == code


def test_a_full_server_says_429_but_takes_heartbeats(api_server):
    leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
    with another_api_server(api_server, "--most-in-flight=2") as config, Wire(config) as wire:
        with ExitStack() as slow_clients:
            for _ in range(2):
                head = wire.head_of("POST", "/api/v1/namespaces", "Content-Length: 9")
                slow_clients.enter_context(wire.socket()).sendall(head)
            full = eventually(lambda: (r := wire.get("/api/v1/nodes")).status_code == 429 and r)
            assert (refusal(full), full.headers["retry-after"]) == ((429, "TooManyRequests"), "1")
            wire.ok("POST", f"{leases}?dryRun=All", {"metadata": {"name": "node-9"}})
            assert wire.get("/readyz").is_success
        eventually(lambda: wire.get("/api/v1/nodes").is_success)
