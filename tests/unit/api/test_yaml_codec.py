import json
import random

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from wherry.api import yaml_codec
from wherry.api.objects import encode
from wherry.api.yaml_codec import MAX_DEPTH, YamlError, dump, load_documents

MANIFEST = "# hello\na:\n  - é\n  - |\n    one\n    two\nb: &x {c: 1}\nd: *x\n"


def load(text):
    (document,) = load_documents(text.encode())
    return document.value


@pytest.mark.parametrize(
    ("spellings", "meaning"),
    [
        ("y Y yes on ON True", True),
        ("n No off FALSE", False),
        ("~ null Null", None),
        ("0644 0o644 0x1a4 4_20 +420 420.0 4.2e2 0b110100100", 420),
        ("1e3 1E+3", 1000),
        ("089", 89),
        (".5 5e-1", 0.5),
        ("99999999999999999999", 1e20),
    ],
)
def test_scalars_mean_what_they_do_to_kubectl(spellings, meaning):
    for spelling in spellings.split():
        assert repr(load(f"a: {spelling}")["a"]) == repr(meaning)


@pytest.mark.parametrize(
    "text", ["12:30", "2001-12-14", "2001-12-14T21:59:43Z", "oN", "=", "0x", "1e999", "_1", "1.2.3"]
)
def test_what_stays_text(text):
    assert load(f"a: {text}") == {"a": text}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{1: a, on: b, 1.5: c, 0x10: d}", {"1": "a", "true": "b", "1.5": "c", "16": "d"}),
        ("{p: 5, <<: {p: 1, q: 2}, q: 7}", {"p": 1, "q": 7}),
        ("{<<: [{p: 1}, {p: 2, r: 3}], '<<': z}", {"p": 1, "r": 3, "<<": "z"}),
        ("[!!str 1, !!binary aGk=, !own 12, !!int '3', 'on']", ["1", "hi", "12", 3, "on"]),
        ('{\n\t"a": "\\ud83d\\ude00\\/", "b": 1.0\n}', {"a": "😀/", "b": 1}),
    ],
)
def test_keys_merges_tags_and_json(text, value):
    assert load(text) == value


def test_an_alias_is_a_copy():
    value = load(MANIFEST)
    value["d"]["c"] = 2
    assert value["b"] == {"c": 1}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_files_as_windows_saves_them(encoding, line_end):
    data = ("\ufeff" + MANIFEST.replace("\n", line_end)).encode(encoding)
    assert load_documents(data) == load_documents(MANIFEST.encode())


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"", []),
        (b"# nothing\n---\n---\n", []),
        (b"---\n# only this\n---\na: 1\n---\n\nb: 2\n---\n", [4, 7]),
        (b'\n{"a": 1}\n{"b":\n2}\n{}', [2, 3, 5]),
    ],
)
def test_documents_know_their_lines(data, lines):
    assert [each.line for each in load_documents(data)] == lines


def laughs():
    rows = (f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]" for n in range(30))
    return f"{{a0: &a0 [], {', '.join(rows)}}}".encode()


@pytest.mark.parametrize(
    ("data", "line", "problem"),
    [
        pytest.param(b"a:\n  b: 1\n\tc: 2\n", 3, "tab", id="tab"),
        pytest.param(b"a:\n\tc: 2\n", 2, "tab", id="leading tab"),
        pytest.param(b"a: 1\n---\nb: 1\nb: 2\n", 4, 'duplicate key "b"', id="duplicate"),
        pytest.param(b'{"a": 1,\n"a": 2}', 2, "duplicate key", id="duplicate in JSON"),
        pytest.param(b"a: 1\nb: 'open\n\n", 2, "end of stream", id="open quote"),
        pytest.param(b"a: 1\nb\nc: 2\n", 2, "expected ':'", id="no colon"),
        pytest.param(b"a: 1\nb: \xff\n", 2, "UTF-8", id="Latin-1"),
        pytest.param(b"a: 1\nb: \x00\n", 2, "control", id="NUL"),
        pytest.param(b"a: {{ name }}", 1, "template", id="template"),
        pytest.param(b"a: .inf", 1, "no number", id="infinity"),
        pytest.param(b'{"a": "\\ud83d"}', 1, "escape", id="half a pair"),
        pytest.param(b"a: &a [*a]", 1, "anchor", id="cycle"),
        pytest.param(laughs(), 1, "aliases expand", id="alias bomb"),
        pytest.param(b"[&a " + b"x" * 2**20 + b", *a" * 9 + b"]", 1, "aliases", id="long alias"),
        pytest.param(b"[" * 2**20, 1, "nest", id="deep"),
        pytest.param(b'{"a":' * 101 + b"1" + b"}" * 101, 1, "nested", id="deep JSON"),
        pytest.param(
            b"[&a " + b"[" * 60 + b"]" * 60 + b"," + b"[" * 60 + b"*a", 1, "nested", id="deep alias"
        ),
        pytest.param(b"%TAG !a! b\n" * 2000, 1, "directives", id="directives"),
    ],
)
def test_faults_are_named_with_their_line(data, line, problem):
    with pytest.raises(YamlError, match=problem) as raised:
        load_documents(data)
    assert raised.value.line == line


def test_limits_are_where_they_are_said_to_be(monkeypatch):
    assert load_documents(b"[" * MAX_DEPTH + b"]" * MAX_DEPTH)
    monkeypatch.setattr(yaml_codec, "MAX_EVENTS", 50)
    with pytest.raises(YamlError, match="more than 50 values"):
        load_documents(b'{"a": [' + b"1," * 50 + b"1]}")


def test_duplicates_can_be_collected():
    duplicates = []
    (document,) = load_documents(b"s: {c: [{}, {k: 1, k: 2}]}\nt: 1\nt: 2", duplicates)
    assert document.value == {"s": {"c": [{}, {"k": 2}]}, "t": 2}
    assert duplicates == ["s.c[1].k", "t"]


def test_any_bytes_give_json_or_a_yaml_error():
    pieces = (
        b"- |: |\n|  |\t|[|]|{|}|,|&a |*a |<<: |? |!!int |!%ff |!!binary |'|\"|\\|\xff|\xef\xbb\xbf"
        b"|---\n|%YAML 1.1\n|1e|0x|.nan|9|a|>|\r|\xc2\x85|#"
    ).split(b"|")
    rng, outcomes = random.Random(1), set()
    for _ in range(10_000):
        try:
            encode(
                [d.value for d in load_documents(b"".join(rng.choices(pieces, k=rng.randrange(9))))]
            )
            outcomes.add("value")
        except YamlError:
            outcomes.add("error")
    assert outcomes == {"value", "error"}


def test_dump_has_the_layout_of_kubectl():
    value = {"a10": [{"k": "y"}], "a2": "one\ntwo\n", "_": {}, "B": ["1e3", "12:30", 0.5, None]}
    assert dump(value) == (
        '_: {}\nB:\n- "1e3"\n- "12:30"\n- 0.5\n- null\na2: |\n  one\n  two\na10:\n- k: "y"\n'
    )


texts = st.text() | st.text("0123456789.:-+_exyn<= \n", max_size=6)
trees = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(trees)
def test_what_is_dumped_is_read_back_by_us_and_by_others(tree):
    value = {"a": tree}
    assert load(dump(value)) == yaml.safe_load(dump(value)) == load(json.dumps(value)) == value
