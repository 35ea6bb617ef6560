"""What the dashboard makes of objects and their use."""

from datetime import UTC, datetime

import pytest

from wherry.api import kinds
from wherry.cli.dashboard.cards import KINDS, card
from wherry.cli.dashboard.plots import CLUSTER, MOST_POINTS, Plots, use_of

NOW = datetime(2030, 1, 1, tzinfo=UTC)
BAREST = {
    "Pod": {"containers": [{"name": "main"}]},
    "CronJob": {"schedule": "@daily"},
    "HorizontalPodAutoscaler": {"maxReplicas": 2, "scaleTargetRef": {}},
}


def a_card(kind, name="x", owner=None, spec=(), metadata=(), **status):
    metadata = {"name": name, "uid": name, **dict(metadata)}
    metadata["ownerReferences"] = [{"uid": owner}] if owner else []
    spec = {**BAREST.get(kind.name, {}), **dict(spec)}
    return card(kind, {"metadata": metadata, "spec": spec, "status": status}, NOW)


def says(type_, status, reason=""):
    return {"conditions": [{"type": type_, "status": status, "reason": reason}]}


def waits(reason):
    return {"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": reason}}}]}


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_the_barest_object_has_a_card(kind):
    assert a_card(kind)["level"] in ("ok", "busy", "bad", "idle")


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        (kinds.PODS, {"phase": "Running", **says("Ready", "True")}, "ok Running"),
        (kinds.PODS, {"phase": "Running"}, "busy Not ready"),
        (kinds.PODS, waits("ContainerCreating"), "busy ContainerCreating"),
        (kinds.PODS, waits("CrashLoopBackOff"), "bad CrashLoopBackOff"),
        (kinds.PODS, says("PodScheduled", "False", "Unschedulable"), "bad Unschedulable"),
        (kinds.PODS, {"phase": "Succeeded"}, "idle Succeeded"),
        (kinds.PODS, {"metadata": {"deletionTimestamp": "t"}}, "busy Terminating"),
        (kinds.NODES, says("Ready", "Unknown"), "bad NotReady"),
        (kinds.NODES, {"spec": {"unschedulable": True}, **says("Ready", "True")}, "busy Cordoned"),
        (kinds.DEPLOYMENTS, {"spec": {"replicas": 3}, "readyReplicas": 2}, "busy 2 of 3 ready"),
        (kinds.DEPLOYMENTS, says("Progressing", "False"), "bad 0 of 0 ready"),
        (kinds.JOBS, {"succeeded": 1, **says("Complete", "True")}, "idle 1 of 1 done"),
    ],
)
def test_levels(kind, fields, expected):
    assert "{level} {text}".format(**a_card(kind, **fields)) == expected


def test_owners_use_what_their_pods_do_and_the_cluster_what_its_nodes_do():
    cards = [a_card(kinds.PODS, name, owner="set") for name in "ab"] + [a_card(kinds.NODES, "n")]
    cards += [a_card(kinds.REPLICA_SETS, "set", "top"), a_card(kinds.DEPLOYMENTS, "top", "set")]
    usage = {"usage": {"cpu": "5m", "memory": "1Ki"}}
    pods = [{"metadata": {"name": name}, "containers": [usage, usage]} for name in "abz"]
    use = use_of(
        {each["uid"]: each for each in cards}, [{"metadata": {"name": "n"}, **usage}], pods
    )
    expected = {"a": 10, "b": 10, "set": 20, "top": 20, "n": 5, CLUSTER: 5}
    assert {uid: each["cpu"] for uid, each in use.items()} == expected


def test_a_plot_keeps_only_changes_and_is_bounded():
    plots = Plots()
    for second in range(5000):
        plots.note("x", second, {"still": 1, "moving": second})
    assert (plots.of("x")["still"], len(plots.of("x")["moving"])) == ([(0, 1)], MOST_POINTS)
    plots.forget("x")
    assert plots.of("x") == {}
