import random

import pytest
from support.schema_cases import DEPLOYMENT, as_protobuf, deployment, wire

from wherry.api.errors import BadRequest, TooLarge, UnsupportedMediaType
from wherry.api.objects import encode
from wherry.apiserver.schema.bodies import (
    JSON,
    MAX_DEPTH,
    MAX_VALUES,
    PROTOBUF,
    YAML,
    decode_body,
)
from wherry.apiserver.schema.conform import conform
from wherry.apiserver.schema.model import builtin_schema


def envelope(kind, body):
    return b"k8s\0" + wire(1, wire(1, b"v1") + wire(2, kind)) + wire(2, body)


@pytest.mark.parametrize(
    ("data", "content_type"),
    [
        (b'{"a": 1}', ""),
        (b'\xef\xbb\xbf{"a": 1}', "Application/JSON; charset=utf-8"),
        (b"a: 1\r\n", YAML),
        (b"{a: 1}", YAML),
    ],
)
def test_each_format_gives_the_same_tree(data, content_type):
    assert decode_body(data, content_type, None) == {"a": 1}


@pytest.mark.parametrize(
    ("data", "content_type", "expected"),
    [
        (b'{"a": ":", "b": [0, {"c": 1, "c": 2}]}', JSON, ["b[1].c"]),
        (b'{"a": 1, "a": "\\u003a"}', JSON, ["a"]),
        (b'{"a": "\\u003a"}', JSON, []),
        (b"a:\n  b: 1\n  b: 2", YAML, ["a.b"]),
    ],
)
def test_repeated_keys_are_named(data, content_type, expected):
    decode_body(data, content_type, duplicates := [])
    assert duplicates == expected


REFUSED = {
    "unknown type": (b"{}", "text/plain", UnsupportedMediaType),
    "empty": (b"", JSON, BadRequest),
    "cut short": (b'{"a": ', JSON, BadRequest),
    "not UTF-8": (b'{"a": "\xff"}', JSON, BadRequest),
    "endless number": (b"1" * 5000, JSON, BadRequest),
    "too deep": (b"[" * (MAX_DEPTH + 1) + b"]" * (MAX_DEPTH + 1), JSON, BadRequest),
    "never closed": (b"[" * 100_000, JSON, BadRequest),
    "too many values": (encode([0] * (MAX_VALUES + 1)), JSON, TooLarge),
    "only a comment": (b"# a", YAML, BadRequest),
    "a tab": (b"a:\n\tb: 1", YAML, BadRequest),
    "no prefix": (b"{}", PROTOBUF, BadRequest),
    "unknown kind": (envelope(b"Nothing", b""), PROTOBUF, BadRequest),
    "protobuf cut short": (envelope(b"Pod", wire(1, b"abc"))[:-1], PROTOBUF, BadRequest),
    "a number for a message": (envelope(b"Pod", wire(1, 1)), PROTOBUF, BadRequest),
    "too many fields": (envelope(b"Pod", wire(9, 1) * MAX_VALUES), PROTOBUF, TooLarge),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_body_is_refused(name):
    data, content_type, error = REFUSED[name]
    with pytest.raises(error):
        decode_body(data, content_type, [])


def test_brackets_and_commas_in_strings_count_towards_no_limit():
    value = {"a": "\\", "b": '"[,' * MAX_VALUES}
    assert decode_body(encode(value), JSON, []) == value


def test_protobuf_gives_the_same_object_as_json():
    for seed in range(100):
        thing = deployment(random.Random(seed))
        read = decode_body(as_protobuf(thing), PROTOBUF, None)
        assert conform(DEPLOYMENT, read, []) == conform(DEPLOYMENT, thing, [])


def test_protobuf_of_a_definition_has_the_unions_of_its_schema():
    def node(type_, more=b""):
        return wire(4, b"") + wire(5, type_) + wire(10, 0) + more

    def named(name, schema):
        return wire(29, wire(1, name) + wire(2, schema))

    text = node(b"string", wire(20, wire(1, b'"a"')) + wire(8, wire(1, b'"a"')))
    root = node(
        b"object",
        named(b"list", node(b"array", wire(24, wire(1, text))))
        + named(b"tuple", node(b"array", wire(24, wire(2, text) + wire(2, text))))
        + named(b"map", node(b"object", wire(30, wire(1, 1) + wire(2, text))))
        + named(b"closed", node(b"object", wire(30, wire(1, 0)) + wire(38, 1))),
    )
    names = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
    head = wire(1, names[0].encode()) + wire(2, names[1].encode())
    data = b"k8s\0" + wire(1, head) + wire(2, wire(2, wire(7, wire(4, wire(1, root)))))

    read = conform(builtin_schema(*names), decode_body(data, PROTOBUF, None), [])

    item = {"type": "string", "enum": ["a"], "default": "a"}
    assert read["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] == {
        "list": {"type": "array", "items": item},
        "tuple": {"type": "array", "items": [item, item]},
        "map": {"type": "object", "additionalProperties": item},
        "closed": {
            "type": "object",
            "additionalProperties": False,
            "x-kubernetes-preserve-unknown-fields": True,
        },
    }


def test_protobuf_times_bytes_and_negative_numbers():
    metadata = wire(8, wire(1, 60)) + wire(9, b"") + wire(10, -1) + wire(99, b"unknown")
    data = envelope(b"Secret", wire(1, metadata) + wire(2, wire(1, b"a") + wire(2, b"abc")))
    secret = decode_body(data, PROTOBUF, None)
    assert secret["data"] == {"a": "YWJj"}
    assert secret["metadata"] == {
        "creationTimestamp": "1970-01-01T00:01:00.000000Z",
        "deletionTimestamp": None,
        "deletionGracePeriodSeconds": -1,
    }
