import random
from contextlib import suppress

import jsonpatch
import pytest
from support.schema_cases import DEPLOYMENT, stored_deployment, strategic_patch

from wherry.api.errors import BadRequest, Invalid, TooLarge, UnsupportedMediaType
from wherry.api.objects import clone, encode
from wherry.apiserver.schema.conform import conform
from wherry.apiserver.schema.model import builtin_schema, named_schema
from wherry.apiserver.schema.patches import (
    JSON_PATCH,
    MAX_STEPS,
    MERGE_PATCH,
    STRATEGIC_PATCH,
    patched,
)

POD_SPEC = named_schema("core.v1.PodSpec")
DELETE_B = {"name": "b", "$patch": "delete"}


def patch(old, change, style=STRATEGIC_PATCH, schema=POD_SPEC):
    return patched(schema, old, encode(change), style, None)


def named(names):
    return [{"name": name} for name in names]


def step(op, path, **more):
    return {"op": op, "path": path, **more}


@pytest.mark.parametrize(
    ("items", "order", "expected"),
    [
        pytest.param(named("x"), None, "xabc", id="a new item goes first"),
        pytest.param(named("ca"), None, "bca", id="named items take the patch's order"),
        pytest.param([DELETE_B], None, "ac", id="delete"),
        pytest.param([*named("x"), {"$patch": "replace"}], None, "x", id="replace"),
        pytest.param(named("x"), "abxc", "abxc", id="an order places a new item"),
        pytest.param([], "cb", "acb", id="others stay ahead of what they were ahead of"),
        pytest.param([*named("x"), DELETE_B], "x", "acx", id="a new item in a deleted one's room"),
    ],
)
def test_a_keyed_list_is_merged_in_kubernetes_order(items, order, expected):
    change = {"volumes": items} | ({"$setElementOrder/volumes": named(order)} if order else {})
    assert patch({"volumes": named("abc")}, change) == {"volumes": named(expected)}


def test_retain_keys_clears_the_other_keys():
    old = {"volumes": [{"name": "a", "emptyDir": {}}]}
    volume = {"name": "a", "secret": {}}
    assert patch(old, {"volumes": [volume | {"$retainKeys": [*volume]}]}) == {"volumes": [volume]}


def test_a_list_of_values_is_merged_and_deleted_from():
    change = {"finalizers": ["c", "b"], "$deleteFromPrimitiveList/finalizers": ["a"]}
    new = patch({"finalizers": ["a", "b"]}, change, schema=named_schema("meta.v1.ObjectMeta"))
    assert new == {"finalizers": ["c", "b"]}


def test_service_ports_are_matched_by_number_alone_as_in_kubernetes():
    old, udp = (
        {"spec": {"ports": [{"port": 53, "protocol": "TCP"}]}},
        {"port": 53, "protocol": "UDP"},
    )
    change = {"spec": {"ports": [udp]}}
    assert patch(old, change, schema=builtin_schema("v1", "Service")) == change


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([step("replace", "/b", value=2)], {"a": [1, "x"], "b": 2}),
        ([step("test", "/b", value=None), step("remove", "/a/-1")], {"a": [1]}),
        (
            [step("copy", "/b", **{"from": "/a"}), step("remove", "/a/0")],
            {"a": ["x"], "b": [1, "x"]},
        ),
        ([step("replace", "", value=1)], 1),
    ],
)
def test_json_patch(steps, expected):
    assert patch({"a": [1, "x"]}, steps, JSON_PATCH) == expected


@pytest.mark.parametrize(
    ("style", "change", "error"),
    [
        ("application/json", {}, UnsupportedMediaType),
        (MERGE_PATCH, [], BadRequest),
        (STRATEGIC_PATCH, {"$patch": "other"}, Invalid),
        (STRATEGIC_PATCH, {"volumes": [{}]}, Invalid),
        (STRATEGIC_PATCH, {"$retainKeys": [], "hostname": "a"}, Invalid),
        (STRATEGIC_PATCH, {"$setElementOrder/volumes": 1}, BadRequest),
        (
            STRATEGIC_PATCH,
            {"volumes": named("ab"), "$setElementOrder/volumes": named("ba")},
            Invalid,
        ),
        (JSON_PATCH, {}, BadRequest),
        (JSON_PATCH, [{}], Invalid),
        (JSON_PATCH, [step("remove", "/nothing")], Invalid),
        (JSON_PATCH, [step("test", "/priority", value=True)], Invalid),
        (JSON_PATCH, [step("test", "/volumes/0/name/0", value="a")], Invalid),
        (JSON_PATCH, [step("test", "/priority", value=1)] * (MAX_STEPS + 1), TooLarge),
        (JSON_PATCH, [step("copy", "/volumes/-", **{"from": ""})] * 40, TooLarge),
        (JSON_PATCH, [step("copy", "/a", **{"from": ""})] * 200, BadRequest),
    ],
)
def test_a_bad_patch_is_refused(style, change, error):
    with pytest.raises(error):
        patch({"volumes": named("a"), "priority": 1}, change, style)


def merge_difference(old, new):
    if type(old) is not dict or type(new) is not dict:
        return new
    return dict.fromkeys(old) | {key: merge_difference(old.get(key), new[key]) for key in new}


def test_a_patch_made_from_two_objects_turns_one_into_the_other():
    for source in map(random.Random, range(50)):
        old, new = stored_deployment(source), stored_deployment(source)
        assert patch(old, jsonpatch.make_patch(old, new).patch, JSON_PATCH) == new
        assert patch(old, merge_difference(old, new), MERGE_PATCH) == new
        assert patch(old, old, schema=DEPLOYMENT) == old


def test_a_strategic_patch_keeps_names_unique_and_leaves_the_old_object_alone():
    accepted = 0
    for source in map(random.Random, range(200)):
        old = stored_deployment(source)
        before = clone(old)
        with suppress(Invalid):
            new = patched(DEPLOYMENT, old, strategic_patch(source), STRATEGIC_PATCH, None)
            pod = conform(DEPLOYMENT, new, [])["spec"]["template"]["spec"]
            names = [each["name"] for each in pod["containers"] or ()]
            assert len(names) == len(set(names))
            accepted += 1
        assert old == before
    assert accepted > 150
