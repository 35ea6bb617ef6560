"""The defaults, validation, warnings and columns of the network's kinds."""

import random
from dataclasses import replace
from ipaddress import IPv4Address

import pytest
from support import kind_samples
from support.kind_samples import SETTINGS, edited, mutated, stored, written
from support.services import a_class, a_slice, an_ingress, backend, rule
from support.workloads import NOW

from wherry.apiserver.kinds import network
from wherry.apiserver.kinds.network.ingress_admission import ignored_wishes
from wherry.apiserver.kinds.service import SERVICE
from wherry.rules.ingresses import default_class, is_served

BY_NAME = {each.kind.name: each for each in network.RESOURCES}
BLOCK = {"cidr": "10.0.0.0/8", "except": ["10.1.0.0/16"]}
SAMPLES = {
    "Endpoints": {
        "apiVersion": "v1",
        "kind": "Endpoints",
        "metadata": {"name": "web"},
        "subsets": [
            {"addresses": [{"ip": f"10.0.0.{n}"} for n in range(5)], "ports": [{"port": 80}]}
        ],
    },
    "EndpointSlice": a_slice("web", "10.0.0.1"),
    "Ingress": an_ingress("web", rule("a.test", "web"), tls=[{"hosts": ["*.a.test"]}]),
    "IngressClass": edited(a_class(), {"spec.parameters": {"kind": "Tuning", "name": "fast"}}),
    "NetworkPolicy": {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "web"},
        "spec": {"egress": [{"to": [{"ipBlock": BLOCK}], "ports": [{"port": 80, "endPort": 90}]}]},
    },
}
PATH, PEER = "spec.rules[0].http.paths[0]", "spec.egress[0].to[0]"


@pytest.fixture(autouse=True)
def known_kinds(monkeypatch):
    for name, resource in BY_NAME.items():
        monkeypatch.setitem(kind_samples.BY_KIND, (resource.kind.api_version, name), resource)


@pytest.mark.parametrize(
    ("kind", "path", "value", "complaint"),
    [
        ("Endpoints", "subsets[0].addresses[0].ip", "127.0.0.1", "loopback range"),
        ("Endpoints", "subsets[0].addresses", None, "must specify `addresses`"),
        ("Endpoints", "subsets[0].ports", [{"port": 1}, {"port": 2}], "Required value"),
        ("EndpointSlice", "endpoints[0].addresses", ["169.254.0.9"], "link-local range"),
        ("EndpointSlice", "endpoints[0].addresses", ["fd00::1"], "must be an IPv4 address"),
        ("EndpointSlice", "endpoints[0].addresses", [], "at least 1 address"),
        ("EndpointSlice", "endpoints[0].hostname", "a.b", "must not contain dots"),
        ("EndpointSlice", "ports", [{"port": 1}, {"port": 2}], 'Duplicate value: ""'),
        ("EndpointSlice", "addressType", "FQDN", "field is immutable"),
        ("Ingress", "spec.rules", None, "either `defaultBackend` or `rules`"),
        ("Ingress", "spec.rules[0].host", "10.0.0.1", "not an IP address"),
        ("Ingress", "spec.rules[0].host", "a.*.test", "must start with '*.'"),
        ("Ingress", "spec.rules[0].host", "a.test\r\nX: y", "RFC 1123 subdomain"),
        ("Ingress", f"{PATH}.pathType", None, "pathType must be specified"),
        ("Ingress", f"{PATH}.path", "/a/../b", "must not contain '/../'"),
        ("Ingress", f"{PATH}.backend.service.port.name", "http", "both port name & port number"),
        ("IngressClass", "spec.controller", "a.test/other", "field is immutable"),
        ("IngressClass", "spec.parameters.namespace", "ns", "is set to 'Cluster'"),
        ("NetworkPolicy", f"{PEER}.ipBlock.except", ["11.0.0.0/16"], "strict subset"),
        ("NetworkPolicy", f"{PEER}.ipBlock.except", ["fd00::/64"], "strict subset"),
        ("NetworkPolicy", f"{PEER}.podSelector", {}, "both ipBlock and another peer"),
        ("NetworkPolicy", "spec.egress[0].ports[0].port", 91, "greater than or equal to `port`"),
        ("NetworkPolicy", "spec.egress[0].ports[0].port", "http", "is non-numeric"),
    ],
)
def test_a_mistake_is_named(kind, path, value, complaint):
    old = stored(SAMPLES[kind])
    _, faults = written(edited(old, {path: value}), old)
    assert [fault for fault in faults if complaint in fault.message]


