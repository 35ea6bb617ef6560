"""Which addresses and node ports a Service is given, keeps and gives up."""

from dataclasses import replace
from ipaddress import IPv4Network

import pytest
from support.kind_samples import SAMPLES, SETTINGS, edited, sample, stored, written

from wherry.apiserver.kinds.service import SERVICE

SMALL = replace(SETTINGS, service_range=IPv4Network("10.96.0.0/26"), node_ports=range(30000, 30003))


def claimed(service):
    return set(SERVICE.claims(service))


def test_addresses_are_distinct_and_spare_the_first_sixteen_until_the_range_is_full():
    taken = set()
    for _ in range(46):
        taken |= claimed(stored(SAMPLES["service"], taken=taken, settings=SMALL))
    assert {claim.value for claim in taken} == {f"10.96.0.{n}" for n in range(17, 63)}
    (fault,) = written(SAMPLES["service"], taken=taken, settings=SMALL)[1]
    assert "range is full (10.96.0.0/26)" in fault.message
    dns = sample("service", **{"spec.clusterIP": "10.96.0.10"})
    assert stored(dns, taken=taken, settings=SMALL)["spec"]["clusterIPs"] == ["10.96.0.10"]


def test_a_used_up_range_of_ports_is_named():
    ports = [{"name": f"p{n}", "port": n} for n in range(1, 5)]
    sent = sample("service", **{"spec.type": "NodePort", "spec.ports": ports})
    (fault,) = written(sent, settings=SMALL)[1]
    assert fault.field == "spec.ports[3].nodePort"
    assert "range is full (30000-30002)" in fault.message


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("spec.clusterIP", "10.96.0.10", "provided IP is already allocated"),
        ("spec.clusterIP", "10.96.0.010", "provided IP is already allocated"),
        ("spec.clusterIP", "10.96.0.0", "is not in the valid range"),
        ("spec.clusterIP", "192.0.2.1", "is not in the valid range"),
        ("spec.healthCheckNodePort", 30001, "provided port is already allocated"),
        ("spec.ports[1].nodePort", 30001, "provided port is already allocated"),
        ("spec.ports[1].nodePort", 80, "The range of valid ports is 30000-32767"),
    ],
)
def test_what_is_asked_for_must_be_free_and_in_range(path, value, words):
    other = {"spec.clusterIP": "10.96.0.10", "spec.healthCheckNodePort": 30001}
    taken = claimed(stored(sample("load balancer", **other)))
    faults = written(sample("load balancer", **{path: value}), taken=taken)[1]
    assert faults
    assert all(words in fault.message for fault in faults)


def test_tcp_and_udp_share_a_node_port_and_the_health_check_has_its_own():
    spec = stored(SAMPLES["load balancer"])["spec"]
    tcp, udp = (port["nodePort"] for port in spec["ports"])
    assert tcp == udp != spec["healthCheckNodePort"]


def test_applying_the_manifest_again_keeps_all_that_was_allocated():
    old = stored(SAMPLES["load balancer"])
    assert stored(SAMPLES["load balancer"], old, taken=claimed(old)) == old


HOLDINGS = {"ExternalName": 0, "ClusterIP": 1, "NodePort": 2, "LoadBalancer": 2}


@pytest.mark.parametrize("before", HOLDINGS)
@pytest.mark.parametrize("after", HOLDINGS)
def test_a_change_of_type_keeps_what_both_types_have(before, after):
    old = stored(sample("service", **{"spec.type": before, "spec.externalName": "example.com"}))
    new = stored(edited(old, {"spec.type": after}), old, taken=claimed(old))
    assert len(claimed(new)) == HOLDINGS[after]
    assert len(claimed(new) & claimed(old)) == min(HOLDINGS[before], HOLDINGS[after])


@pytest.mark.parametrize("name", ["headless service", "external name"])
def test_a_service_that_is_only_a_name_holds_nothing(name):
    assert claimed(stored(SAMPLES[name])) == set()
