import pytest

from wherry.cli.apply_server_side import taken_over
from wherry.cli.last_applied import LAST_APPLIED, remembered, remembering
from wherry.cli.three_way import three_way_patch
from wherry.failure import Failure

A, B, C = ({"name": name} for name in "ABC")
TCP, UDP = ({"port": 53, "protocol": protocol} for protocol in ("TCP", "UDP"))


@pytest.mark.parametrize(
    ("type_name", "last", "wanted", "live", "patch"),
    [
        pytest.param(None, {"a": 1}, {"a": 1}, {"a": 1, "b": 2}, {}, id="others' fields stay"),
        pytest.param(None, {"a": 1}, {"a": 1}, {"a": 2}, {"a": 1}, id="drift is undone"),
        pytest.param(None, {"a": 1}, {}, {"a": 1}, {"a": None}, id="what left is deleted"),
        pytest.param(None, {}, {"a": True}, {"a": 1}, {"a": True}, id="true is not 1"),
        pytest.param(None, {}, {"e": [A]}, {"e": [B]}, {"e": [A]}, id="unknown lists are whole"),
        pytest.param(
            "core.v1.Container", {"env": [A, B]}, {"env": [A]}, {"env": [A, B, C]},
            {"env": [B | {"$patch": "delete"}], "$setElementOrder/env": [A]},
            id="lists merge by key",
        ),
        pytest.param(
            "core.v1.ObjectReference", {}, {"odd": {"a": 1}}, {"odd": 2}, {"odd": {"a": 1}},
            id="a wrong type is left for the server to refuse",
        ),
        pytest.param(
            "core.v1.ServiceSpec", *[{"ports": [TCP, UDP]}] * 3, {},
            id="two protocols on one port are at rest",
        ),
        pytest.param(
            "core.v1.ServiceSpec", {"ports": [TCP]}, {"ports": [TCP, UDP]}, {"ports": [TCP]},
            {"ports": [TCP, UDP, {"$patch": "replace"}]},
            id="a second protocol does not overwrite the first",
        ),
    ],
)  # fmt: skip
def test_patch(type_name, last, wanted, live, patch):
    assert three_way_patch(last, wanted, live, type_name) == patch


def test_an_item_without_its_key_is_named():
    with pytest.raises(Failure, match="env does not contain declared merge key: name"):
        three_way_patch({}, {"env": [{}]}, {"env": [A]}, "core.v1.Container")


def test_the_annotation_never_holds_itself():
    once = remembering({"metadata": {"name": "<a>"}})
    assert remembering(once) == once
    assert "\\u003ca\\u003e" in once["metadata"]["annotations"][LAST_APPLIED]
    assert remembered(once) == {"metadata": {"name": "<a>", "annotations": {}}}


def test_only_client_side_fields_are_taken_over():
    def entry(manager, operation, fields):
        return {"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields}

    note = {"f:metadata": {"f:annotations": {f"f:{LAST_APPLIED}": {}}}}
    other = entry("other", "Update", {"f:c": {}})
    entries = [
        entry("kubectl", "Apply", {"f:a": {"f:b": {}}}),
        entry("x", "Update", note | {"f:a": {}}),
    ]
    assert taken_over({"metadata": {"managedFields": [*entries, other]}}) == [
        entry("kubectl", "Apply", note | {"f:a": {".": {}, "f:b": {}}}),
        other,
    ]
