"""The kinds of runtimes, drivers, devices, ranges and flow control."""

from dataclasses import replace
from datetime import UTC, datetime
from ipaddress import IPv4Network

import pytest
from support.kind_samples import BY_KIND, INFRASTRUCTURE, SETTINGS, edited, sample, stored, written

from wherry.api.objects import dig, holds
from wherry.apiserver.kinds.infrastructure.component_status import lease_problem
from wherry.apiserver.kinds.infrastructure.runtime_class import merged

QUEUING = "spec.limited.limitResponse.queuing"
RULE = "spec.rules[0]"
REQUEST = "spec.devices.requests[0]"


def blamed(*write, **options):
    return {fault.field for fault in written(*write, **options)[1]}


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("CSIDriver", "spec.volumeLifecycleModes", ["Persistent"]),
        ("CSIDriver", "spec.attachRequired", True),
        ("FlowSchema", "spec.matchingPrecedence", 1000),
        ("PriorityLevelConfiguration", "spec.limited.nominalConcurrencyShares", 30),
        ("PriorityLevelConfiguration", f"{QUEUING}.queues", 64),
    ],
)
def test_defaults(kind, path, value):
    assert dig(stored(sample(kind)), path) == value


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("RuntimeClass", "handler", "a.b"),
        ("CSIDriver", "spec.tokenRequests[0].expirationSeconds", 60),
        ("CSINode", "spec.drivers[0].nodeID", ""),
        ("CSIStorageCapacity", "capacity", "-1"),
        ("VolumeAttachment", "spec.source", {}),
        ("VolumeAttributesClass", "parameters", {}),
        ("ServiceCIDR", "spec.cidrs[0]", "10.0.0.1/24"),
        ("ServiceCIDR", "spec.cidrs", ["10.0.0.0/24", "10.1.0.0/24"]),
        ("IPAddress", "metadata.name", "2001:DB8::1"),
        ("FlowSchema", "spec.matchingPrecedence", 1),
        ("FlowSchema", f"{RULE}.resourceRules[0].verbs", ["*", "get"]),
        ("FlowSchema", f"{RULE}.nonResourceRules[0].nonResourceURLs[0]", "/a*"),
        ("PriorityLevelConfiguration", f"{QUEUING}.handSize", 11),
        ("DeviceClass", "spec.selectors[0].cel.expression", "device.model == 1"),
        ("DeviceClass", "spec.config[0].opaque.parameters", [1]),
        ("ResourceClaim", f"{REQUEST}.exactly.count", -1),
        ("ResourceClaim", "spec.devices.constraints[0].requests[0]", "other"),
        ("ResourceClaimTemplate", "spec.metadata.name", "mine"),
        ("ResourceSlice", "spec.pool.resourceSliceCount", 0),
    ],
)
def test_a_bad_value_is_blamed(kind, path, value):
    assert blamed(sample(kind, **{path: value})) == {path}


@pytest.mark.parametrize(
    ("kind", "path", "value", "field"),
    [
        ("RuntimeClass", "handler", "other", "handler"),
        ("CSINode", "spec.drivers[0].nodeID", "n2", "spec.drivers"),
        ("VolumeAttachment", "spec.nodeName", "node-2", "spec"),
        ("ServiceCIDR", "spec.cidrs[0]", "10.201.0.0/24", "spec.cidrs[0]"),
        ("ResourceClaim", f"{REQUEST}.exactly.count", 2, "spec"),
        ("ResourceSlice", "spec.pool.name", "other", "spec.pool.name"),
    ],
)
def test_what_cannot_change(kind, path, value, field):
    old = stored(sample(kind))
    assert blamed(edited(old, {path: value}), old) == {field}


@pytest.mark.parametrize("kind", INFRASTRUCTURE)
def test_whoever_writes_one_is_told_that_nothing_acts_on_it(kind):
    thing = stored(sample(kind))
    [warning] = BY_KIND[thing["apiVersion"], kind].warn(thing)
    assert "does not act on" in warning


def test_only_some_groups_insist_on_a_finalizers_domain():
    bare = {"metadata.finalizers": ["mine"]}
    assert not blamed(sample("RuntimeClass", **bare))
    assert blamed(sample("CSIDriver", **bare)) == {"metadata.finalizers[0]"}


def test_the_built_in_range_follows_the_servers_setting_and_nothing_else():
    [wanted] = BY_KIND["networking.k8s.io/v1", "ServiceCIDR"].built_in(SETTINGS)
    old = stored(sample("ServiceCIDR") | wanted)
    assert holds(old, "Ready")
    moved = edited(old, {"spec.cidrs": ["10.0.0.0/20"]})
    assert blamed(moved, old) == {"spec.cidrs"}
    restarted = replace(SETTINGS, service_range=IPv4Network("10.0.0.0/20"))
    assert not blamed(moved, old, settings=restarted)


def test_a_claim_is_reserved_only_once_it_is_allocated_and_then_keeps_its_devices():
    old = stored(sample("ResourceClaim"))
    reserved = edited(old, {"status.reservedFor": [{"resource": "pods", "name": "a", "uid": "1"}]})
    assert blamed(reserved, old, "status") == {"status.reservedFor"}
    result = {"request": "gpu", "driver": "gpu.example.com", "pool": "a", "device": "gpu-0"}
    results = "status.allocation.devices.results"
    allocated = stored(edited(reserved, {results: [result]}), old, part="status")
    other = edited(allocated, {f"{results}[0].device": "gpu-1"})
    assert blamed(other, allocated, "status") == {"status.allocation"}


ANY = {"key": "a", "operator": "Exists"}
ONE = {"key": "a", "operator": "Equal", "value": "1", "effect": "NoExecute"}
BRIEF, LONG = ONE | {"tolerationSeconds": 5}, ONE | {"tolerationSeconds": 50}


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ([ONE, ONE], [ONE]),
        ([ONE, ANY], [ANY]),
        ([BRIEF, LONG], [LONG]),
        ([ONE, LONG], [ONE]),
        ([ONE, ONE | {"value": "2"}], [ONE, ONE | {"value": "2"}]),
    ],
)
def test_a_toleration_that_another_covers_is_left_out(given, kept):
    assert merged(given) == kept


@pytest.mark.parametrize(
    ("holder", "renewed", "problem"),
    [
        ("a", "00:00:50", ""),
        ("a", "00:00:30", "a last renewed its Lease 30s ago"),
        ("", "00:00:50", "no process holds its Lease"),
    ],
)
def test_a_component_is_healthy_while_its_lease_is_renewed(holder, renewed, problem):
    spec = {"holderIdentity": holder, "renewTime": f"2030-01-01T{renewed}.000000Z"}
    lease = {"spec": spec | {"leaseDurationSeconds": 15}}
    assert lease_problem(lease, datetime(2030, 1, 1, 0, 1, tzinfo=UTC)) == problem