def test_defaults():
    policy = stored(SAMPLES["NetworkPolicy"])["spec"]
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert policy["egress"][0]["ports"][0]["protocol"] == "TCP"
    assert stored(SAMPLES["IngressClass"])["spec"]["parameters"]["scope"] == "Cluster"
    bare = stored(edited(SAMPLES["EndpointSlice"], {"ports": [{}], "endpoints": None}))
    assert (bare["ports"], bare["endpoints"]) == ([{"name": "", "protocol": "TCP"}], None)


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("Endpoints", ["10.0.0.0:80,10.0.0.1:80,10.0.0.2:80 + 2 more..."]),
        ("EndpointSlice", ["IPv4", "8080", "10.0.0.1"]),
        ("Ingress", ["<none>", "a.test", "", "80, 443"]),
        ("IngressClass", ["wherry.dev/ingress", "Tuning/fast"]),
        ("NetworkPolicy", ["<none>"]),
    ],
)
def test_columns(kind, cells):
    assert [each.cell(stored(SAMPLES[kind]), NOW) for each in BY_NAME[kind].columns[1:-1]] == cells


@pytest.mark.parametrize("kind", SAMPLES)
def test_any_object_is_refused_or_can_be_read(kind):
    dice, resource, verdicts = random.Random(kind), BY_NAME[kind], set()
    for _ in range(100):
        thing, faults = written(mutated(SAMPLES[kind], dice, dice.choice([1, 3, 8])))
        verdicts.add(not faults)
        if not faults:
            assert all(isinstance(each.cell(thing, NOW), str) for each in resource.columns)
            assert all(resource.warn(thing))
    assert verdicts == {True, False}


def test_warnings():
    policy = stored(edited(SAMPLES["NetworkPolicy"], {f"{PEER}.ipBlock.cidr": "10.0.0.1/8"}))
    (warning,) = BY_NAME["NetworkPolicy"].warn(policy)
    assert 'should be "10.0.0.0/8" or "10.0.0.1/32"?' in warning
    ingress = an_ingress("a", defaultBackend={"resource": {"kind": "Bucket", "name": "b"}})
    ingress["metadata"]["annotations"] = {"nginx.ingress.kubernetes.io/x": "", "note": ""}
    assert [path for path, _ in ignored_wishes(ingress)] == [
        "metadata.annotations[nginx.ingress.kubernetes.io/x]",
        "spec.defaultBackend.resource",
    ]


def test_built_in_objects_follow_the_settings_and_are_valid():
    def built_in(**changes):
        kinds = ((each, each.kind) for each in (*network.RESOURCES, SERVICE))
        return {
            (kind.name, thing["metadata"]["name"]): stored(
                thing | {"apiVersion": kind.api_version, "kind": kind.name}
            )
            for resource, kind in kinds
            for thing in resource.built_in(replace(SETTINGS, **changes))
        }

    assert {kind for kind, _ in built_in(no_ingress=True)} == {"Service"}
    made = built_in(advertise_address=IPv4Address("172.20.0.2"))
    assert made["EndpointSlice", "kubernetes"]["endpoints"][0]["addresses"] == ["172.20.0.2"]
    assert made["Endpoints", "kubernetes"]["subsets"][0]["ports"][0]["port"] == 6443
    assert made["Service", "kube-dns"]["spec"]["clusterIP"] == "10.96.0.10"
    assert default_class([made["IngressClass", "wherry"]]) == "wherry"


def test_a_users_default_class_wins_and_a_class_is_ours_by_its_controller():
    ours, alias = a_class(born=9), a_class("alias", default=False)
    theirs = [a_class("old", "a.test/x", born=1), a_class("new", "a.test/x", born=2)]
    assert default_class([ours, alias, *theirs]) == "new"
    classless = an_ingress("a", defaultBackend=backend("web"))
    assert is_served(classless, [ours])
    assert not is_served(classless, [ours, *theirs])
    for name, expected in {"alias": True, "old": False, "absent": False}.items():
        named = edited(classless, {"spec.ingressClassName": name})
        assert is_served(named, [ours, alias, *theirs]) == expected
