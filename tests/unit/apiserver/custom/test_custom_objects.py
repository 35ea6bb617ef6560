"""What a schema does to an object: pruning, defaults, validation and printer columns."""

import random
from datetime import UTC, datetime

import pytest
from support.custom import EMBEDDED, FREE, INTEGER, STRING, array, mapping, struct

from wherry.api.errors import BadRequest, TooLarge
from wherry.api.objects import clone, encode
from wherry.apiserver.custom import formats
from wherry.apiserver.custom.columns import columns_of
from wherry.apiserver.custom.extensions import embedded_faults, repeated_items
from wherry.apiserver.custom.nodes import Node
from wherry.apiserver.custom.pruning import fill_defaults, pruned
from wherry.apiserver.custom.validation import Validator

NULLABLE = {"nullable": True}
SMALL = INTEGER | {"maximum": 5}
KEYED = array(struct(name=STRING, size=SMALL), "map", ["name"])
EITHER = {"x-kubernetes-int-or-string": True}


def root(schema):
    return Node(struct(f=schema), is_root=True)


@pytest.mark.parametrize(
    ("schema", "given", "kept", "unknown"),
    [
        (struct(a=STRING), {"a": "", "b": 1}, {"a": ""}, ["f.b"]),
        (array(struct()), [{}, {"b": 1}], [{}, {}], ["f[1].b"]),
        (struct(a=STRING, b=STRING | NULLABLE), {"a": None, "b": None}, {"b": None}, []),
        (FREE, {"a": [{"b": None}]}, {"a": [{"b": None}]}, []),
        (struct(a=struct()) | FREE, {"a": {"b": 1}, "c": 1}, {"a": {}, "c": 1}, ["f.a.b"]),
        (mapping(True), {"a": 1, "b": {"c": 1}}, {"a": 1, "b": {}}, ["f.b.c"]),
        (EMBEDDED | FREE, {"metadata": {"x": 1}}, {"metadata": {}}, ["f.metadata.x"]),
        (struct(a=INTEGER) | FREE, {"a": 2.0, "b": [3.0, 0.5]}, {"a": 2, "b": [3, 0.5]}, []),
        (struct(), "wrong", "wrong", []),
    ],
)
def test_pruning(schema, given, kept, unknown):
    found = []
    assert encode(pruned(root(schema), {"f": given}, found)) == encode({"f": kept})
    assert found == unknown


def test_metadata_has_its_types_everywhere():
    with pytest.raises(BadRequest, match=r"f\.metadata: .* labels"):
        pruned(root(EMBEDDED | FREE), {"f": {"metadata": {"labels": 1}}}, [])


@pytest.mark.parametrize(
    ("schema", "given", "filled"),
    [
        (INTEGER | {"default": 0}, {}, {"f": 0}),
        (INTEGER | {"default": 1}, {"f": 0}, {"f": 0}),
        (INTEGER | {"default": 1}, {"f": None}, {"f": 1}),
        (INTEGER | {"default": 1} | NULLABLE, {"f": None}, {"f": None}),
        (struct(a=INTEGER | {"default": 1}), {}, {}),
        (struct(a=INTEGER | {"default": 1}) | {"default": {}}, {}, {"f": {"a": 1}}),
        (array(INTEGER | {"default": 1}), {"f": [None, 2]}, {"f": [1, 2]}),
        (mapping(struct(a=INTEGER | {"default": 1})), {"f": {"k": {}}}, {"f": {"k": {"a": 1}}}),
    ],
)
def test_defaults(schema, given, filled):
    fill_defaults(root(schema), given)
    assert given == filled


def test_defaults_cannot_fill_the_memory():
    with pytest.raises(TooLarge):
        fill_defaults(root(array(STRING | {"default": "x" * 100_000})), {"f": [None] * 100})


