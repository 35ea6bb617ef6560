"""Preemption through the real API, on a Node with no kubelet: its victims leave when we say so."""

from contextlib import suppress

import pytest
from support.placement import a_node, a_pod, taint, unstored

from wherry.api.errors import NotFound
from wherry.api.kinds import EVENTS, NODES, PODS, PRIORITY_CLASSES
from wherry.api.objects import Key, condition, dig, is_deleting, key_of
from wherry.rules.pods import node_name
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually


@pytest.fixture
def name(control_plane):
    """Of a namespace and of a node with 4 CPUs. NAME-1 to NAME-3 are PriorityClasses."""
    client = control_plane.client
    with scratch_namespace(client) as name:
        client.create(NODES, unstored(a_node(name, {"pool": name}, taints=[taint("pool")])))
        for value in 1, 2, 3:
            client.create(
                PRIORITY_CLASSES, {"metadata": {"name": f"{name}-{value}"}, "value": value}
            )
        yield name
        for pod in client.list(PODS, namespace=name).items:
            with suppress(NotFound):
                client.delete(PODS, key_of(pod), grace_seconds=0)
        for value in 1, 2, 3:
            client.delete(PRIORITY_CLASSES, Key("", f"{name}-{value}"))
        client.delete(NODES, Key("", name))


def test_the_lowest_pod_is_told_why_it_ends_and_its_room_goes_to_the_nominee(control_plane, name):
    client = control_plane.client

    def make(called, priority):
        spec = {"nodeSelector": {"pool": name}, "tolerations": [{"operator": "Exists"}]}
        spec["priorityClassName"] = f"{name}-{priority}"
        pod = a_pod(called, needs={"cpu": "2"}, namespace=name, **spec)
        return key_of(client.create(PODS, unstored(pod)))

    def until(key, check):
        return eventually(lambda: check(pod := client.get(PODS, key)) and pod, 60)

    def events():
        return [
            (e["reason"], e["involvedObject"]["name"])
            for e in client.list(EVENTS, namespace=name).items
        ]

    low, middle = make("low", 1), make("middle", 2)
    until(low, node_name)
    until(middle, node_name)
    urgent = make("urgent", 3)
    until(urgent, lambda pod: dig(pod, "status.nominatedNodeName") == name)
    victim = until(low, is_deleting)
    assert condition(victim, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    eventually(lambda: ("Preempted", "low") in events(), 60)

    late = make("late", 2)
    until(late, lambda pod: ". preemption: " in condition(pod, "PodScheduled").get("message", ""))
    client.delete(PODS, low, grace_seconds=0)
    until(urgent, lambda pod: node_name(pod) == name and "nominatedNodeName" not in pod["status"])
    assert not is_deleting(client.get(PODS, middle))
    assert not node_name(client.get(PODS, late))
