import pytest
from support.placement import a_node, taint
from support.workloads import NOW, a_pod, at, rolling, stored, template, workload_spec

from wherry.api.objects import Key, name_of
from wherry.client.backoff import Backoff
from wherry.controllers.workloads.daemon_sets.placement import (
    Welcome,
    daemon_spec,
    destination,
    new_pod,
    welcome,
)
from wherry.controllers.workloads.daemon_sets.plan import Daemons, plan, status
from wherry.controllers.workloads.setbacks import Setbacks
from wherry.rules.placement import wants_node
from wherry.rules.revisions import REVISION_LABEL
from wherry.rules.taints import UNREACHABLE, UNSCHEDULABLE

STATES = {  # Capitals are ready. O is old, N is new.
    "O": {},
    "N": {},
    "o": {"ready": None},
    "n": {"ready": None},
    "f": {"ready": None, "phase": "Failed"},
    "T": {"deletionTimestamp": "2030-01-01T00:00:30Z"},
}


def a_set(**spec):
    return stored("DaemonSet", "agent", "apps/v1") | {"spec": workload_spec(0, **spec)}


def daemons(picture, nodes=None, **spec):
    """A word for each of the nodes a, b, c..., with a letter for each pod, the oldest first."""
    ds, on = a_set(**spec), dict(zip("abcd", picture.split(), strict=False))
    pods = [
        a_pod(
            f"{node}{age}",
            ds,
            node=node,
            born=age,
            labels={REVISION_LABEL: state.lower()},
            **STATES[state],
        )
        for node, word in on.items()
        for age, state in enumerate(word.strip("."))
    ]
    return Daemons.of(ds, map(a_node, on) if nodes is None else nodes, pods, "n", NOW)


@pytest.mark.parametrize(
    ("strategy", "picture", "create", "delete"),
    [
        pytest.param({}, ". N .", "ac", "", id="fills empty nodes"),
        pytest.param({}, "NN f T", "", "a1 b0", id="clears the way first"),
        pytest.param({}, "O O O", "", "a0", id="one at a time"),
        pytest.param({}, "n O O", "", "", id="waits for the new one"),
        pytest.param({}, "T O O", "", "", id="and for the dying one"),
        pytest.param({}, "o o O", "", "a0 b0", id="broken old pods go at once"),
        pytest.param(rolling(0, "34%"), "O O O", "", "a0 b0", id="percentages round up"),
        pytest.param({"type": "OnDelete"}, "O o .", "c", "", id="on delete"),
        pytest.param(rolling(1, 0), "O O O", "a", "", id="a surge adds first"),
        pytest.param(rolling(1, 0), "On O O", "", "", id="and no more than it may"),
        pytest.param(rolling(1, 0), "ON O O", "b", "a0", id="then moves on"),
        pytest.param(rolling(1, 0), "Of O O", "", "a1", id="a failed newcomer keeps its place"),
        pytest.param(rolling(1, 0), "o o O", "abc", "", id="broken old pods cost no surge"),
    ],
)
def test_updates(strategy, picture, create, delete):
    todo = plan(daemons(picture, updateStrategy=strategy), {})
    assert ("".join(todo.create_on), " ".join(map(name_of, todo.delete))) == (create, delete)


@pytest.mark.parametrize(
    ("spec", "taints", "expected"),
    [
        ({}, [taint(UNSCHEDULABLE), taint(UNREACHABLE, "NoExecute")], Welcome.WANTED),
        ({}, [taint("gpu")], Welcome.SUFFERED),
        ({}, [taint("gpu", "NoExecute")], Welcome.BARRED),
        ({"tolerations": [{"operator": "Exists"}]}, [taint("gpu", "NoExecute")], Welcome.WANTED),
        ({"hostNetwork": True}, [taint("node.kubernetes.io/network-unavailable")], Welcome.WANTED),
        ({"nodeSelector": {"disk": "ssd"}}, [], Welcome.BARRED),
        ({"nodeName": "b"}, [], Welcome.BARRED),
    ],
)
def test_which_nodes_want_a_pod(spec, taints, expected):
    ds = a_set(template=template(**spec))
    assert welcome(daemon_spec(ds), a_node(taints=taints)) is expected


def test_a_pod_is_left_to_the_scheduler_but_tied_to_its_node():
    pod = new_pod(a_set(), "a", "hash")
    assert "nodeName" not in pod["spec"]
    assert [wants_node(pod["spec"], a_node(name)) for name in "ab"] == [True, False]
    assert destination(pod) == "a"


def test_pods_leave_barred_nodes_and_stay_on_merely_tainted_ones():
    nodes = [
        a_node("a", taints=[taint("x", "NoExecute")]),
        a_node("b", taints=[taint("x")]),
        a_node("c"),
    ]
    now = daemons("N N n N", nodes)
    assert list(map(name_of, plan(now, {}).delete)) == ["a0"]
    fields = "desiredNumberScheduled", "numberMisscheduled", "numberReady", "numberUnavailable"
    assert [status(now, None)[field] for field in fields] == [1, 2, 0, 1]


def test_pods_that_keep_failing_are_replaced_ever_more_slowly_until_they_stop():
    setbacks, key = Setbacks(Backoff(1, 60)), Key("ns", "agent")
    for second in 0, 1, 3:
        assert not setbacks.waits(key, at(second))
        setbacks.note(key, ["a"], at(second))
    todo = plan(daemons("f f"), setbacks.waits(key, at(4)))
    assert (list(map(name_of, todo.delete)), todo.wake_at, todo.trouble.reason) == (
        ["b0"],
        at(7),
        "BackOff",
    )
    assert not setbacks.waits(key, at(100))
    setbacks.note(key, ["a"], at(100))
    assert setbacks.waits(key, at(100)) == {"a": at(101)}
