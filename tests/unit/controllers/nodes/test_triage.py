import pytest
from support.placement import ZONE, a_node, a_pod, at, stamp, taint

from wherry.controllers.nodes import triage
from wherry.controllers.nodes.heartbeats import Heartbeats, is_status_beat, unknown_conditions
from wherry.controllers.nodes.life_cycle import is_stale_ready
from wherry.rules.fencing import FENCE, FENCED_BOOT_ANNOTATION
from wherry.rules.taints import NOT_READY, UNREACHABLE

NO_ZONE = (None, None)


def silent(name, *taints, **more):
    return a_node(name, ready="Unknown", taints=[taint(key, "NoExecute") for key in taints], **more)


def fenced(name):
    return a_node(name, ready="False", taints=[FENCE], notes={FENCED_BOOT_ANNOTATION: "one"})


def many(count, make, prefix):
    return [make(f"{prefix}{index}") for index in range(count)]


def judged(nodes, last_taints=None):
    """At second 100, with every node that is not Unknown beating all along."""
    beats = Heartbeats(40, 0)
    for second in range(0, 101, 10):
        for node in nodes:
            if node["status"]["conditions"][0]["status"] != "Unknown":
                beats.hear(node["metadata"]["name"], second)
    return triage.plan(nodes, beats, last_taints or {}, 100)


UP = a_node("up")
CASES = {
    "a silent node": ([UP, silent("a")], {"a": UNREACHABLE}, 1),
    "one that reports trouble": ([UP, a_node("a", ready="False")], {"a": NOT_READY}, 1),
    "one at a time": ([UP, silent("a"), silent("b")], {"a": UNREACHABLE}, 2),
    "nothing more once tainted": ([UP, silent("a", UNREACHABLE)], {}, 1),
    "the key follows the condition": ([UP, silent("a", NOT_READY)], {"a": UNREACHABLE}, 1),
    "recovery": ([a_node("a", taints=[taint(UNREACHABLE, "NoExecute")])], {"a": None}, 0),
    "all silent undoes taints and holds readiness": (
        [silent("a", UNREACHABLE), silent("b")],
        {"a": None},
        0,
    ),
    "most of a small cluster": ([UP, *many(3, silent, "s")], {}, 3),
    "a whole zone, while another is up": (
        [UP, *(silent(name, labels={ZONE: "x"}) for name in "abc")],
        {"a": UNREACHABLE},
        3,
    ),
    "fenced nodes take no turn": (
        [UP, fenced("f"), fenced("g"), silent("a")],
        {"f": NOT_READY, "g": NOT_READY, "a": UNREACHABLE},
        3,
    ),
    "the last node, fenced": ([fenced("f")], {"f": NOT_READY}, 1),
}


@pytest.mark.parametrize(("nodes", "retaint", "lost"), CASES.values(), ids=CASES)
def test_triage(nodes, retaint, lost):
    todo = judged(nodes)
    assert (todo.retaint, len(todo.lost)) == (retaint, lost)


@pytest.mark.parametrize(
    ("down", "last", "taints"), [(2, 91, 0), (2, 90, 1), (60, 1, 0), (60, 0, 1)]
)
def test_taints_are_paced_and_more_so_when_many_are_silent(down, last, taints):
    todo = judged([*many(20, a_node, "up"), *many(down, silent, "s")], {NO_ZONE: last})
    assert len(todo.retaint) == taints
    assert taints or todo.wake_at == 101


def test_the_first_to_run_out_in_an_outage_is_spared_and_all_get_fresh_grace_after_it():
    beats, nodes = Heartbeats(40, 0), [silent("a"), a_node("b")]
    beats.hear("a", 1)
    beats.hear("b", 10)
    assert beats.silent_at("a") == 41
    assert triage.plan(nodes, beats, {}, 41) == triage.Triage()
    beats.hear("b", 500)
    assert triage.plan(nodes, beats, {}, 500) == triage.Triage(wake_at=520)
    for second in 510, 520, 530, 540:
        beats.hear("b", second)
    assert triage.plan(nodes, beats, {}, 540).retaint == {"a": UNREACHABLE}


def test_a_new_leader_neither_adds_nor_removes_taints_of_nodes_that_may_yet_report():
    todo = triage.plan([UP, silent("a", UNREACHABLE), silent("b")], Heartbeats(40, 900), {}, 901)
    assert (todo.retaint, todo.lost) == ({}, set())


def test_a_swapped_taint_keeps_its_time_and_its_neighbours():
    node = a_node(taints=[taint("mine"), taint(NOT_READY, "NoExecute", timeAdded=stamp(1))])
    swapped = taint(UNREACHABLE, "NoExecute", timeAdded=stamp(1))
    assert triage.with_taint_key(node, UNREACHABLE, at(50)) == [taint("mine"), swapped]


def test_conditions_go_unknown_once_and_that_is_no_heartbeat():
    conditions = unknown_conditions(a_node(), at(50))
    assert [(each["status"], each["reason"]) for each in conditions] == [
        ("Unknown", "NodeStatusUnknown"),
        *[("Unknown", "NodeStatusNeverUpdated")] * 3,
    ]
    marked = {**a_node(), "status": {"conditions": conditions}}
    assert unknown_conditions(marked, at(99)) == conditions
    assert not is_status_beat(a_node(), marked)
    assert not is_status_beat(a_node(), fenced("a"))
    assert is_status_beat(marked, a_node())


@pytest.mark.parametrize(
    ("node", "is_silent", "ready_since", "expected"),
    [
        pytest.param(silent("a"), True, 5, True, id="silent"),
        pytest.param(silent("a"), False, -5, False, id="heard again"),
        pytest.param(a_node(), True, -5, False, id="recovered"),
        pytest.param(a_node(ready="False"), False, -5, True, id="reports trouble"),
        pytest.param(a_node(ready="False"), False, 5, False, id="its kubelet has spoken since"),
        pytest.param(fenced("a"), False, 5, True, id="fenced"),
    ],
)
def test_whose_readiness_is_withdrawn(node, is_silent, ready_since, expected):
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": stamp(ready_since)}
    pod = {**a_pod(), "status": {"conditions": [ready]}}
    assert is_stale_ready(pod, node, silent=is_silent) is expected
