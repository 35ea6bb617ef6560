import pytest

from wherry.rules.placement import wants_node
from wherry.rules.resources import pod_amounts, qos_class
from wherry.rules.taints import tolerates


def asking(cpu, **more):
    return {"resources": {"requests": {"cpu": cpu}}, **more}


def sidecar(cpu):
    return asking(cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("more", "millicores"),
    [
        pytest.param({}, 3000, id="main containers add up"),
        pytest.param({"initContainers": [asking("4"), asking("1")]}, 4000, id="the largest init"),
        pytest.param({"initContainers": [sidecar("1"), asking("4")]}, 5000, id="beside a sidecar"),
        pytest.param({"initContainers": [asking("4"), sidecar("2")]}, 5000, id="before a sidecar"),
        pytest.param({"overhead": {"cpu": "10m"}}, 3010, id="overhead"),
        pytest.param(asking("7"), 7000, id="set for the whole pod"),
    ],
)
def test_a_pod_takes_its_peak(more, millicores):
    assert pod_amounts({"containers": [asking("2"), asking("1")], **more}) == {"cpu": millicores}


@pytest.mark.parametrize(
    ("requests", "limits", "expected"),
    [
        ({}, {}, "BestEffort"),
        ({"cpu": "0", "example.com/gpu": "1"}, {}, "BestEffort"),
        ({"cpu": "1"}, {"cpu": "1"}, "Burstable"),
        ({"cpu": "1", "memory": "1Gi"}, {"cpu": "1000m", "memory": "1024Mi"}, "Guaranteed"),
    ],
)
def test_qos_classes(requests, limits, expected):
    resources = {"requests": requests, "limits": limits}
    assert qos_class({"containers": [{"resources": resources}]}) == expected


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "gpu", "value": "a100"}, True),
        ({"key": "gpu"}, False),
        ({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}, False),
        ({"key": "disk", "operator": "Exists"}, False),
    ],
)
def test_tolerations(toleration, expected):
    assert (
        tolerates(toleration, {"key": "gpu", "value": "a100", "effect": "NoSchedule"}) == expected
    )


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([{"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["4"]}]}], True),
        ([{"matchExpressions": [{"key": "cores", "operator": "Lt", "values": ["4"]}]}], False),
        (
            [{}, {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}],
            True,
        ),
        ([{}], False),
    ],
)
def test_required_node_affinity(terms, expected):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    node = {"metadata": {"name": "n", "labels": {"cores": "8"}}}
    assert wants_node({"affinity": {"nodeAffinity": required}}, node) == expected
