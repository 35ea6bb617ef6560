"""What a quota charges, and what a budget lets go."""

from datetime import UTC, datetime

import pytest

from wherry.api.errors import Forbidden, TooManyRequests
from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS, PODS, SERVICES
from wherry.api.objects import clone
from wherry.apiserver.kinds.teams.eviction import spend
from wherry.apiserver.kinds.teams.quota_admission import Request, charge, refund
from wherry.rules.quotas import shown, usage_of
from wherry.rules.reservations import ANNOTATION

NOW = datetime(2030, 1, 1, tzinfo=UTC)
GOLD = "gold.storageclass.storage.k8s.io/requests.storage"
PORTS = [{"port": 1, "nodePort": 30001}, {"port": 2}]


def thing(**spec):
    return {"metadata": {"name": "x"}, "spec": spec}


def pod(requests=None, **spec):
    return thing(containers=[{"name": "c", "resources": {"requests": requests or {}}}], **spec)


def quota(names, **spec):
    status = {"hard": dict.fromkeys(names, "1Ti"), "used": dict.fromkeys(names, "0")}
    return {"metadata": {"name": "q"}, "spec": spec, "status": status}


def of_class(operator, *values):
    expression = {"scopeName": "PriorityClass", "operator": operator, "values": values}
    return {"scopeSelector": {"matchExpressions": [expression]}}


@pytest.mark.parametrize(
    ("kind", "new", "used"),
    [
        (PODS, pod({"cpu": "250m", "a.io/gpu": "2"}), {"cpu": "250m", "requests.a.io/gpu": "2"}),
        (PODS, pod({"memory": "2G"}, overhead={"memory": "1G"}), {"memory": "3G", "secrets": "0"}),
        (SERVICES, thing(type="NodePort", ports=PORTS), {"services.nodeports": "2"}),
        (
            SERVICES,
            thing(type="LoadBalancer", ports=PORTS, allocateLoadBalancerNodePorts=False),
            {"services.nodeports": "1", "services.loadbalancers": "1", "count/services": "1"},
        ),
        (
            PERSISTENT_VOLUME_CLAIMS,
            thing(storageClassName="gold", resources={"requests": {"storage": "1Gi"}}),
            {"requests.storage": "1Gi", GOLD: "1Gi", GOLD.replace("gold", "tin"): "0"},
        ),
    ],
)
def test_a_charge_is_made_once_and_can_be_undone(kind, new, used):
    account, request = quota(used), Request(kind, new, {}, 1, NOW)
    charge(account, request)
    assert account["status"]["used"] == used
    charge(retried := clone(account), request)
    assert retried["status"]["used"] == used
    refund(account, request)
    assert account == quota(used)


@pytest.mark.parametrize(
    ("spec", "new", "charged"),
    [
        ({"scopes": ["BestEffort"]}, pod(), True),
        ({"scopes": ["BestEffort"]}, pod({"cpu": "1"}), False),
        ({"scopes": ["Terminating", "BestEffort"]}, pod(), False),
        ({"scopes": ["Terminating"]}, pod(activeDeadlineSeconds=1), True),
        ({"scopes": ["CrossNamespacePodAffinity"]}, pod(), False),
        (of_class("In", "high"), pod(priorityClassName="high"), True),
        (of_class("NotIn", "high"), pod(), True),
        (of_class("Exists"), pod(), False),
    ],
)
def test_scopes(spec, new, charged):
    assert charge(quota(["pods"], **spec), Request(PODS, new, {}, 1, NOW)) == charged


def test_a_pod_that_moves_into_a_scope_is_charged():
    request = Request(PODS, pod(activeDeadlineSeconds=1), pod(), 1, NOW)
    assert charge(quota(["pods"], scopes=["Terminating"]), request)
    assert not charge(quota(["pods"]), request)


def test_refusals_and_a_spoilt_annotation():
    request, account = Request(PODS, pod(), {}, 1, NOW), quota(["pods"])
    with pytest.raises(Forbidden, match=r"must specify cpu for: c; limits\.memory for: c"):
        charge(quota(["limits.memory", "cpu"]), request)
    account["metadata"]["annotations"] = {ANNOTATION: "[1"}
    assert charge(account, request)
    del account["status"]["used"]
    with pytest.raises(Forbidden, match="status unknown for quota: q, resources: pods"):
        charge(account, Request(PODS, pod() | {"metadata": {"name": "y"}}, {}, 1, NOW))


@pytest.mark.parametrize(
    "change",
    [{"status": {"phase": "Failed"}}, {"metadata": {"deletionTimestamp": "2029-01-01T00:00:00Z"}}],
)
def test_a_pod_that_is_over_is_only_an_object(change):
    assert usage_of("pods", pod({"cpu": "1"}) | change, NOW).amounts == {"count/pods": 1000}


def test_sums_read_well():
    assert [shown("memory", n * 1000) for n in (2 * 10**9, 3 << 29)] == ["2G", "1536Mi"]


@pytest.mark.parametrize(
    ("ready", "policy", "healthy", "allowed", "left"),
    [
        (True, "", 3, 1, 0),
        (True, "AlwaysAllow", 2, 0, None),
        pytest.param(False, "", 3, 1, 1, id="a sick pod of a healthy budget is free"),
        pytest.param(False, "", 1, 0, None, id="a sick pod of a sick budget may yet recover"),
        (False, "AlwaysAllow", 1, 0, 0),
    ],
)
def test_spending_a_budget(ready, policy, healthy, allowed, left):
    status = {"observedGeneration": 1, "desiredHealthy": 2, "currentHealthy": healthy}
    budget = {"metadata": {"name": "b", "generation": 1}, "status": status}
    budget["spec"], status["disruptionsAllowed"] = {"unhealthyPodEvictionPolicy": policy}, allowed
    evicted = pod() | {"status": {"conditions": [{"type": "Ready", "status": str(ready)}]}}
    if left is None:
        with pytest.raises(TooManyRequests) as refusal:
            spend(budget, evicted, NOW)
        assert f"needs 2 healthy pods and has {healthy}" in refusal.value.causes[0]["message"]
    else:
        spend(budget, evicted, NOW)
        spend(budget, evicted, NOW)
        assert status["disruptionsAllowed"] == left
