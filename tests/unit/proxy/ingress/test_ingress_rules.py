"""Which backend a request gets, which pods that has, and which headers pass."""

import pytest
from support.services import a_slice, an_endpoint, an_ingress, backend, rule

from wherry.proxy.ingress import headers
from wherry.proxy.ingress.backends import targets
from wherry.proxy.ingress.routing import Table
from wherry.rules.ingresses import segments_of

TABLE = Table(
    [
        an_ingress(
            "late", rule("a.test", "thief", "/api"), rule("a.test", "v2", "/api/v2"), born=1
        ),
        an_ingress(
            "first",
            rule("a.test", "prefix", "/api/"),
            rule("a.test", "exact", "/api", "Exact"),
            rule("a.test", "loose", "/any", "ImplementationSpecific"),
            rule("*.test", "wild"),
            rule("", "hostless", "/open"),
        ),
        an_ingress("own", rule("b.test", "b", "/b"), defaultBackend=backend("of-b"), born=2),
        an_ingress("rest", defaultBackend=backend("rest"), born=3),
    ]
)


@pytest.mark.parametrize(
    ("host", "path", "expected"),
    [
        ("a.test", "/api", "exact"),
        ("A.Test.", "/api/", "prefix"),
        ("a.test", "/api/x", "prefix"),
        ("a.test", "//%61pi/x", "prefix"),
        ("a.test", "/api/v2/x", "v2"),
        ("a.test", "/any/x", "loose"),
        ("a.test", "/apix", "wild"),
        ("a.test", "/API", "wild"),
        ("a.test", "/api%2Fx", "wild"),
        ("b.test", "/other", "of-b"),
        ("x.y.test", "/open", "hostless"),
        ("x.y.test", "/", "rest"),
        ("test", "/", "rest"),
    ],
)
def test_routing(host, path, expected):
    assert TABLE.backend_for(host, segments_of(path)).service.name == expected


def test_terminating_pods_are_the_last_resort_and_nonsense_is_none():
    leaving = an_endpoint("10.244.0.2", ready=False, serving=True)
    unready = an_endpoint("10.244.0.3", ready=False)
    for slices, expected in [
        ([a_slice("a", "10.244.0.1", leaving, unready)], ["10.244.0.1:8080"]),
        ([a_slice("a", leaving, unready)], ["10.244.0.2:8080"]),
        ([a_slice("a", "far.test", family="FQDN"), a_slice("a", "10.244.0.1", port=70000)], []),
        ([a_slice("a", "172.20.0.5", port=10080), a_slice("a", port=None)], []),
    ]:
        assert list(map(str, targets("http", slices))) == expected


def test_a_client_can_neither_forge_nor_remove_the_forwarding_headers():
    forged = [
        "X-Forwarded-For",
        "x_forwarded_proto",
        "Forwarded",
        "X-Real-Ip",
        "Proxy",
        "TE",
        "Own",
    ]
    sent = [(name, "forged") for name in forged] + [("Kept", "1"), ("Content-Length", "2")]
    sent.append(("Connection", "own, host, x-forwarded-for, content-length"))
    assert dict(headers.for_backend(sent, headers.visit("192.0.2.1", "https", "a.test"))) == {
        "Host": "a.test",
        "Kept": "1",
        "Content-Length": "2",
        "X-Forwarded-For": "192.0.2.1",
        "X-Forwarded-Host": "a.test",
        "X-Forwarded-Port": "443",
        "X-Forwarded-Proto": "https",
        "X-Real-IP": "192.0.2.1",
    }
