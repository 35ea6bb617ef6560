"""The scheduler's process against the real API, on Nodes that have no kubelet."""

from contextlib import suppress

import pytest
from support.placement import a_node, a_pod, away, taint, term, unstored

from wherry.api.errors import NotFound
from wherry.api.kinds import EVENTS, NODES, PODS
from wherry.api.objects import Key, annotations_of, condition, key_of, name_of, version_of
from wherry.rules.pods import node_name
from wherry.rules.verdicts import ANNOTATION, Rejection, verdicts_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually, stays


class Pool:
    """Nodes that only this test's pods use, and pods that use only those nodes."""

    def __init__(self, client, namespace):
        self.client, self.namespace, self.nodes = client, namespace, []

    def node(self, **room):
        name = f"{self.namespace}-{len(self.nodes)}"
        node = a_node(name, {"pool": self.namespace}, room, taints=[taint("pool")])
        self.nodes.append(name_of(self.client.create(NODES, unstored(node))))
        return name

    def pod(self, name, **more):
        pod = a_pod(
            name,
            namespace=self.namespace,
            nodeSelector={"pool": self.namespace},
            tolerations=[{"operator": "Exists"}],
            **more,
        )
        return key_of(self.client.create(PODS, unstored(pod)))

    def home(self, key):
        return eventually(lambda: node_name(self.client.get(PODS, key)))

    def waiting(self, key, why):
        def refused():
            pod = self.client.get(PODS, key)
            return why in condition(pod, "PodScheduled").get("message", "") and pod

        return eventually(refused)

    def events(self, reason):
        events = self.client.list(EVENTS, namespace=self.namespace).items
        return [event["message"] for event in events if event["reason"] == reason]


@pytest.fixture
def pool(control_plane):
    client = control_plane.client
    with scratch_namespace(client) as namespace:
        made = Pool(client, namespace)
        yield made
        for pod in client.list(PODS, namespace=namespace).items:
            with suppress(NotFound):
                client.delete(PODS, key_of(pod), grace_seconds=0)
        for name in made.nodes:
            client.delete(NODES, Key("", name))


def test_a_pod_says_once_why_it_waits_and_is_bound_when_room_is_freed(pool):
    node, client = pool.node(cpu="4"), pool.client
    holder = pool.pod("holder", needs={"cpu": "3"})
    assert pool.home(holder) == node
    key = pool.pod("late", needs={"cpu": "2"})
    pod = pool.waiting(key, "1 Insufficient cpu")
    assert condition(pod, "PodScheduled")["reason"] == "Unschedulable"
    (verdict,) = (each for each in verdicts_of(pod).verdicts if node in each.nodes)
    assert verdict.rejections == [Rejection("Insufficient cpu", "needs 2, has 1 free of 4")]
    assert "Insufficient cpu" in eventually(lambda: pool.events("FailedScheduling"))[0]

    def quiet():
        version = version_of(client.get(PODS, key))
        stays(lambda: version_of(client.get(PODS, key)) == version, 0.5)
        return True

    eventually(quiet)
    client.delete(PODS, holder, grace_seconds=0)
    assert pool.home(key) == node
    eventually(lambda: f"Successfully assigned {key} to {node}" in pool.events("Scheduled"))
    eventually(lambda: ANNOTATION not in annotations_of(client.get(PODS, key)))


def test_a_gated_pod_waits_for_its_gate(pool):
    node = pool.node()
    key = pool.pod("gated", schedulingGates=[{"name": "example.com/wait"}])
    pool.waiting(key, "scheduling gates")
    assert pool.home(pool.pod("later")) == node
    assert not node_name(pool.client.get(PODS, key))
    pool.client.patch(PODS, key, {"spec": {"schedulingGates": None}})
    assert pool.home(key) == node


def test_a_restarted_scheduler_counts_what_is_bound_and_uses_a_new_node(pool, control_plane):
    def replica(name):
        return pool.pod(name, labels={"app": "web"}, affinity=away(term("web")))

    nodes = {pool.node(), pool.node()}
    first = pool.home(replica("first"))
    control_plane.kill("scheduler")
    try:
        second, third = replica("second"), replica("third")
    finally:
        control_plane.start("scheduler")
    assert {first, pool.home(second)} == nodes
    pool.waiting(third, "2 node(s) didn't match pod anti-affinity rules")
    assert pool.node() == pool.home(third)
