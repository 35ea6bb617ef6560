"""Which definitions are accepted, what their status becomes, and what a webhook may answer."""

from datetime import UTC, datetime

import pytest
from support.custom import (
    EMBEDDED,
    FREE,
    INTEGER,
    STRING,
    array,
    definition,
    mapping,
    struct,
    version,
)

from wherry.api.objects import condition, encode, holds
from wherry.apiserver.custom import CUSTOM_RESOURCE_DEFINITION as RESOURCE
from wherry.apiserver.custom import status
from wherry.apiserver.custom.conversion import objects_in
from wherry.apiserver.custom.outline import read_outline
from wherry.apiserver.discovery import version_rank
from wherry.apiserver.schema.conform import conform
from wherry.apiserver.webhooks.caller import CallFailed

GROUP, SCHEMA = "example.com", "spec.validation.openAPIV3Schema"
NOW = datetime(2030, 1, 1, tzinfo=UTC)
SPELT_OUT = {"x-kubernetes-int-or-string": True, "anyOf": [INTEGER, STRING]}


def prepared(sent):
    new = conform(RESOURCE.schema, sent, [])
    new["metadata"]["uid"] = "1"
    RESOURCE.default(new)
    RESOURCE.prepare(new, None)
    return new


def faulty(sent, old=None):
    return sorted({each.field for each in RESOURCE.validate(prepared(sent), old)})


@pytest.mark.parametrize(
    ("schema", "keywords"),
    [
        (SPELT_OUT, []),
        (FREE, []),
        (struct(a=STRING) | {"oneOf": [{"required": ["a"]}, {"not": {"required": ["a"]}}]}, []),
        ({"description": "no type"}, ["type"]),
        ({"type": "text"}, ["type"]),
        ({"type": "array"}, ["items"]),
        (array([STRING]), ["items"]),
        (mapping({}), ["additionalProperties.type"]),
        ({"$ref": "#/a"}, ["$ref"]),
        (array(STRING) | {"uniqueItems": True}, ["uniqueItems"]),
        (struct(a=STRING) | mapping(STRING), ["additionalProperties"]),
        (STRING | {"pattern": "(?=a)"}, ["pattern"]),
        (STRING | {"anyOf": [STRING]}, ["anyOf[0].type"]),
        (STRING | {"not": {"default": ""}}, ["not.default"]),
        (EMBEDDED, ["properties"]),
        (array(STRING, "map"), ["items.type", "x-kubernetes-list-map-keys"]),
        (array(struct(a=STRING), "map", ["a"]), ["items.properties[a].default"]),
        (array(struct(a=STRING), "set"), ["items.x-kubernetes-map-type"]),
        (INTEGER | {"default": "1"}, ["default"]),
        (struct(a=STRING) | {"default": {"b": 1}}, ["default"]),
        (INTEGER | {"default": 1, "x-kubernetes-validations": [{"rule": "self > 1"}]}, ["default"]),
        (
            INTEGER | {"x-kubernetes-validations": [{"rule": "self.a"}]},
            ["x-kubernetes-validations[0].rule"],
        ),
    ],
)
def test_an_unsound_schema_is_refused_with_its_path(schema, keywords):
    expected = [f"{SCHEMA}.properties[spec].{each}" for each in keywords]
    assert faulty(definition(GROUP, version(schema))) == expected


@pytest.mark.parametrize(
    ("root", "path"),
    [
        (STRING, "type"),
        (mapping(STRING), "additionalProperties"),
        (struct(metadata=struct(labels=mapping(STRING))), "properties[metadata]"),
        (struct(kind=STRING | {"default": "A"}), "properties[kind].default"),
        (struct(a=STRING) | {"anyOf": [{"properties": {"b": {}}}]}, "properties[b]"),
    ],
)
def test_the_root_has_rules_of_its_own(root, path):
    sent = definition(GROUP, version(schema={"openAPIV3Schema": root}))
    assert faulty(sent) == [f"{SCHEMA}.{path}"]


