"""The autoscalers' validation, the conversion to v1 and back, and the sizing of new pods."""

import json
import random
from datetime import UTC, datetime

import pytest
from support.autoscalers import EVERY_METRIC, WEB, horizontal, of_metric, of_resource, vertical
from support.kind_samples import BY_KIND, mutated, stored, written

from wherry.apiserver.kinds.autoscaling import RESOURCES
from wherry.apiserver.kinds.autoscaling import horizontal_v1 as v1
from wherry.apiserver.kinds.autoscaling.sizing_admission import sized
from wherry.apiserver.kinds.autoscaling.vertical import warn

NOW = datetime(2030, 1, 1, tzinfo=UTC)
CPU = of_resource(averageUtilization=50)
BEHAVIOR = {"scaleDown": {"stabilizationWindowSeconds": 0, "tolerance": "50m"}}
CURRENT = {"name": "cpu", "current": {"averageUtilization": 4, "averageValue": "3m"}}
STATUS = {
    "currentReplicas": 1,
    "desiredReplicas": 2,
    "currentMetrics": [{"type": "Resource", "resource": CURRENT}, {"type": ""}],
    "conditions": [{"type": "AbleToScale", "status": "True"}],
}


@pytest.fixture(autouse=True)
def our_kinds(monkeypatch):
    for each in RESOURCES:
        monkeypatch.setitem(BY_KIND, (each.kind.api_version, each.kind.name), each)


def row(thing):
    return [c.cell(thing, NOW) for c in BY_KIND[thing["apiVersion"], thing["kind"]].columns]


def annotated(key, text):
    thing = horizontal(version="v1")
    thing["metadata"]["annotations"] = {key: text}
    return thing


@pytest.mark.parametrize(
    ("thing", "fault"),
    [
        (horizontal(minReplicas=0), "spec.minReplicas: Invalid value: 0"),
        (horizontal(minReplicas=11), "must be greater than or equal to `minReplicas`"),
        (horizontal(scaleTargetRef=WEB | {"apiVersion": ""}), "must specify API group"),
        (horizontal(scaleTargetRef=WEB | {"name": "a/b"}), "may not contain '/'"),
        (horizontal({"type": "Pods"}), "spec.metrics[0].pods: Required value: must populate"),
        (horizontal(CPU | of_metric("Pods", averageValue="1")), "resource: Forbidden"),
        (horizontal(of_metric("Pods", value="1")), "must specify a positive target averageValue"),
        (horizontal(of_metric("Object", value="0")), 'value: Invalid value: "0": must be positive'),
        (horizontal(of_metric("External", value="1", averageValue="1")), "may not set both"),
        (horizontal(of_resource(value="1")), "must set either a target raw value"),
        (horizontal(behavior={"scaleUp": {"stabilizationWindowSeconds": 3601}}), "equal to 3600"),
        (
            horizontal(behavior={"scaleUp": {"policies": [{"type": "Pods", "value": 1}]}}),
            "policies[0].periodSeconds: Invalid value: 0: must be greater than zero",
        ),
        (horizontal(version="v1", targetCPUUtilizationPercentage=0), "must be greater than 0"),
        (annotated(v1.METRICS, "[{"), f"metadata.annotations[{v1.METRICS}]"),
        (annotated(v1.METRICS, "[1]"), "must be a JSON list of objects"),
        (annotated(v1.BEHAVIOR, '{"ScaleUp": 3}'), "scaleUp"),
        (vertical(targetRef={}), "spec.targetRef.kind: Required value"),
        (vertical(mode="Always"), "updateMode: Unsupported value"),
        (vertical({"minAllowed": {"cpu": 1}, "maxAllowed": {"cpu": "1m"}}), "is lower than min"),
        (vertical({"controlledResources": ["disk"]}), "controlledResources[0]: Unsupported"),
    ],
)
def test_what_is_refused(thing, fault):
    assert fault in "\n".join(f"{each.field}: {each.message}" for each in written(thing)[1])


def test_defaults():
    spec = stored(horizontal(behavior={}))["spec"]
    assert (spec["minReplicas"], spec["metrics"]) == (1, [of_resource(averageUtilization=80)])
    assert [each["type"] for each in spec["behavior"]["scaleUp"]["policies"]] == ["Pods", "Percent"]


def test_both_versions_have_the_same_row():
    thing = stored(horizontal(*EVERY_METRIC)) | {"status": STATUS}
    targets = "cpu: 4%/50%, memory: <unknown>/50Mi + 6 more..."
    assert row(thing)[:6] == ["web", "Deployment/web", targets, "1", 10, 1]
    assert row(v1.from_v2(thing)) == row(thing)


def test_v1_carries_the_rest_in_kubernetes_annotations():
    thing = stored(horizontal(of_metric("Pods", averageValue="5"), CPU)) | {"status": STATUS}
    old = v1.from_v2(thing)
    assert old["spec"]["targetCPUUtilizationPercentage"] == 50
    assert old["status"]["currentCPUUtilizationPercentage"] == 4
    notes = old["metadata"]["annotations"]
    assert notes.keys() == {v1.METRICS, v1.CURRENT_METRICS, v1.CONDITIONS}
    pods = {"metricName": "queue_length", "targetAverageValue": "5"}
    assert json.loads(notes[v1.METRICS]) == [{"type": "Pods", "pods": pods}]
    assert v1.to_v2(old) == thing


