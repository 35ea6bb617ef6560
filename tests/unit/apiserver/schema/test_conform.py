import random

import pytest
from support.schema_cases import DEPLOYMENT, deployment

from wherry.api.errors import BadRequest
from wherry.api.objects import dig
from wherry.apiserver.schema.conform import MAX_UNKNOWN, conform
from wherry.apiserver.schema.model import builtin_schema, named_schema


@pytest.mark.parametrize(
    ("type_", "given", "path", "expected"),
    [
        ("apps.v1.DeploymentSpec", {"replicas": 0}, "replicas", 0),
        ("apps.v1.DeploymentSpec", {"paused": False}, "paused", None),
        ("apps.v1.DeploymentSpec", {"strategy": None}, "strategy", {}),
        ("core.v1.Container", {}, "name", ""),
        ("core.v1.Container", {"args": []}, "args", None),
        ("core.v1.Container", {"args": [None]}, "args", [""]),
        ("core.v1.Container", {"securityContext": {}}, "securityContext", {}),
        ("core.v1.ServicePort", {}, "targetPort", 0),
        ("core.v1.ResourceRequirements", {"limits": {"cpu": 0.5}}, "limits.cpu", "500m"),
        ("core.v1.ResourceRequirements", {"limits": {"cpu": 0.00001}}, "limits.cpu", "10u"),
        ("core.v1.Secret", {"data": {"a": "YW\nJj"}}, "data.a", "YWJj"),
        ("meta.v1.ObjectMeta", {"labels": {"a": None}}, "labels", {"a": ""}),
        (
            "core.v1.Taint",
            {"timeAdded": "2030-01-01T02:00:00.5+02:00"},
            "timeAdded",
            "2030-01-01T00:00:00Z",
        ),
        ("core.v1.Taint", {"timeAdded": "0001-01-01T00:00:00Z"}, "timeAdded", None),
        (
            "core.v1.Event",
            {"eventTime": "2030-01-01T00:00:00.5Z"},
            "eventTime",
            "2030-01-01T00:00:00.500000Z",
        ),
        ("apps.v1.ControllerRevision", {"data": {"a": [None]}}, "data", {"a": [None]}),
        (
            "apiextensions.v1.JSONSchemaProps",
            {"not": {"not": {"default": 0}}},
            "not.not.default",
            0,
        ),
    ],
)
def test_values_take_the_form_that_go_gives_them(type_, given, path, expected):
    assert dig(conform(named_schema(type_), given, []), path) == expected


@pytest.mark.parametrize(
    ("kind", "given", "words"),
    [
        ("Pod", [], "array into a value of type object"),
        (
            "Pod",
            {"spec": {"containers": [{}, {"name": 1}]}},
            r"1 into field spec.containers\[1\].name",
        ),
        ("Pod", {"spec": {"priority": 2**31}}, "2147483648 into field spec.priority of type int32"),
        ("Pod", {"spec": {"priority": True}}, "bool into field spec.priority"),
        ("Pod", {"spec": {"priority": 1.5}}, "number 1.5 into"),
        ("Pod", {"spec": {"overhead": {"cpu": "16g"}}}, "overhead.cpu .* quantities must match"),
        ("Pod", {"status": {"startTime": "2030-01-01"}}, "parsing time"),
        ("Pod", {"status": {"startTime": "0001-01-01T00:00:00+01:00"}}, "parsing time"),
        ("Secret", {"data": {"a": "YW!j"}}, "illegal base64 data at input byte 2"),
        ("ConfigMap", {"data": {"a": False}}, "bool into field data.a of type string"),
    ],
)
def test_a_wrong_value_is_refused_with_its_path(kind, given, words):
    with pytest.raises(BadRequest, match=words):
        conform(builtin_schema("v1", kind), given, [])


def test_unknown_fields_are_dropped_and_named():
    unknown = []
    given = {"x": None, "spec": {"containers": [{}, {"imagePolicy": "a"}]}}
    pod = conform(builtin_schema("v1", "Pod"), given, unknown)
    assert unknown == ["x", "spec.containers[1].imagePolicy"]
    assert pod["spec"]["containers"][1] == {"name": "", "resources": {}}


def test_only_so_many_unknown_fields_are_named():
    conform(DEPLOYMENT, dict.fromkeys(map(str, range(1000))), unknown := [])
    assert len(unknown) == MAX_UNKNOWN


def test_conforming_twice_changes_nothing_more():
    for seed in range(50):
        once = conform(DEPLOYMENT, deployment(random.Random(seed)), unknown := [])
        assert (conform(DEPLOYMENT, once, unknown), unknown) == (once, [])