@pytest.mark.parametrize(
    ("sent", "fields"),
    [
        (definition("nodots"), ["spec.group"]),
        (definition("a.k8s.io"), ["metadata.annotations[api-approved.kubernetes.io]"]),
        (definition(GROUP) | {"metadata": {"name": "other"}}, ["metadata.name"]),
        (definition(GROUP, scope="World"), ["spec.scope"]),
        (definition(GROUP, names={"listKind": "Widget"}), ["spec.names.listKind"]),
        (definition(GROUP, version(), version()), ["spec.versions"]),
        (definition(GROUP, version(storage=False)), ["spec.versions", "status.storedVersions"]),
        (definition(GROUP, version(schema=None)), ["spec.versions[0].schema.openAPIV3Schema"]),
        (
            definition(GROUP, version(), version({"type": "array"}, "v2", False)),
            ["spec.versions[1].schema.openAPIV3Schema.properties[spec].items"],
        ),
        (
            definition(GROUP, version(deprecated=True, deprecationWarning="a\r\nb: c")),
            ["spec.versions[0].deprecationWarning"],
        ),
        (
            definition(GROUP, version(subresources={"scale": {"specReplicasPath": ".status.a"}})),
            [f"spec.subresources.scale.{side}ReplicasPath" for side in ("spec", "status")],
        ),
        (
            definition(GROUP, version(additionalPrinterColumns=[{"name": "A", "jsonPath": "a"}])),
            [f"spec.additionalPrinterColumns[0].{key}" for key in ("JSONPath", "type")],
        ),
        (
            definition(GROUP, version(selectableFields=[{"jsonPath": ".spec"}])),
            ["spec.selectableFields[0].jsonPath"],
        ),
        (
            definition(GROUP, conversion={"strategy": "Webhook"}),
            ["spec.conversion.conversionReviewVersions", "spec.conversion.webhookClientConfig"],
        ),
    ],
)
def test_a_faulty_definition(sent, fields):
    assert faulty(sent) == fields


def test_patterns_cannot_take_without_end_to_compile():
    spec = struct(**{f"f{n}": STRING | {"pattern": f"\\pL{{200}}{n}"} for n in range(5000)})
    [fault] = RESOURCE.validate(prepared(definition(GROUP, version(spec))), None)
    assert "take too long to compile" in fault.message


def test_the_scope_is_fixed_once_it_is_served():
    old, sent = prepared(definition(GROUP)), definition(GROUP, scope="Cluster")
    assert faulty(sent, old) == []
    old["status"] = status.plan(read_outline(encode(old)), set(), NOW)
    assert faulty(sent, old) == ["spec.scope"]


def test_a_new_name_that_is_taken_leaves_the_old_one_served():
    def settle(*taken):
        taken = {*taken, *status.names_in(thing["status"]["acceptedNames"])}
        thing["status"] = status.plan(read_outline(encode(thing)), taken, NOW)
        return holds(thing, "Established"), condition(thing, "NamesAccepted")["reason"]

    thing = prepared(definition(GROUP, names={"shortNames": ["a"]}))
    assert settle(("kinds", "WidgetList")) == (False, "ListKindConflict")
    assert settle(("kinds", "a")) == (True, "NoConflicts")
    thing["spec"]["names"]["shortNames"] = ["a", "b"]
    assert settle(("resources", "b")) == (True, "ShortNamesConflict")
    assert thing["status"]["acceptedNames"]["shortNames"] == ["a"]


def test_versions_go_by_maturity():
    ranked = ["v10", "v2", "v1", "v11beta2", "v3beta2", "v3beta1", "v12alpha1", "foo1", "foo10"]
    assert sorted(set(ranked), key=version_rank) == ranked


SENT = {"apiVersion": "a.b/v1", "kind": "A", "metadata": {"name": "a", "generation": 1}}
RETURNED = SENT | {"apiVersion": "a.b/v2"}


def answered(*objects, **more):
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"}
    response = {"uid": "1", "result": {"status": "Success"}, "convertedObjects": list(objects)}
    request = {"uid": "1", "desiredAPIVersion": "a.b/v2", "objects": [SENT]}
    return objects_in(head | {"response": response | more}, head | {"request": request})


def test_a_webhook_may_change_labels_and_no_other_metadata():
    metadata = {"name": "a", "generation": 7, "labels": {"b": "c"}}
    [result] = answered(RETURNED | {"metadata": metadata})
    assert result["metadata"] == metadata | {"generation": 1}


@pytest.mark.parametrize(
    ("objects", "more", "words"),
    [
        ([RETURNED], {"uid": "2"}, "response.uid"),
        ([RETURNED], {"result": {"status": "Failure", "message": "no port"}}, "no port"),
        ([], {}, "returned 0 objects, expected 1"),
        ([1], {}, "missing metadata"),
        ([SENT], {}, "apiVersion"),
        ([RETURNED | {"metadata": {"name": "b"}}], {}, "metadata.name"),
        ([RETURNED | {"metadata": {"name": "a", "labels": {"a": 1}}}], {}, "metadata.labels"),
    ],
)
def test_a_webhook_that_talks_nonsense(objects, more, words):
    with pytest.raises(CallFailed, match=words):
        answered(*objects, **more)
