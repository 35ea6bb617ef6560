"""Which backends a Service's frontends and a pod's host ports lead to."""

from ipaddress import IPv4Network

import pytest
from support.dataplane import HERE, a_pod, a_service, a_slice, an_endpoint

from wherry.proxy.health import health_check, response
from wherry.proxy.routes import host_port_claims, service_claims

NEAR, FAR = "10.244.1.2", "10.244.2.2"
DRAINING = {"ready": False, "serving": True, "terminating": True}
NODE_PORT = {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}
CLUSTER_IP, ON_NODE = "10.96.0.7:80/TCP", "192.0.2.1:30080/TCP"


def routes(service, *slices):
    return {str(each.frontend): each.route for each in service_claims(service, slices, HERE)}


def addresses(backends):
    return [str(each.address) for each in backends]


def near(**fields):
    return an_endpoint(NEAR, **fields)


def far(**fields):
    return an_endpoint(FAR, "node-2", **fields)


def hint(kind, name):
    return {"hints": {kind: [{"name": name}]}}


@pytest.mark.parametrize(
    ("endpoints", "anywhere", "local"),
    [
        pytest.param([near(), far()], [NEAR, FAR], [NEAR], id="no conditions mean ready"),
        pytest.param([near(ready=False), far()], [FAR], [], id="not ready"),
        pytest.param([near(**DRAINING), far()], [FAR], [NEAR], id="draining is the last resort"),
        pytest.param([far(**DRAINING)], [FAR], [], id="all are draining"),
        pytest.param([near(**DRAINING | {"serving": False})], [], [], id="no longer serving"),
        pytest.param([near(), near()], [NEAR], [NEAR], id="listed twice"),
        pytest.param(
            [an_endpoint(each) for each in ("127.0.0.1", "169.254.53.53", "::1", "1 } drop", FAR)],
            [FAR],
            [FAR],
            id="addresses that cannot be a backend",
        ),
        pytest.param(
            [near(**hint("forZones", "west")), far(**hint("forZones", "east"))],
            [FAR],
            [NEAR],
            id="zone hints",
        ),
        pytest.param(
            [near(**hint("forNodes", "node-1")), far(**hint("forNodes", "node-2"))],
            [NEAR],
            [NEAR],
            id="node hints",
        ),
        pytest.param(
            [near(), far(**hint("forZones", "east"))], [NEAR, FAR], [NEAR], id="half hinted"
        ),
        pytest.param([far(**hint("forZones", "west"))], [FAR], [], id="no hint points here"),
    ],
)
def test_traffic_policies_choose_among_endpoints(endpoints, anywhere, local):
    part = a_slice(*endpoints)
    plain = routes(a_service(**NODE_PORT), part)
    assert addresses(plain[CLUSTER_IP].backends) == addresses(plain[ON_NODE].backends) == anywhere
    assert (plain[ON_NODE].masquerade, plain[ON_NODE].outside_backends) == (True, None)

    internal = routes(a_service(**NODE_PORT, internalTrafficPolicy="Local"), part)
    assert addresses(internal[CLUSTER_IP].backends) == local
    assert internal[CLUSTER_IP].refuses == (not anywhere)
    assert internal[ON_NODE] == plain[ON_NODE]

    external = routes(a_service(**NODE_PORT, externalTrafficPolicy="Local"), part)
    assert addresses(external[ON_NODE].outside_backends) == local
    assert addresses(external[ON_NODE].backends) == anywhere
    assert not external[ON_NODE].masquerade
    assert external[CLUSTER_IP] == plain[CLUSTER_IP]


def test_a_port_is_found_in_each_slice_by_its_name_and_protocol():
    ports = [{"name": "a", "port": 80}, {"name": "b", "port": 80, "protocol": "UDP"}]
    found = routes(
        a_service(ports=ports),
        a_slice(near(), ports=[{"name": "a", "port": 1}, {"name": "b", "port": 2}]),
        a_slice(far(), ports=[{"name": "a", "port": 3}, {"name": "b", "protocol": "UDP"}]),
        a_slice(far(), ports=[{"name": "a", "port": 4}], addressType="FQDN"),
    )
    assert [each.port for each in found[CLUSTER_IP].backends] == [1, 3]
    assert found["10.96.0.7:80/UDP"].refuses


def test_source_ranges_guard_only_the_addresses_of_the_balancer():
    balancers = [
        {"ip": "192.0.2.50"},
        {"ip": "192.0.2.51", "ipMode": "Proxy"},
        {"ip": "127.0.0.1"},
        {"hostname": "localhost"},
    ]
    service = a_service(
        type="LoadBalancer",
        balancers=balancers,
        externalIPs=["192.0.2.60"],
        loadBalancerSourceRanges=[" 10.1.2.3/8", "fd00::/8"],
    )
    assert {frontend: route.sources for frontend, route in routes(service).items()} == {
        CLUSTER_IP: None,
        "192.0.2.50:80/TCP": (IPv4Network("10.0.0.0/8"),),
        "192.0.2.60:80/TCP": None,
    }


@pytest.mark.parametrize(
    "service",
    [
        a_service(address="None"),
        a_service(address="", type="ExternalName"),
        a_service(labels={"service.kubernetes.io/service-proxy-name": "other"}),
        a_service(ports=[{"port": "80 accept"}, {"port": 0}, {"port": 80, "protocol": "x"}]),
    ],
)
def test_some_services_claim_nothing(service):
    assert routes(service, a_slice(near())) == {}


@pytest.mark.parametrize(
    ("port", "fields", "opened"),
    [
        ({}, {}, True),
        ({"hostIP": "192.0.2.1"}, {}, True),
        ({"hostIP": "192.0.2.2"}, {}, False),
        ({}, {"hostNetwork": True}, False),
        ({}, {"phase": "Succeeded"}, False),
        ({}, {"address": ""}, False),
    ],
)
def test_host_ports(port, fields, opened):
    ports = [{"containerPort": 8080, "hostPort": 81, **port}, {"containerPort": 9}]
    claims = host_port_claims(a_pod("web", **{"address": NEAR, **fields}, ports=ports), HERE)
    found = [(str(each.frontend), each.route.backends[0].port) for each in claims]
    assert found == ([("192.0.2.1:81/TCP", 8080)] if opened else [])


@pytest.mark.parametrize(
    ("endpoints", "status", "count"),
    [([near(), far()], 200, 1), ([near(**DRAINING), far()], 503, 0)],
)
def test_the_health_check_counts_ready_local_endpoints(endpoints, status, count):
    check = health_check(a_service(healthCheckNodePort=30999), [a_slice(*endpoints)], HERE)
    assert response(check).startswith(b"HTTP/1.1 %d " % status)
    assert b'"localEndpoints":%d' % count in response(check)