@pytest.mark.parametrize(
    ("schema", "good", "bad", "words"),
    [
        (INTEGER, 1, True, 'f in body must be of type integer: "boolean"'),
        ({"type": "number"}, 1, "1", "must be of type number"),
        (EITHER, "a", 1.5, "must be of type integer,string"),
        (array(STRING), [], [None], 'f[0] in body must be of type string: "null"'),
        (STRING | NULLABLE, None, 1, "must be of type string"),
        (INTEGER | {"minimum": 0.0}, 0, -1, "should be greater than or equal to 0"),
        (SMALL | {"exclusiveMaximum": True}, 4, 5, "should be less than 5"),
        ({"type": "number", "multipleOf": 0.1}, 0.3, 0.35, "should be a multiple of 0.1"),
        (STRING | {"maxLength": 2}, "éé", "abc", "Too long: may not be more than 2 bytes"),
        (STRING | {"minLength": 1}, "a", "", "should be at least 1 chars long"),
        (STRING | {"pattern": "b$"}, "ab", "ab\n", "should match 'b$'"),
        (STRING | {"format": "date"}, "2020-02-29", "2021-02-29", "must be of type date"),
        (FREE | {"enum": [1, "a"]}, 1, True, 'supported values: "1", "a"'),
        (array(STRING) | {"maxItems": 1}, ["a"], ["a", "b"], "must have at most 1 item"),
        (mapping(STRING) | {"minProperties": 1}, {"a": ""}, {}, "at least 1 properties"),
        (mapping(False), {}, {"a": 1}, "f.a in body is a forbidden property"),
        (struct(a=STRING) | {"required": ["a"]}, {"a": ""}, {}, "Required value"),
        (INTEGER | {"allOf": [{"minimum": 1}, SMALL]}, 1, 6, "all the schemas (allOf)"),
        (INTEGER | {"anyOf": [{"minimum": 9}, SMALL]}, 1, 6, "at least one schema (anyOf)"),
        (INTEGER | {"oneOf": [{"minimum": 1}, SMALL]}, 6, 3, "Found 2 valid alternatives"),
        (INTEGER | {"not": SMALL}, 6, 5, "must not validate the schema (not)"),
    ],
)
def test_validation(schema, good, bad, words):
    validator = Validator(struct(f=schema))
    assert validator.faults({"f": good}) == []
    assert words in validator.faults({"f": bad})[0].message


@pytest.mark.parametrize(
    ("schema", "old", "new", "fields"),
    [
        (struct(a=SMALL, b=SMALL), {"a": 9, "b": 1}, {"a": 9, "b": 2}, []),
        (struct(a=SMALL), {"a": 9}, {"a": 8}, ["f.a"]),
        (struct(a=INTEGER), {"a": 1}, {"a": True}, ["f.a"]),
        (KEYED, [{"name": "a", "size": 9}], [{"name": "b"}, {"name": "a", "size": 9}], []),
        (KEYED, [{"name": "a", "size": 9}], [{"name": "b", "size": 9}], ["f[0].size"]),
        (array(SMALL), [9], [9, 1], ["f[0]"]),
    ],
)
def test_what_has_not_changed_is_let_off(schema, old, new, fields):
    faults = Validator(struct(f=schema)).faults({"f": new}, {"f": old})
    assert [each.field for each in faults] == fields


def test_no_schema_makes_work_without_end():
    [fault] = Validator(STRING | {"pattern": "^(a+)+$"}).faults("a" * 5000 + "!")
    assert "should match" in fault.message
    [fault] = Validator(STRING | {"pattern": "(.{0,30}x){30}"}).faults("x" * 1_000_000)
    assert "takes too long" in fault.message
    many = array(INTEGER | {"allOf": [{}] * 5000})
    assert "takes too long" in Validator(many).faults([1] * 5000)[-1].message


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("byte", "YQ==", "YQ"),
        ("cidr", "10.0.0.0/8", "10.0.0.0/33"),
        ("creditcard", "4111 1111 1111 1111", "4111 1111 1111 1112"),
        ("date-time", "2020-01-01T00:00:00.5+01:00", "2020-01-01"),
        ("duration", "1h30m", "90"),
        ("email", "Ann <ann@example.com>", "ann"),
        ("hexcolor", "#fff", "#ffff"),
        ("hostname", "a-b.example.com", "a_b"),
        ("ipv4", "010.0.0.1", "::1"),
        ("ipv6", "::1", "fe80::1%eth0"),
        ("isbn", "0-306-40615-2", "978-0-306-40615-8"),
        ("mac", "aa:bb:cc:dd:ee:ff", "aa:bb"),
        ("rgbcolor", "rgb(0, 10, 255)", "rgb(0,0,256)"),
        ("uri", "https://example.com/a", "example.com"),
        ("uuid4", "0a1b2c3d-0000-4000-8000-000000000000", "0a1b2c3d-0000-5000-8000-000000000000"),
    ],
)
def test_formats(name, good, bad):
    assert (formats.fits(name, good), formats.fits(name, bad)) == (True, False)


