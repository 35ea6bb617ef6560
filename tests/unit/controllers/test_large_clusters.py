"""Loops whose work must not grow with the rest of the cluster. Work is counted, never timed."""

import asyncio
from ipaddress import IPv4Network
from unittest.mock import AsyncMock, Mock

import pytest
from support.placement import a_node
from support.workloads import a_pod, stored, workload_spec

from wherry.api.extensions import SIMULATED_LABEL
from wherry.api.kinds import DAEMON_SETS, HORIZONTAL_POD_AUTOSCALERS, NODES, PODS, REPLICA_SETS
from wherry.api.objects import Key, key_of
from wherry.api.selectors import Selector
from wherry.client.informer import Informers
from wherry.client.writes import WriteLog
from wherry.controllers.autoscaling.horizontal import _Autoscalers
from wherry.controllers.context import Context, Settings
from wherry.controllers.nodes import pod_ranges
from wherry.controllers.ownership import Ownership
from wherry.controllers.workloads.daemon_sets import DaemonSets


@pytest.fixture
def context():
    client = AsyncMock(writes=WriteLog())
    settings = Settings(None, IPv4Network("10.9.0.0/22"), node_grace_seconds=40)
    return Context(client, Informers(client), lambda _: Mock(), settings)


def test_an_orphan_is_shown_only_to_those_who_might_adopt_it(context, monkeypatch):
    sets, looks = context.informers.of(REPLICA_SETS), []
    for name in map(str, range(200)):
        spec = {"selector": {"matchLabels": {"app": name}}}
        sets.put(stored("ReplicaSet", name, "apps/v1") | {"spec": spec})
    monkeypatch.setattr(Selector, "matches", lambda selector, _: not looks.append(selector))
    orphan = stored("Pod", "stray")
    orphan["metadata"]["labels"] = {"app": "7"}
    assert [key.name for key in Ownership(None, sets, PODS).concerned(orphan)] == ["7"]
    assert len(looks) == 1


def test_a_sample_wakes_its_own_autoscaler_without_a_look_at_the_others(context, monkeypatch):
    loop, autoscalers = _Autoscalers(context), context.informers.of(HORIZONTAL_POD_AUTOSCALERS)
    a, b = (stored("HorizontalPodAutoscaler", name) | {"spec": {}} for name in "ab")
    first, second = stored("Pod", "first"), stored("Pod", "second")
    for autoscaler, pod in (a, first), (b, second):
        autoscalers.put(autoscaler)
        assert loop._choose(autoscaler, [pod]) == {key_of(autoscaler)}
    monkeypatch.setattr(autoscalers, "in_namespace", None)
    monkeypatch.setattr(loop.controller.queue, "add_after", woken := Mock())
    context.usage.publish([Mock(key=key_of(first))] * 3)
    assert [call.args[0] for call in woken.call_args_list] == [key_of(a)]
    assert loop._choose(b, [first]) == {key_of(a), key_of(b)}
    autoscalers.remove(a)
    assert loop._choosers == {key_of(first): {key_of(b)}}


async def test_one_look_at_a_large_daemon_set_answers_a_burst_of_changes(context, monkeypatch):
    loop, ds = DaemonSets(context), stored("DaemonSet", "agent", "apps/v1")
    for number in range(200):
        context.informers.of(NODES).put(a_node(f"n{number}"))
    context.informers.of(DAEMON_SETS).put(ds := ds | {"spec": workload_spec(0)})
    monkeypatch.setattr(Ownership, "settle", look := AsyncMock(return_value=False))
    monkeypatch.setattr(asyncio, "sleep", lambda _: burst())

    async def burst():
        for number in range(200):
            context.informers.of(PODS).put(a_pod(f"p{number}", ds))

    await loop._reconcile(key_of(ds))
    assert [len(call.args[1]) for call in look.call_args_list] == [200]


async def test_simulated_nodes_leave_half_of_the_pod_ranges_to_real_ones(context):
    nodes, loop, given = context.informers.of(NODES), pod_ranges.setup(context), []

    def patch(_, key, change):
        given.append(key.name)
        nodes.put(nodes.get(key) | change)

    context.client.patch.side_effect = patch
    for name in "sim-1", "sim-2", "sim-3", "real-1", "real-2":
        node = a_node(name)
        node["metadata"]["labels"] = {SIMULATED_LABEL: "true"} if "sim" in name else {}
        nodes.put(node)
        await loop._reconcile(Key("", name))
    assert given == ["sim-1", "sim-2", "real-1", "real-2"]
