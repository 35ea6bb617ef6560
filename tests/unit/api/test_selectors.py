import random

import pytest

from wherry.api.selectors import Selector, field_term, parse_fields, parse_labels

LABELS = {"a": {"env": "prod", "n": "5"}, "b": {"env": "test"}, "c": {"env": ""}, "d": {}}
MATCHES = {"": "abcd", "env": "abc", "!env": "d", "env=": "c", "env == prod": "a", "n>4": "a"}
MATCHES |= {"env!=prod": "bcd", "env in (prod, test)": "ab", "env notin(test),env": "ac"}
MATCHES |= {"env in ()": "c", "n<5": "", "env>1": ""}


@pytest.mark.parametrize(("text", "expected"), MATCHES.items())
def test_label_selectors(text, expected):
    selector = parse_labels(text)
    assert "".join(name for name in LABELS if selector.matches(LABELS[name])) == expected


@pytest.mark.parametrize("text", ["a in b", "a in (b", "a,", "!a=b", "a>b", "-a", "a=b c", "a=b=c"])
def test_a_bad_label_selector_is_refused(text):
    with pytest.raises(ValueError, match="unable to parse requirement"):
        parse_labels(text)


@pytest.mark.parametrize("text", ["a", "a=b=c", "a=b\\", "a=\\x"])
def test_a_bad_field_selector_is_refused(text):
    with pytest.raises(ValueError, match="invalid selector"):
        parse_fields(text)


def test_an_empty_selector_matches_all_and_a_missing_one_nothing():
    assert Selector.of({}).matches({})
    assert parse_fields(",=").matches({})
    assert not Selector.of(None).matches({})


def test_a_selector_and_its_text_agree_with_a_plain_model():
    source = random.Random(1)
    model = {
        "In": lambda value, values: value in values,
        "NotIn": lambda value, values: value not in values,
        "Exists": lambda value, _: value is not None,
        "DoesNotExist": lambda value, _: value is None,
    }
    for _ in range(500):
        labels = {key: source.choice(["x", "in", ""]) for key in source.sample("abc", 2)}
        terms = [
            {"key": source.choice("abc"), "operator": operator}
            | {"values": source.sample(["x", "in", ""], source.randint(1, 2))}
            for operator in source.choices([*model], k=2)
        ]
        expected = all(model[t["operator"]](labels.get(t["key"]), t["values"]) for t in terms)
        selector = Selector.of({"matchExpressions": terms})
        assert selector.matches(labels) == parse_labels(str(selector)).matches(labels) == expected


def test_any_value_stays_one_value_in_a_field_term():
    source = random.Random(1)
    for _ in range(500):
        value = "".join(source.choices("a,=!\\ \n", k=source.randint(0, 6)))
        assert parse_fields(field_term("f", value)) == Selector.equal_to({"f": value})