def test_keys_and_embedded_objects():
    node = root(struct(set=array(INTEGER, "set"), map=KEYED, pod=EMBEDDED | FREE))
    items = [{"name": "a"}, {"name": "b"}, {"name": "a", "size": 1}]
    pod = {"kind": "Pod", "metadata": {"labels": {"a b": ""}}}
    thing = {"f": {"set": [1, 1, 1], "map": items, "pod": pod}}
    assert [each.field for each in repeated_items(node, thing)] == ["f.set[1]", "f.map[2]"]
    fields = [each.field for each in embedded_faults(node, thing)]
    assert fields == ["f.pod.apiVersion", "f.pod.metadata.labels"]


@pytest.mark.parametrize(
    ("path", "type_", "cell"),
    [
        ('.parts[?(@.name=="b")].size', "integer", 2),
        (".parts[*].name", "string", "a"),
        (".parts[0]", "string", '{"name":"a"}'),
        (".parts[5]", "string", None),
        (".parts[0].name", "integer", None),
        (".since", "date", "5m"),
        (".parts[0].name", "date", "<invalid>"),
        (".parts[?(", "string", None),
    ],
)
def test_cells(path, type_, cell):
    thing = {"parts": [{"name": "a"}, {"name": "b", "size": 2.5}], "since": "2030-01-01T00:00:00Z"}
    _, column = columns_of([{"name": "X", "type": type_, "jsonPath": path}])
    assert column.cell(thing, datetime(2030, 1, 1, 0, 5, tzinfo=UTC)) == cell


def test_a_path_that_multiplies_its_matches_is_given_up():
    nested = 1
    for _ in range(60):
        nested = [nested]
    _, column = columns_of([{"name": "X", "type": "integer", "jsonPath": ".a" + "[0,0]" * 60}])
    assert column.cell({"a": nested}, None) is None


def any_schema(rng, depth=3):
    if not depth:
        return rng.choice([STRING, SMALL, EITHER, FREE, INTEGER | {"default": 1}])
    a, b = any_schema(rng, depth - 1), any_schema(rng, rng.randrange(depth))
    shape = rng.choice([struct(a=a, b=b), struct(a=a) | FREE, array(a), mapping(a)])
    return shape | rng.choice([{}, NULLABLE])


def any_value(rng, depth=4):
    if not depth or rng.random() < 0.2:
        return rng.choice([None, "", "a", 0, 9, 1.5, True])
    parts = {key: any_value(rng, depth - 1) for key in rng.sample("abc", rng.randrange(4))}
    return parts if rng.random() < 0.7 else list(parts.values())


def test_reading_back_changes_nothing_and_is_always_a_valid_update():
    for seed in range(500):
        rng = random.Random(seed)
        node, given = root(any_schema(rng)), {"f": any_value(rng)}
        untouched, unknown = clone(given), []
        fill_defaults(node, stored := pruned(node, given, []))
        fill_defaults(node, again := pruned(node, stored, unknown))
        assert (given, again, unknown) == (untouched, stored, []), seed
        validator = Validator(node.schema)
        assert all(each.field.startswith("f") for each in validator.faults(stored)), seed
        assert validator.faults(again, stored) == [], seed
