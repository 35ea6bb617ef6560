"""What becomes of a v3 schema in the v2 document, by which clients check objects themselves."""

import pytest

from wherry.apiserver.schema.openapi_v2 import v2_schema

TEXT = {"type": "string"}
OPEN = {"x-kubernetes-preserve-unknown-fields": True}
KIND = {"type": "object", "x-kubernetes-group-version-kind": []}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        pytest.param(
            {"allOf": [{"$ref": "#/components/schemas/a.B"}], "default": {}, "description": "b"},
            {"$ref": "#/definitions/a.B", "description": "b"},
            id="a reference",
        ),
        pytest.param({"anyOf": [TEXT], "not": TEXT}, {}, id="no choices"),
        pytest.param({"type": "array", "items": TEXT, "nullable": True}, {}, id="null must pass"),
        pytest.param(OPEN | {"type": "object", "properties": {"a": TEXT}}, OPEN, id="open"),
        pytest.param(OPEN | KIND | {"properties": {"a": TEXT}}, OPEN | KIND, id="an open kind"),
        pytest.param(
            {"required": [*"abc"], "properties": {"a": {"default": 1}, "b": {"nullable": True}}},
            {"required": ["c"], "properties": {"a": {}, "b": {}}},
            id="what need not be sent is not required",
        ),
        pytest.param(
            {"properties": {"not": TEXT}, "additionalProperties": TEXT | {"default": "a"}},
            {"properties": {"not": TEXT}, "additionalProperties": TEXT},
            id="a field may be named like a keyword",
        ),
    ],
)
def test_v2_allows_all_that_v3_does(given, expected):
    assert v2_schema(given) == expected
