"""Rules in a schema: what a definition may hold, and how they treat new and changed objects."""

import pytest
from support.cel_cases import PORT, PROPERTIES, SPEC, TEXT, schema_with

from wherry.apiserver.cel.schema_rules import RULES, Rules, check_rules
from wherry.apiserver.field_errors import required

FIXED = {RULES: [{"rule": "self == oldSelf", "message": "fixed"}]}
FIXED_PORT = PORT | {"properties": {"name": TEXT, "to": TEXT | FIXED}}


def faults(schema, new, old=None):
    found = Rules(schema).validate({"spec": new}, None if old is None else {"spec": old})
    return [f"{each.field}: {each.message}" for each in found]


def problems(schema):
    return " ".join(f"{each.field}: {each.message}" for each in check_rules(schema, "schema"))


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({}, 'spec: Invalid value: "object": failed rule: false'),
        ({"message": "no", "reason": "FieldValueForbidden"}, "spec: Forbidden: no"),
        ({"messageExpression": "'in ' + self.namespace"}, '"object": in shop'),
        ({"messageExpression": "self.absent", "message": "plain"}, '"object": plain'),
        ({"messageExpression": "'a\\nb'", "message": "plain"}, '"object": plain'),
        ({"fieldPath": ".labels['a.b']"}, "spec.labels[a.b]: Invalid"),
        ({"fieldPath": "['max-age']", "reason": "FieldValueRequired"}, "spec.max-age: Required"),
    ],
)
def test_a_rule_words_and_places_its_fault(extra, expected):
    (fault,) = faults(schema_with({"rule": "false", **extra}), SPEC)
    assert expected in fault


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({"rule": " "}, "rule: Required value"),
        ({"message": "a\nb"}, "must not contain line breaks"),
        ({"messageExpression": "1"}, "messageExpression must evaluate to a string"),
        ({"reason": "Because"}, "reason: Unsupported value"),
        ({"fieldPath": ".ports.name"}, "must be a valid path"),
        ({"optionalOldSelf": True}, "may not be set if oldSelf is not used"),
    ],
)
def test_an_unsound_rule_is_refused(extra, expected):
    assert expected in problems(schema_with({"rule": "true", **extra}))


def test_items_of_a_map_list_are_matched_with_their_old_selves_by_key():
    schema = schema_with(properties={"ports": PROPERTIES["ports"] | {"items": FIXED_PORT}})
    old = {"ports": [{"name": "a", "to": "1"}, {"name": "b", "to": "2"}]}
    new = {"ports": [{"name": "c", "to": "3"}, {"name": "b", "to": "2"}, {"name": "a", "to": "9"}]}
    assert (problems(schema), faults(schema, new)) == ("", [])
    assert faults(schema, new, old) == ['spec.ports[2].to: Invalid value: "string": fixed']


def test_items_of_other_lists_have_no_old_selves():
    schema = schema_with(
        properties={"ports": {"type": "array", "maxItems": 3, "items": FIXED_PORT}}
    )
    assert problems(schema).endswith("within schema.properties[spec].properties[ports]")


def test_an_optional_old_self_makes_a_transition_rule_run_on_creation():
    rule = {"rule": "oldSelf.hasValue() || !has(self.text)", "optionalOldSelf": True}
    assert faults(schema_with(rule), SPEC)
    assert not faults(schema_with(rule), SPEC, {})


def test_what_stays_as_it_was_is_excused_except_from_transition_rules():
    short = TEXT | {RULES: [{"rule": "size(self) < 3"}]}
    items = {"type": "array", "items": short}
    schema = schema_with(properties={"text": short, "texts": items, "other": TEXT})
    old = {"text": "long", "texts": ["long"]}
    assert not faults(schema, old | {"other": "x"}, old)
    assert len(faults(schema, {"text": "longer", "texts": ["long", "a"]}, old)) == 2
    assert faults(schema_with("self.text != oldSelf.text"), SPEC, SPEC)
    assert faults(schema_with("self.absent == ''"), SPEC, SPEC)


def test_the_root_sees_the_name_and_rules_wait_for_a_sound_object():
    rules = Rules({"type": "object", RULES: [{"rule": "self.metadata.name == 'only'"}]})
    assert not rules.validate({"metadata": {"name": "only"}}, None)
    assert rules.validate({"metadata": {"name": "other"}}, None)
    (fault,) = rules.validate({}, None, [required("spec")])
    assert "were not checked" in fault.message


@pytest.mark.parametrize(
    ("limits", "expected"),
    [({"maxItems": 100}, ""), ({"maxItems": 1000}, "factor of 2.0x"), ({}, "more than 100x")],
)
def test_the_cost_is_bounded_by_the_schema(limits, expected):
    texts = {"type": "array", "items": TEXT, **limits}
    rule = "self.texts.all(a, self.texts.exists_one(b, a == b))"
    found = problems(schema_with(rule, properties={"texts": texts}))
    assert expected in found if expected else not found


def test_a_rule_in_a_list_costs_once_for_each_item():
    item = {"type": "string", RULES: [{"rule": "self.contains('a')"}]}
    for most, is_refused in (10, False), (100, True):
        texts = {"type": "array", "maxItems": most, "items": item}
        assert bool(problems(schema_with(properties={"texts": texts}))) == is_refused
