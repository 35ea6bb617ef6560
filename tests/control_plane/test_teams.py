"""Quotas, budgets, limits, priorities and Pod Security, through the API of a live control plane."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from wherry.api.errors import AlreadyExists, ApiError, Conflict, Forbidden, Invalid, TooManyRequests
from wherry.api.kinds import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    LEASES,
    LIMIT_RANGES,
    NAMESPACES,
    POD_DISRUPTION_BUDGETS,
    PODS,
    PRIORITY_CLASSES,
    RESOURCE_QUOTAS,
    SERVICES,
)
from wherry.api.objects import Key, condition, dig, is_deleting, key_of, name_of
from wherry.api.times import now
from wherry.client.blocking import BlockingClient
from wherry.rules.reservations import PATIENCE, Reservation, put_reservations, reservations_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

ENFORCE = "pod-security.kubernetes.io/enforce"
WEB = {"app": "web"}


class Team:
    def __init__(self, client, namespace, warnings):
        self.client, self.namespace, self.warnings = client, namespace, warnings

    def make(self, kind, name, spec=None, labels=None, **options):
        metadata = {"name": name, "namespace": self.namespace, "labels": labels or {}}
        return self.client.create(kind, {"metadata": metadata, "spec": spec or {}}, **options)

    def pod(self, name, resources=None, dry_run=False, **spec):
        container = {"name": "c", "image": "wherry/hello:1", "resources": resources or {}}
        spec = {"containers": [container], "schedulerName": "nobody", **spec}
        return self.make(PODS, name, spec, WEB, dry_run=dry_run)

    def deployment(self, replicas, **spec):
        spec["containers"] = [{"name": "c", "image": "wherry/hello:1"}]
        template = {"metadata": {"labels": WEB}, "spec": spec}
        spec = {"replicas": replicas, "selector": {"matchLabels": WEB}, "template": template}
        return self.make(DEPLOYMENTS, "web", spec)

    def quota(self, hard, name="quota", **spec):
        self.make(RESOURCE_QUOTAS, name, {"hard": hard, **spec})
        eventually(lambda: self.used(name).keys() == hard.keys(), 60)

    def used(self, name="quota"):
        return self.status(RESOURCE_QUOTAS, name).get("used", {})

    def status(self, kind, name):
        return self.client.get(kind, Key(self.namespace, name))["status"]

    def evict(self, name, **delete_options):
        metadata = {"name": name, "namespace": self.namespace}
        eviction = {"metadata": metadata, "deleteOptions": delete_options}
        return self.client.create(PODS, eviction, subresource="eviction")

    def label(self, labels):
        self.client.patch(NAMESPACES, Key("", self.namespace), {"metadata": {"labels": labels}})


def team_in(cluster):
    warnings = []
    with (
        BlockingClient(cluster.config, on_warning=warnings.append) as client,
        scratch_namespace(client) as namespace,
    ):
        yield Team(client, namespace, warnings)


@pytest.fixture
def team(control_plane):
    yield from team_in(control_plane)


@pytest.fixture
def uncontrolled(api_server):
    """With no controllers, so that only admission moves an account."""
    yield from team_in(api_server)


def codes_of(attempt, arguments):
    def code(argument):
        try:
            attempt(argument)
        except ApiError as error:
            return error.code
        return 201

    with ThreadPoolExecutor(len(arguments)) as pool:
        return sorted(pool.map(code, arguments))


def test_concurrent_creates_fill_a_quota_exactly_and_deletes_free_it(team):
    team.quota({"pods": "3", "requests.memory": "1Gi"})
    memory = {"requests": {"memory": "128Mi"}}
    assert codes_of(lambda n: team.pod(f"p{n}", memory), range(12)) == [201] * 3 + [403] * 9
    assert team.used() == {"pods": "3", "requests.memory": "384Mi"}
    with pytest.raises(Forbidden, match="quota, requested: pods=1, used: pods=3, limited: pods=3"):
        team.pod("more", memory)
    for pod in team.client.list(PODS, namespace=team.namespace).items:
        team.client.delete(PODS, key_of(pod))
    eventually(lambda: team.used() == {"pods": "0", "requests.memory": "0"}, 60)
    assert not reservations_of(team.client.get(RESOURCE_QUOTAS, Key(team.namespace, "quota")))


def test_a_quota_counts_any_kind_and_what_an_update_adds(team):
    leases = "count/leases.coordination.k8s.io"
    team.make(LEASES, "before")
    team.quota({leases: "1", "services.nodeports": "1"})
    with pytest.raises(Forbidden, match="exceeded quota"):
        team.make(LEASES, "after")
    first, second = (team.make(SERVICES, name, {"ports": [{"port": 80}]}) for name in "ab")
    team.client.patch(SERVICES, key_of(first), {"spec": {"type": "NodePort"}})
    with pytest.raises(Forbidden, match=r"requested: services\.nodeports=1"):
        team.client.patch(SERVICES, key_of(second), {"spec": {"type": "NodePort"}})
    team.client.delete(LEASES, Key(team.namespace, "before"))
    eventually(lambda: team.used() == {leases: "0", "services.nodeports": "1"}, 60)


def test_the_charge_for_a_write_that_never_came_is_given_back(team):
    team.quota({"secrets": "1"})
    key, made = Key(team.namespace, "quota"), now() - PATIENCE + timedelta(seconds=1)
    change = {"metadata": {}, "status": {"used": {"secrets": "1"}}}
    put_reservations(change, [Reservation("secrets", "lost", True, 1, made, {"secrets": 1000})])
    team.client.patch(RESOURCE_QUOTAS, key, change, subresource="status")
    eventually(lambda: team.used() == {"secrets": "0"}, 60)
    assert now() >= made + PATIENCE


def test_only_a_create_that_happens_is_charged(uncontrolled):
    team = uncontrolled
    team.make(CONFIG_MAPS, "taken")
    for name, hard in (("a", {"configmaps": "5", "pods": "5"}), ("b", {"pods": "0"})):
        quota = team.make(RESOURCE_QUOTAS, name, {"hard": hard})
        status = {"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}}
        team.client.patch(RESOURCE_QUOTAS, key_of(quota), status, subresource="status")
    team.make(CONFIG_MAPS, "trial", dry_run=True)
    for kind, name, error in ((CONFIG_MAPS, "taken", AlreadyExists), (CONFIG_MAPS, "_", Invalid)):
        with pytest.raises(error):
            team.make(kind, name)
    with pytest.raises(Forbidden, match="exceeded quota: b"):
        team.pod("refused-by-the-second")
    assert codes_of(lambda _: team.make(CONFIG_MAPS, "raced"), range(6)) == [201] + [409] * 5
    assert team.used("a") == {"configmaps": "1", "pods": "0"}


def test_concurrent_evictions_cannot_overdraw_a_budget(uncontrolled):
    team, names = uncontrolled, [f"p{n}" for n in range(8)]
    running = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
    for name in names:
        pod = team.pod(name, nodeName="away")
        team.client.patch(PODS, key_of(pod), running, subresource="status")
    budget = team.make(POD_DISRUPTION_BUDGETS, "b", {"minAvailable": 6, "selector": {}})
    with pytest.raises(TooManyRequests) as refusal:
        team.evict("p0")
    assert "still being processed" in refusal.value.causes[0]["message"]
    status = {"status": {"observedGeneration": 1, "disruptionsAllowed": 2}}
    team.client.patch(POD_DISRUPTION_BUDGETS, key_of(budget), status, subresource="status")
    team.evict("p0", dryRun=["All"])
    with pytest.raises(Conflict):
        team.evict("p0", preconditions={"uid": "another"})

    codes = codes_of(lambda name: team.evict(name, gracePeriodSeconds=7), names)
    assert codes == [201] * 2 + [429] * 6
    going = list(filter(is_deleting, team.client.list(PODS, namespace=team.namespace).items))
    assert set(map(name_of, going)) == set(
        team.status(POD_DISRUPTION_BUDGETS, "b")["disruptedPods"]
    )
    for pod in going:
        assert pod["metadata"]["deletionGracePeriodSeconds"] == 7
        assert condition(pod, "DisruptionTarget")["reason"] == "EvictionByEvictionAPI"


def test_a_budget_follows_the_scale_of_its_pods_owner(team):
    def counts():
        status = team.status(POD_DISRUPTION_BUDGETS, "b")
        return [status[each] for each in ("expectedPods", "currentHealthy", "disruptionsAllowed")]

    deployment = team.deployment(3)
    team.make(POD_DISRUPTION_BUDGETS, "b", {"maxUnavailable": "50%", "selector": {}})
    eventually(lambda: counts() == [3, 3, 2], 60)
    team.evict(name_of(team.client.list(PODS, namespace=team.namespace).items[0]))
    team.client.patch(DEPLOYMENTS, key_of(deployment), {"spec": {"replicas": 2}})
    eventually(lambda: counts() == [2, 2, 1], 60)

    lease = team.make(LEASES, "unscalable")
    owner = {"apiVersion": LEASES.api_version, "kind": "Lease", "controller": True}
    owner |= {"name": "unscalable", "uid": lease["metadata"]["uid"]}
    team.client.patch(PODS, key_of(team.pod("odd")), {"metadata": {"ownerReferences": [owner]}})
    eventually(lambda: counts()[2] == 0, 60)
    (verdict,) = team.status(POD_DISRUPTION_BUDGETS, "b")["conditions"]
    assert verdict["message"].endswith("does not implement the scale subresource")


def test_a_limit_range_fills_in_and_refuses(uncontrolled):
    limits = [{"type": "Container", "max": {"cpu": "1"}, "defaultRequest": {"cpu": "100m"}}]
    uncontrolled.make(LIMIT_RANGES, "limits", {"limits": limits})
    pod = uncontrolled.pod("plain")
    assert dig(pod["spec"]["containers"][0], "resources.limits.cpu") == "1"
    assert pod["status"]["qosClass"] == "Burstable"
    with pytest.raises(Forbidden, match="maximum cpu usage per Container is 1, but limit is 2"):
        uncontrolled.pod("greedy", {"limits": {"cpu": "2"}})


def test_there_is_one_default_priority_and_pods_get_it(uncontrolled):
    client, names = uncontrolled.client, [f"{uncontrolled.namespace}-{n}" for n in range(4)]

    def make_default(name):
        fields = {"value": 7, "globalDefault": True, "preemptionPolicy": "Never"}
        client.create(PRIORITY_CLASSES, {"metadata": {"name": name}, **fields})

    try:
        assert codes_of(make_default, names) == [201, 403, 403, 403]
        spec = uncontrolled.pod("p")["spec"]
    finally:
        codes_of(lambda name: client.delete(PRIORITY_CLASSES, Key("", name)), names)
    assert (spec["priority"], spec["preemptionPolicy"]) == (7, "Never")
    assert spec["priorityClassName"] in names
    with pytest.raises(Forbidden, match="system priority class"):
        client.delete(PRIORITY_CLASSES, Key("", "system-node-critical"))


def test_pod_security_refuses_pods_and_warns_of_the_rest(uncontrolled):
    team = uncontrolled
    early = [team.pod(name, hostPID=True) for name in "ab"]
    with pytest.raises(Invalid, match="must be one of privileged, baseline, restricted"):
        team.label({ENFORCE: "strict"})
    team.label({ENFORCE: "baseline"})
    verdict = 'PodSecurity "baseline:latest": host namespaces (hostPID=true)'
    with pytest.raises(Forbidden) as refusal:
        team.pod("late", hostPID=True)
    assert refusal.value.message == f'pods "late" is forbidden: violates {verdict}'
    team.deployment(1, hostPID=True)
    assert team.warnings[1:] == ["a (and 1 other pod): host namespaces", f"would violate {verdict}"]

    team.client.patch(PODS, key_of(early[0]), {"metadata": {"labels": {"still": "editable"}}})
    debugger = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "x"}]}}
    with pytest.raises(Forbidden, match="violates PodSecurity"):
        team.client.patch(PODS, key_of(early[0]), debugger, subresource="ephemeralcontainers")
