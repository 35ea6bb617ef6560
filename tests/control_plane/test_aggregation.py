"""APIServices, against a real TLS server that an ExternalName Service leads to."""

import ssl
from contextlib import contextmanager

import httpx
import pytest
from support.webhooks import an_api_service, proxy_authority_of, serving
from support.wire import Wire, config_map, refusal

from wherry.api.kinds import API_SERVICES, CONFIG_MAPS, NAMESPACES, SERVICES
from wherry.api.objects import Key, condition, key_of, uid_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

ROOT = "/apis/harbour.test/v1"
BOATS = f"{ROOT}/namespaces/{{ns}}/boats"
AGGREGATED = {"accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}


@pytest.fixture(scope="module")
def client(api_server):
    return api_server.client


@pytest.fixture(scope="module")
def wire(api_server, client):
    with scratch_namespace(client) as namespace, Wire(api_server.config, namespace) as wire:
        spec = {"type": "ExternalName", "externalName": "localhost"}
        wire.ok(
            "POST",
            "/api/v1/namespaces/{ns}/services",
            {"metadata": {"name": "harbour"}, "spec": spec},
        )
        yield wire


@pytest.fixture(scope="module")
def server(client, wire, tmp_path_factory):
    folder, host = tmp_path_factory.mktemp("harbour"), f"harbour.{wire.namespace}.svc"
    with serving(folder, host, proxy_authority=proxy_authority_of(client)) as server:
        yield server


@pytest.fixture
def harbour(client, wire, server):
    with installed(client, an_api_service(wire.namespace, server.server_port)) as service:
        until(client, service, "Passed")
        yield service


@contextmanager
def installed(client, service):
    made = client.create(API_SERVICES, service)
    try:
        yield made
    finally:
        client.delete(API_SERVICES, key_of(made))


def until(client, service, reason):
    def reached():
        found = condition(client.get(API_SERVICES, key_of(service)), "Available")
        assert found.get("reason") == reason
        return found

    return eventually(reached)


def discovered(wire):
    groups = wire.ok("GET", "/apis", headers=AGGREGATED)["items"]
    return next(g["versions"][0] for g in groups if g["metadata"]["name"] == "harbour.test")


def test_a_request_is_passed_on_in_the_callers_name_and_no_other(wire, harbour):
    forged = {"x-remote-user": "root", "x_remote_group": "root", "x-remote-extra-a": "b"}
    disguise = [("impersonate-user", "åsa"), ("impersonate-group", "system:masters")]
    disguise += [("impersonate-extra-a%2fb", "c"), ("connection", "x-remote-user")]
    headers = [(name.encode(), value.encode()) for name, value in [*forged.items(), *disguise]]
    seen = wire.ok("POST", f"{BOATS}?a=%2F", {"oars": 2}, headers=headers)
    assert seen["path"] == f"{ROOT}/namespaces/{wire.namespace}/boats?a=%2F"
    assert (seen["peer"], seen["body"]) == ("front-proxy-client", '{"oars":2}')
    assert [pair for pair in seen["headers"] if "remote" in pair[0]] == [
        ["x-remote-user", "åsa".encode().decode("latin-1")],
        ["x-remote-group", "system:masters"],
        ["x-remote-group", "system:authenticated"],
        ["x-remote-extra-a%2fb", "c"],
    ]
    assert not [name for name, _ in seen["headers"] if name.startswith(("auth", "impersonate"))]
    assert refusal(wire.get(BOATS, headers={"impersonate-user": "nobody"}))[0] == 403


def test_watches_and_upgrades_pass_but_redirects_do_not(wire, harbour):
    with wire.watch(BOATS) as events:
        assert next(events) == {"type": "ADDED"}
    with wire.socket() as raw, raw.makefile("rb") as lines:
        raw.sendall(wire.head_of("GET", f"{BOATS}/a/hail", "Connection: Upgrade", "Upgrade: echo"))
        assert b" 101 " in lines.readline()
        while lines.readline().strip():
            pass
        raw.sendall(b"ahoy\n")
        assert lines.readline() == b"AHOY\n"
    assert refusal(wire.get(f"{BOATS}/moved"))[0] == 502


def test_it_is_in_discovery_and_openapi(wire, harbour):
    assert "harbour.test" in [group["name"] for group in wire.ok("GET", "/apis")["groups"]]
    assert wire.ok("GET", "/apis/harbour.test")["preferredVersion"]["version"] == "v1"
    assert wire.ok("GET", ROOT)["resources"][0]["kind"] == "Boat"
    [boats] = (version := discovered(wire))["resources"]
    assert (version["freshness"], boats["subresources"][0]["subresource"]) == ("Current", "status")
    url = wire.ok("GET", "/openapi/v3")["paths"][ROOT[1:]]["serverRelativeURL"]
    assert wire.ok("GET", url)["path"] == f"/openapi/v3{ROOT}?hash=ABC"


def test_a_server_that_hangs_goes_stale_and_comes_back(client, wire, server, harbour):
    server.hangs = True
    try:
        assert discovered(wire)["freshness"] == "Current"
        assert "v1.harbour.test is unavailable: no answer in time" in wire.get(ROOT).text
        assert "deadline exceeded" in until(client, harbour, "FailedDiscoveryCheck")["message"]
        assert discovered(wire)["freshness"] == "Stale"
        assert refusal(wire.get(BOATS)) == (503, "ServiceUnavailable")
    finally:
        server.hangs = False
    until(client, harbour, "Passed")
    assert discovered(wire)["freshness"] == "Current"


def test_the_condition_says_what_is_missing(client, wire):
    with installed(client, an_api_service(wire.namespace, 443, service="late")) as service:
        until(client, service, "ServiceNotFound")
        assert discovered(wire) == {"version": "v1", "resources": [], "freshness": "Stale"}
        metadata = {"name": "late", "namespace": wire.namespace}
        client.create(SERVICES, {"metadata": metadata, "spec": {"ports": [{"port": 80}]}})
        until(client, service, "ServicePortError")
        client.patch(SERVICES, Key(wire.namespace, "late"), {"spec": {"ports": [{"port": 443}]}})
        until(client, service, "EndpointsNotFound")
    assert wire.get(ROOT).status_code == 404


def test_the_servers_certificate_is_checked_unless_the_apiservice_says_not_to(client, wire, server):
    wanted = an_api_service(wire.namespace, server.server_port, caBundle=None)
    with installed(client, wanted) as service:
        assert "x509" in until(client, service, "FailedDiscoveryCheck")["message"]
        client.patch(API_SERVICES, key_of(service), {"spec": {"insecureSkipTLSVerify": True}})
        until(client, service, "Passed")


def test_one_that_leads_back_to_the_api_server_does_not_go_round(api_server, client, wire):
    port = api_server.runner.settings.api_port
    wanted = an_api_service(wire.namespace, port, caBundle=None, insecureSkipTLSVerify=True)
    with installed(client, wanted) as service:
        assert until(client, service, "FailedDiscoveryCheck")["message"].endswith(": 503")


def test_a_built_in_version_is_local_and_stays_so(client, wire):
    key = Key("", "v1.apps")
    until(client, {"metadata": {"name": key.name}}, "Local")
    patch = {"spec": {"service": {"namespace": "a", "name": "b"}}}
    reply = wire.patch(f"{API_SERVICES.root}/apiservices/{key.name}", json=patch)
    assert "spec.service is ignored" in reply.headers["warning"]
    assert wire.get("/apis/apps/v1/deployments").is_success
    eventually(lambda: "service" not in client.get(API_SERVICES, key)["spec"])
    client.delete(API_SERVICES, key)
    eventually(lambda: client.get(API_SERVICES, key))


@pytest.mark.parametrize(
    ("certificate", "headers", "user"),
    [
        ("front-proxy-client", {"x-remote-user": "ann"}, "ann"),
        ("front-proxy-client", {}, None),
        ("kubelet-client", {"x-remote-user": "ann"}, "system:apiserver"),
    ],
)
def test_only_the_front_proxy_may_name_a_user(api_server, certificate, headers, user):
    folder = api_server.credentials("apiserver")
    tls = ssl.create_default_context(cafile=folder / "ca.crt")
    tls.load_cert_chain(folder / f"{certificate}.crt", folder / f"{certificate}.key")
    url = f"{api_server.config.server}/apis/authentication.k8s.io/v1/selfsubjectreviews"
    reply = httpx.post(url, json={}, headers=headers, verify=tls, trust_env=False)
    assert (reply.json()["status"]["userInfo"]["username"] if user else reply.status_code) == (
        user or 401
    )


def test_an_unavailable_one_holds_up_a_namespaces_end_but_not_the_collector(control_plane):
    client = control_plane.client
    with installed(client, an_api_service("nowhere", 443)) as service:
        until(client, service, "ServiceNotFound")
        with scratch_namespace(client) as name:
            owner = client.create(CONFIG_MAPS, config_map("owner", namespace=name))
            owners = [
                {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid_of(owner)}
            ]
            client.create(CONFIG_MAPS, config_map("owned", namespace=name, ownerReferences=owners))
            client.create(CONFIG_MAPS, config_map("other", namespace=name))
            client.delete(CONFIG_MAPS, key_of(owner))
            eventually(lambda: not client.find(CONFIG_MAPS, Key(name, "owned")))

        def complaint():
            found = condition(
                client.get(NAMESPACES, Key("", name)), "NamespaceDeletionDiscoveryFailure"
            )
            return found.get("status") == "True" and found["message"]

        assert "harbour.test/v1" in eventually(complaint)
        eventually(lambda: not client.find(CONFIG_MAPS, Key(name, "other")))
    eventually(lambda: not client.find(NAMESPACES, Key("", name)))
