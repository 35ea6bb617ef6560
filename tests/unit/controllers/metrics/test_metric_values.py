"""From kubelets' reports to usage, and to the values of custom metrics."""

from datetime import UTC, datetime

import pytest

from wherry.api.errors import Unavailable
from wherry.api.objects import Key
from wherry.controllers.metrics.custom_values import check_whole, missing, value_of
from wherry.controllers.metrics.rates import Snapshot, node_usage, pod_usage
from wherry.controllers.metrics.resource_api import pod_metrics
from wherry.controllers.usage import ContainerUsage, PodUsage

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def seen(at, cpu, run="first", started_at=0, periods=0, kills=0):
    counts = {"cpu_seconds": cpu, "memory_bytes": 9}
    main = {"id": run, "started_at": started_at, "periods": periods, "throttled_periods": 0}
    pod = {"namespace": "a", "name": "b", "uid": "c", "oom_kills": {"main": kills}}
    pod["containers"] = {"main": main | counts} if run else {}
    return Snapshot.of({"at": at, "nodes": {"n": {**counts, "pods": [pod]}}})


def usage(*snapshots):
    return pod_usage(snapshots[-1].pods["c"], snapshots[:-1], snapshots[-1])


@pytest.mark.parametrize(
    ("snapshots", "expected"),
    [
        pytest.param([seen(100, 1), seen(105, 2), seen(110, 5)], (0.4, 10), id="the whole window"),
        pytest.param([seen(100, 50)], None, id="an old container needs two looks"),
        pytest.param([seen(4, 2)], (0.5, 4), id="a young one is measured from its start"),
        pytest.param([seen(0.1, 0.1)], None, id="but not at once"),
        pytest.param([seen(100, 50), seen(105, 1, "second", 103)], (0.5, 2), id="a restart"),
        pytest.param([seen(100, 1), seen(90, 2)], None, id="a clock that is set back"),
    ],
)
def test_a_containers_cpu(snapshots, expected):
    found = usage(*snapshots)
    assert (found and (found.containers["main"].cpu_cores, found.window_seconds)) == expected


def test_periods_and_kills_are_told_once():
    history = [
        seen(100 + 5 * n, n, periods=50 * n, kills=kills) for n, kills in enumerate([4, 5, 5])
    ]
    assert usage(*history[:2]).oom_kills == {"main": 1}
    assert (usage(*history).oom_kills, usage(*history).containers["main"].periods) == ({}, 50)
    assert usage(history[2], seen(115, 0, run=None, kills=6)).oom_kills == {"main": 1}
    assert usage(seen(4, 1, kills=3)).oom_kills == {}, "an earlier leader has told of these"


def test_a_node_that_restarts_has_no_negative_use():
    assert node_usage("n", [seen(0, 100)], seen(5, 1)) is None
    assert node_usage("n", [seen(0, 100), seen(5, 1)], seen(10, 6)).cpu_cores == 1


@pytest.mark.parametrize(
    ("policy", "state", "served"),
    [("Always", "running", False), ("Always", "terminated", False), ("Never", "terminated", True)],
)
def test_a_pod_is_served_only_whole(policy, state, served):
    pod = {
        "metadata": {"name": "b", "uid": "c"},
        "spec": {"restartPolicy": policy, "containers": [{"name": "main"}, {"name": "other"}]},
        "status": {"containerStatuses": [{"name": "other", "state": {state: {}}}]},
    }
    measured = PodUsage(Key("", "b"), "c", NOW, 10, {"main": ContainerUsage(0.25, 1 << 20)})
    assert bool(pod_metrics(pod, measured, NOW)) == served


def scraped(name, ready="True"):
    metadata = {"name": name, "annotations": {"prometheus.io/scrape": "true"}}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
    return {"metadata": metadata, "status": status}


def report(problem="", offered=True, **totals):
    return {"at": 1, "window_seconds": 0, "offered": offered, "totals": totals, "problem": problem}


@pytest.mark.parametrize(
    ("other", "ready", "whole"),
    [
        pytest.param(report("timed out"), "True", False, id="a pod that has stopped answering"),
        pytest.param("no answer from the node", "True", False, id="a silent node"),
        pytest.param(report("garbage", offered=False), "True", True, id="one that never had it"),
        pytest.param(report("refused"), "False", True, id="one that is not ready"),
    ],
)
def test_a_sum_with_a_gap_is_no_value(other, ready, whole):
    pods, answers = [scraped("a"), scraped("b", ready)], {"a": report(x=1, y=2), "b": other}
    assert (value_of(pods, answers).amount, value_of(pods, answers, "y").amount) == (3, 2)
    if not whole:
        with pytest.raises(Unavailable, match="would lack the pod b"):
            check_whole(pods, answers, "m")
    else:
        check_whole(pods, answers, "m")


@pytest.mark.parametrize(
    ("pods", "answer", "metric", "why"),
    [
        ([], None, "m", "there are no such pods"),
        ([{"metadata": {"name": "a"}}], None, "m", "has the annotation prometheus.io/scrape"),
        ([scraped("a")], report("garbage", offered=False), "m", "pod a: garbage"),
        ([scraped("a")], report(), "m", "none of its series has the labels"),
        ([scraped("a")], report(offered=False), "m_total", "so ask for m"),
        ([scraped("a")], report(offered=False), "m", "no pod in question offers it"),
    ],
)
def test_a_missing_metric_says_why(pods, answer, metric, why):
    assert why in missing(metric, "pods", pods, {"a": answer}).message
