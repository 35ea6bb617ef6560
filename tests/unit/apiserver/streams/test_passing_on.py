"""What the API server changes in a request or a reply that it passes on."""

import pytest

from wherry.api.errors import BadRequest, Unavailable
from wherry.apiserver.streams.dial import port_name, ready_endpoints
from wherry.apiserver.streams.exchange import Head
from wherry.apiserver.streams.headers import for_backend, for_caller, redirected
from wherry.apiserver.streams.proxy import parse_address, pod_port, split_path
from wherry.apiserver.target import parse_target

ROOT = "/api/v1/namespaces/shop/pods/web/proxy"
TOKEN = "base64url.bearer.authorization.k8s.io.c2VjcmV0"


def headers(text):
    return [tuple(line.encode().split(b": ")) for line in text.split("; ") if line]


@pytest.mark.parametrize(
    ("sent", "passed"),
    [
        ("authorization: Bearer a; proxy-authorization: b; cookie: c", "cookie: c"),
        ("impersonate-user: a; impersonate-extra-b: c; x-remote-user: d", ""),
        (f"sec-websocket-protocol: a,{TOKEN} , b", "sec-websocket-protocol: a, b"),
        (f"sec-websocket-protocol: {TOKEN}", ""),
        ("connection: X-Hop; x-hop: a; expect: 100-continue; upgrade: unasked", ""),
        ("connection: content-length, host; content-length: 3", "content-length: 3"),
        ("transfer-encoding: chunked; content-length: 3", "transfer-encoding: chunked"),
    ],
)
def test_credentials_and_headers_of_one_hop_stay_behind(sent, passed):
    expected = headers(f"host: api; {passed}; connection: close")
    assert for_backend(headers(f"host: api; {sent}")) == expected


@pytest.mark.parametrize(
    ("code", "sent", "passed"),
    [
        (200, "connection: close; set-cookie: a; set-cookie: b", "set-cookie: a; set-cookie: b"),
        (200, "transfer-encoding: chunked; content-length: 3; bad: \x1b[2J", ""),
        (304, "content-length: 3; etag: a", "etag: a"),
        (101, "connection: upgrade; upgrade: tcp", "connection: Upgrade; upgrade: tcp"),
    ],
)
def test_a_reply_is_framed_anew(code, sent, passed):
    assert for_caller(Head(code, headers(sent))) == headers(passed)


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("/login?next=a#b", f"{ROOT}/login?next=a#b"),
        ("other/", f"{ROOT}/docs/other/"),
        ("../../../../secrets", f"{ROOT}/secrets"),
        ("https://API:6443/../../secrets", f"{ROOT}/secrets"),
        ("//api:6443/api/v1/secrets", f"{ROOT}/api/v1/secrets"),
        ("https://example.com/a", "https://example.com/a"),
        ("https://[broken", f"{ROOT}/"),
    ],
)
def test_a_redirect_cannot_lead_to_the_rest_of_the_api(location, expected):
    assert redirected(location, ROOT, "/docs/page", "api:6443") == expected


@pytest.mark.parametrize("rest", ["", "/", "/a/", "//a//", "/a%2Fb%20", "/proxy/proxy"])
def test_the_path_is_passed_on_with_only_its_slashes_unescaped(rest):
    decoded = (ROOT + rest).replace("%2F", "/").replace("%20", " ").rstrip("/")
    assert split_path(ROOT + rest, parse_target("GET", decoded, {})) == (
        ROOT,
        rest.replace("%2F", "/"),
    )


@pytest.mark.parametrize(
    ("name", "port"), [("web", 8080), ("web:admin", 9000), ("https:web:1", 1), ("http:web:", 8080)]
)
def test_a_pods_port_is_a_number_a_name_or_its_first(name, port):
    ports = [{"containerPort": 8080}, {"containerPort": 9000, "name": "admin"}]
    assert (
        pod_port({"spec": {"containers": [{"ports": ports}]}}, parse_address(name, "pod")) == port
    )


@pytest.mark.parametrize("name", [":80", "ftp:web:21", "a:b:c:d", "web:0", "web:65536", "web:no"])
def test_a_bad_name_or_port_is_refused(name):
    with pytest.raises(BadRequest):
        pod_port({"spec": {"containers": [{}]}}, parse_address(name, "pod"))


def test_a_service_leads_to_the_ready_endpoints_of_its_tcp_port():
    udp, tcp = ({"name": each, "port": 53, "protocol": each.upper()} for each in ("udp", "tcp"))
    service = {"metadata": {"name": "dns"}, "spec": {"ports": [udp, tcp]}}
    endpoints = [{"addresses": ["a"]}, {"addresses": ["b"], "conditions": {"ready": False}}]
    slices = [{"ports": [udp, tcp | {"port": 5353}], "endpoints": endpoints}, {"ports": None}]
    assert list(ready_endpoints(slices, port_name(service, 53))) == [(endpoints[0], 5353)]
    with pytest.raises(Unavailable, match='no service port udp found for service "dns"'):
        port_name(service, "udp")
