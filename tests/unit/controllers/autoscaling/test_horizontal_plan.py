"""The horizontal autoscaler's arithmetic, windows and policies, on a clock that the test moves."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from support.autoscalers import HASTY, horizontal, of_metric, of_resource

from wherry.api.quantity import milli
from wherry.api.times import format_time
from wherry.controllers.autoscaling.behavior import Past
from wherry.controllers.autoscaling.plan import ABLE, ACTIVE, LIMITED, Obstacle, plan, status_after
from wherry.controllers.autoscaling.proposals import NoValue, Reading
from wherry.controllers.autoscaling.readings import readings_in

CPU = of_resource(averageUtilization=50)
QUEUE = of_metric("External", averageValue="1")  # Its value is the count that it asks for.
FAILED = NoValue("the adapter is down")
UNPACED = {"policies": [{"type": "Pods", "value": 1000, "periodSeconds": 1}]}
FREE = HASTY | {"scaleUp": UNPACED}


def at(seconds):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def pod(name, ready=True, phase="Running", started=-1000, since=-1000, request="100m", **spec):
    app = {"name": "app", "resources": {"requests": {"cpu": request} if request else {}}}
    readiness = {
        "type": "Ready",
        "status": str(ready),
        "lastTransitionTime": format_time(at(since)),
    }
    status = {"phase": phase, "startTime": format_time(at(started)), "conditions": [readiness]}
    return {"metadata": {"name": name}, "spec": {"containers": [app], **spec}, "status": status}


def reading(amount, seconds=0):
    return Reading(milli(amount), at(seconds), timedelta(seconds=10))


def look(metrics, pods, readings, replicas=None, past=None, seconds=0, **spec):
    replicas = len(pods) if replicas is None else replicas
    spec = {"minReplicas": 1, "maxReplicas": 100, "behavior": FREE, **spec}
    scale = {"spec": {"replicas": replicas}, "status": {"replicas": replicas}}
    return plan(horizontal(*metrics, **spec), scale, pods, readings, past or Past(), at(seconds))


def look_at_pods(used, metric=CPU, **options):
    """Each of `used` is an amount or None, or that and how the pod differs."""
    pairs = [each if isinstance(each, tuple) else (each, {}) for each in used]
    pods = [pod(f"p{n}", **traits) for n, (_, traits) in enumerate(pairs)]
    values = {f"p{n}": reading(amount) for n, (amount, _) in enumerate(pairs) if amount}
    return look([metric], pods, [values], **options)


PENDING, CRASHING = {"ready": False, "phase": "Pending"}, {"ready": False, "since": -5}
YOUNG = {"started": -6, "since": -5}


@pytest.mark.parametrize(
    ("used", "replicas", "words"),
    [
        pytest.param(["150m"] * 2, 6, "ceil(2 pods * 150% / 50%) = 6", id="up"),
        pytest.param(["10m"] * 4, 1, "ceil(4 pods * 10% / 50%) = 1", id="down"),
        pytest.param(["55m"] * 9, 9, "within the tolerance", id="at the upper tolerance"),
        pytest.param(["56m"] * 9, 11, "= 11", id="past it"),
        pytest.param(["45m"] * 20, 20, "within the tolerance", id="at the lower tolerance"),
        pytest.param(["0"] * 3, 1, "= 0", id="never below the minimum"),
        pytest.param(["200m", None], 4, "1 with no usable value as idle", id="missing damps up"),
        pytest.param(["60m", None, None], 3, "calls for no change", id="and never turns it round"),
        pytest.param(
            ["1m", "1m", None], 3, "no recent value for pod p2", id="missing forbids down"
        ),
        pytest.param(["1m"] * 5 + [(None, CRASHING)], 3, "as busy", id="unless it is unready"),
        pytest.param(["100m", (None, PENDING)], 2, "no change", id="pending is idle"),
        pytest.param(["10m", (None, PENDING)], 1, "ceil(1 pod *", id="and no hindrance to down"),
        pytest.param(["50m", ("900m", YOUNG)], 2, "tolerance", id="the CPU of a start is ignored"),
        pytest.param(["10m", ("1m", YOUNG)], 2, "pod p1", id="but is no reason to go down"),
        pytest.param(["50m", ("150m", CRASHING)], 4, "= 4", id="a pod that load made unready"),
        pytest.param(
            ["50m", ("150m", {"ready": False})], 2, "tolerance", id="one that never was ready"
        ),
        pytest.param(["50m", ("9", {"phase": "Failed"})], 2, "tolerance", id="a failed pod"),
        pytest.param([None, None], 2, "no recent value for pods p0, p1", id="no metrics"),
        pytest.param(
            ["1m", ("1m", {"request": None})],
            2,
            "missing request for cpu in container app of Pod p1",
            id="no request",
        ),
        pytest.param([("1m", {"request": "0"})], 1, "no pod has a request", id="a request of zero"),
        pytest.param(
            [("200m", {"request": None, "resources": {"requests": {"cpu": "200m"}}})],
            2,
            "100% / 50%",
            id="the pod's own request",
        ),
    ],
)
def test_utilization(used, replicas, words):
    todo = look_at_pods(used)
    assert todo.replicas == replicas
    assert words in todo.conditions[ACTIVE][2]


def test_a_sidecar_counts_unless_one_container_is_named():
    sidecar = {
        "name": "proxy",
        "restartPolicy": "Always",
        "resources": {"requests": {"cpu": "300m"}},
    }
    used = [("200m", {"initContainers": [{"name": "prepare"}, sidecar]})]
    assert look_at_pods(used).replicas == 1
    assert look_at_pods(used, of_resource(container="app", averageUtilization=50)).replicas == 4
    absent = look_at_pods(used, of_resource(container="db", averageUtilization=50))
    assert "no pod has a container db" in absent.conditions[ACTIVE][2]


@pytest.mark.parametrize(
    ("metric", "values", "replicas", "current"),
    [
        (of_resource("memory", averageValue="1Mi"), ["1Mi", "5Mi"], 6, {"averageValue": "3Mi"}),
        (of_metric("Pods", averageValue="10"), ["10", "35"], 5, {"averageValue": "22500m"}),
        (of_metric("Object", value="10"), ["25"], 5, {"value": "25"}),
        (of_metric("Object", averageValue="10"), ["25"], 3, {"averageValue": "12500m"}),
        (of_metric("External", value="10"), ["2", "3"], 1, {"value": "5"}),
        (of_metric("External", averageValue="10"), ["21"], 2, {"averageValue": "10500m"}),
        (of_metric("External", averageValue="10"), ["-5"], 1, {"averageValue": "-2500m"}),
    ],
)
def test_the_other_kinds_of_metric(metric, values, replicas, current):
    readings = {f"p{n}": reading(each) for n, each in enumerate(values)}
    todo = look([metric], [pod("p0"), pod("p1")], [readings])
    assert todo.replicas == replicas
    assert todo.metrics[0][metric["type"].lower()]["current"] == current


@pytest.mark.parametrize(
    ("queue", "cpu", "replicas", "active"),
    [
        pytest.param({"": reading("7")}, "100m", 7, True, id="the higher wins"),
        pytest.param({"": reading("1")}, "100m", 6, True, id="whichever it is"),
        pytest.param(FAILED, "100m", 6, True, id="a failed one does not hinder up"),
        pytest.param(FAILED, "1m", 3, False, id="but forbids down"),
        pytest.param({}, "1m", 3, False, id="as an empty answer does"),
        pytest.param({"": reading("1", -121)}, "1m", 3, False, id="and a stale one"),
        pytest.param({"": reading("1", -120)}, "1m", 1, True, id="which this is not yet"),
    ],
)
def test_several_metrics(queue, cpu, replicas, active):
    names = ["a", "b", "c"]
    todo = look([QUEUE, CPU], list(map(pod, names)), [queue, dict.fromkeys(names, reading(cpu))])
    assert (todo.replicas, todo.conditions[ACTIVE][0]) == (replicas, active)
    assert active or "external metric queue_length" in todo.conditions[ACTIVE][2]


def test_nothing_goes_down_while_a_ready_pod_has_no_fresh_value():
    dice = random.Random(3)
    for _ in range(300):
        pods = [pod(f"p{n}", **dice.choice([{}, {}, PENDING, CRASHING, YOUNG])) for n in range(5)]
        values = {
            f"p{n}": reading(f"{dice.randrange(120)}m") for n in range(5) if dice.random() < 0.8
        }
        values |= dice.choice([{}, {"silent": reading("0", -200)}])
        replicas = dice.randrange(1, 20)
        assert look([CPU], [*pods, pod("silent")], [values], replicas).replicas >= replicas


def story(replicas, wishes, behavior, past=None):
    """The replicas after each of `wishes`, which maps seconds to a count, or to a failure."""
    past, seen = past or Past(), []
    for seconds, wish in wishes.items():
        values = wish if wish is FAILED else {"": reading(str(wish), seconds)}
        todo = look([QUEUE], [], [values], replicas, past, seconds, behavior=behavior)
        past, replicas = todo.past.changed(todo.replicas - replicas, at(seconds)), todo.replicas
        seen.append(replicas)
    return seen


def rules(direction, *policies, window=0, **more):
    listed = [dict(zip(("type", "value", "periodSeconds"), each, strict=True)) for each in policies]
    return {
        direction: {"stabilizationWindowSeconds": window, **more}
        | ({"policies": listed} if listed else {})
    }


PODS, SHARE = ("Pods", 4, 60), ("Percent", 10, 60)


@pytest.mark.parametrize(
    ("replicas", "behavior", "wishes", "expected"),
    [
        pytest.param(
            1, {}, {0: 50, 5: 50, 15: 50, 30: 50}, [5, 5, 10, 20], id="four or double in 15 s"
        ),
        pytest.param(
            8, {}, dict.fromkeys(range(0, 301, 60), 2), [8] * 5 + [2], id="a restart waits 300 s"
        ),
        pytest.param(
            8,
            rules("scaleDown", window=30),
            {0: 8, 10: 5, 20: 2, 30: 2, 40: 2},
            [8, 8, 8, 5, 2],
            id="down follows the highest wish",
        ),
        pytest.param(
            2,
            rules("scaleUp", window=30),
            {0: 2, 10: 4, 20: 6, 30: 6, 40: 6},
            [2, 2, 2, 4, 6],
            id="up follows the lowest",
        ),
        pytest.param(
            8,
            rules("scaleDown", window=30),
            {0: 2, 25: FAILED, 50: 2, 55: 2},
            [8, 8, 8, 2],
            id="a failure begins the window anew",
        ),
        pytest.param(
            8,
            rules("scaleDown", window=30),
            {0: 8, 500: 2, 530: 2},
            [8, 8, 2],
            id="and so does a time without looks",
        ),
        pytest.param(
            80, rules("scaleDown", PODS, SHARE), {0: 9, 59: 9, 60: 9}, [72, 72, 64], id="the bolder"
        ),
        pytest.param(
            80, rules("scaleDown", PODS, SHARE, selectPolicy="Min"), {0: 9}, [76], id="the shyer"
        ),
        pytest.param(8, rules("scaleDown", selectPolicy="Disabled"), {0: 1}, [8], id="disabled"),
        pytest.param(
            2, rules("scaleUp", PODS), {0: 5, 40: 20, 60: 20}, [5, 6, 9], id="a period's remainder"
        ),
        pytest.param(1, rules("scaleUp", SHARE), {0: 9}, [2], id="a share rounds up"),
        pytest.param(40, rules("scaleUp", tolerance="10m"), {0: 41}, [41], id="its own tolerance"),
    ],
)
def test_behavior(replicas, behavior, wishes, expected):
    assert story(replicas, wishes, behavior) == expected


def test_a_change_before_a_restart_uses_up_its_period():
    past = Past(unknown_change=at(-20))
    assert story(2, {0: 20, 40: 20}, rules("scaleUp", PODS), past) == [2, 6]


@pytest.mark.parametrize(
    ("replicas", "values", "spec", "expected", "type_", "reason"),
    [
        (0, FAILED, {}, 0, ACTIVE, "ScalingDisabled"),
        (9, FAILED, {"maxReplicas": 5}, 5, ACTIVE, "FailedGetExternalMetric"),
        (1, FAILED, {"minReplicas": 3}, 3, ACTIVE, "FailedGetExternalMetric"),
        (2, "9", {"maxReplicas": 5}, 5, LIMITED, "TooManyReplicas"),
        (4, "1", {"minReplicas": 3}, 3, LIMITED, "TooFewReplicas"),
        (2, "9", {"behavior": {}}, 6, LIMITED, "ScaleUpLimit"),
        (9, "2", {"behavior": {}}, 9, ABLE, "ScaleDownStabilized"),
        (2, "3", {}, 3, LIMITED, "DesiredWithinRange"),
    ],
)
def test_conditions(replicas, values, spec, expected, type_, reason):
    readings = [values if values is FAILED else {"": reading(values)}]
    todo = look([QUEUE], [], readings, replicas, **spec)
    assert (todo.replicas, todo.conditions[type_][1]) == (expected, reason)


def test_an_obstacle_changes_nothing_and_leaves_the_status_at_rest():
    todo = look([CPU], [], Obstacle("AmbiguousSelector", "two"), 3)
    assert (todo.replicas, todo.warnings) == (3, [("AmbiguousSelector", "two")])
    first = status_after({"status": {}}, 3, todo, at(0))
    assert status_after({"status": first}, 3, todo, at(5)) == first


def test_a_pod_counts_only_with_a_figure_for_each_container():
    def item(name, *usages):
        containers = [{"name": f"c{n}", "usage": each} for n, each in enumerate(usages)]
        times = {"timestamp": format_time(at(0)), "window": "10s"}
        return {"metadata": {"name": name}, "containers": containers, **times}

    one = {"cpu": "1000000n"}
    answer = {"items": [item("whole", one, one), item("half", one, {}), item("empty")]}
    assert readings_in(answer, CPU) == {"whole": reading("2m")}
    first_only = of_resource(container="c0", averageValue="1")
    assert readings_in(answer, first_only) == dict.fromkeys(["whole", "half"], reading("1m"))