def test_a_change_through_v1_keeps_the_other_metrics():
    old = v1.from_v2(stored(horizontal(*EVERY_METRIC)))
    old["spec"]["targetCPUUtilizationPercentage"] = 9
    assert v1.to_v2(old)["spec"]["metrics"] == [
        *EVERY_METRIC[1:],
        of_resource(averageUtilization=9),
    ]


def test_v1s_annotations_do_not_let_the_spec_and_the_status_write_each_other():
    old = v1.from_v2(stored(horizontal(*EVERY_METRIC)) | {"status": STATUS})
    bare = old | {"metadata": {"name": "web"}}
    assert v1.to_v2(stored(bare, old))["status"] == STATUS
    assert v1.to_v2(stored(bare, old, part="status"))["spec"]["metrics"] == EVERY_METRIC


def test_whatever_is_valid_survives_the_way_through_v1():
    dice, valid = random.Random(1), 0
    for _ in range(400):
        metrics = dice.choices(EVERY_METRIC, k=dice.randrange(5))
        sent = mutated(horizontal(*metrics, behavior=BEHAVIOR), dice, dice.randrange(3), ".spec")
        thing, faults = written(sent)
        if not faults:
            valid += 1
            assert v1.to_v2(stored(v1.from_v2(thing))) == thing
            assert row(thing)
    assert 100 < valid < 400


def test_any_vertical_autoscaler_is_accepted_or_refused():
    dice, verdicts = random.Random(2), set()
    for _ in range(200):
        sent = vertical({"minAllowed": {"cpu": "1"}}, recommenders=[{"name": "default"}])
        try:
            sent = mutated(sent, dice, 2, ".spec")
        except KeyError:  # It has no samples of free-form fields.
            continue
        thing, faults = written(sent)
        verdicts.add(not faults)
        assert faults or (row(thing) and all(warn(thing)))
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("policy", "fields"),
    [
        ({"updateMode": "Initial"}, []),
        ({"updateMode": "Off"}, []),
        ({}, ["updateMode"]),
        ({"updateMode": "Recreate", "minReplicas": 1}, ["updateMode", "minReplicas"]),
    ],
)
def test_what_would_evict_is_warned_of(policy, fields):
    warned = [text.partition(":")[0] for text in warn(vertical(updatePolicy=policy))]
    assert warned == [f"spec.updatePolicy.{field}" for field in fields]


def cpu(request=None, limit=None):
    return {side: {"cpu": n} for side, n in (("requests", request), ("limits", limit)) if n}


def bound(type_="Container", **bounds):
    return {"type": type_, **{name: {"cpu": amount} for name, amount in bounds.items()}}


ONLY = {"controlledValues": "RequestsOnly"}


@pytest.mark.parametrize(
    ("given", "policy", "item", "expected"),
    [
        pytest.param(cpu(), {}, None, cpu("250m"), id="a request is added"),
        pytest.param(cpu("100m", "400m"), {}, None, cpu("250m", "1"), id="the limit follows"),
        pytest.param(cpu("1", "1"), {}, None, cpu("250m", "250m"), id="guaranteed stays so"),
        pytest.param(cpu("100m", "200m"), ONLY, None, cpu("200m", "200m"), id="a fixed limit caps"),
        pytest.param(cpu("1"), {"mode": "Off"}, None, cpu("1"), id="a container is exempt"),
        pytest.param(cpu(), {"controlledResources": ["memory"]}, None, cpu(), id="not controlled"),
        pytest.param(cpu(), {"maxAllowed": {"cpu": "90m"}}, None, cpu("90m"), id="a newer policy"),
        pytest.param(cpu("2", "1"), {}, None, cpu("2", "1"), id="a fault is left to validation"),
        pytest.param(cpu("1"), {}, bound(min="300m"), cpu("300m"), id="a range's minimum"),
        pytest.param(
            cpu("100m", "400m"), {}, bound(max="600m"), cpu("150m", "600m"), id="a range's maximum"
        ),
        pytest.param(
            cpu("1", "1"), ONLY, bound(maxLimitRequestRatio="2"), cpu("500m", "1"), id="its ratio"
        ),
        pytest.param(
            cpu("100m", "400m"),
            {},
            bound("Pod", max="800m"),
            cpu("200m", "800m"),
            id="a pod's most",
        ),
        pytest.param(cpu("1"), {}, bound("Pod", min="400m"), cpu("400m"), id="a pod's least"),
        pytest.param(
            cpu("1", "1"),
            ONLY,
            bound("Pod", maxLimitRequestRatio="2"),
            cpu("1", "1"),
            id="sizing never gets a pod refused",
        ),
    ],
)
def test_a_new_pod_is_sized(given, policy, item, expected):
    recommended = [{"containerName": "app", "target": {"cpu": "250m"}}]
    status = {"recommendation": {"containerRecommendations": recommended}}
    pod = {"metadata": {}, "spec": {"containers": [{"name": "app", "resources": given}]}}
    ranges = [{"spec": {"limits": [item]}}] if item else []
    result = sized(pod, vertical(policy) | {"status": status}, ranges)
    assert result["spec"]["containers"][0]["resources"] == expected
    assert ("annotations" in result["metadata"]) == (expected != given)
