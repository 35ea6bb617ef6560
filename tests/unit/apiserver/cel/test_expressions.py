"""The language: what expressions give, which are refused, and that none can run away."""

import tracemalloc

import pytest
from support.cel_cases import FAILING, REFUSED, SPEC, TRUE, schema_with

from wherry.apiserver.cel import meter
from wherry.apiserver.cel.errors import BudgetSpent, TooCostly
from wherry.apiserver.cel.program import compile_program
from wherry.apiserver.cel.schema_rules import Rules, check_rules
from wherry.apiserver.cel.types import DYN

LARGE = {"list": list(range(100_000)), "text": "a" * 1_000_000}
SHARED = "[[1]]" + ".map(x, [x, x, x, x, x, x, x, x, x])" * 12


def run(text, value, budget=meter.REQUEST_BUDGET):
    return compile_program(text, {"it": DYN}).run({"it": value}, meter.Meter(budget))


@pytest.mark.parametrize("rule", TRUE)
def test_true(rule):
    assert not list(check_rules(schema_with(rule), "schema"))
    assert not Rules(schema_with(rule)).validate({"spec": SPEC}, None)
    (fault,) = Rules(schema_with(f"!({rule})")).validate({"spec": SPEC}, None)
    assert "failed rule" in fault.message


@pytest.mark.parametrize(("rule", "why"), FAILING.items())
def test_failing(rule, why):
    (fault,) = Rules(schema_with(rule)).validate({"spec": SPEC}, None)
    assert why in fault.message
    assert fault.message.endswith(f"rule: {rule}")


@pytest.mark.parametrize(("rule", "why"), [*REFUSED.items(), ("(" * 999, "recursion limit")])
def test_refused(rule, why):
    (fault,) = check_rules(schema_with(rule), "schema")
    assert fault.field == "schema.properties[spec].x-kubernetes-validations[0].rule"
    assert why in fault.message


def test_a_long_list_can_be_walked():
    assert run("it.all(n, n >= 0)", list(range(20_000))) is True


@pytest.mark.parametrize(
    "text",
    [
        "it.list.all(a, it.list.all(b, true))",
        "it.list.all(a, it.list.all(b, true)) || true",
        "it.list.distinct()",
        "sets.equivalent(it.list, it.list)",
        pytest.param(SHARED + ".all(x, x == x)", id="comparing shared parts"),
        pytest.param(SHARED + ".flatten(99)", id="flattening shared parts"),
    ],
)
def test_endless_work_is_stopped(text):
    with pytest.raises(TooCostly):
        run(text, {"list": list(range(1000))}, budget=5000)


@pytest.mark.parametrize(
    "text",
    [
        "it.list.map(n, it.list + it.list)",
        "it.list.map(n, it.text + it.text)",
        "it.text.replace('a', it.text)",
        "lists.range(500).map(n, it.text).join()",
        "'%s'.format([lists.range(500).map(n, it.text)])",
        "lists.range(1000000000)",
        "it.text.matches('(a|b){999}c')",
    ],
)
def test_a_blow_up_is_stopped_before_it_fills_memory(text):
    tracemalloc.start()
    try:
        with pytest.raises(TooCostly):
            run(text, LARGE)
        assert tracemalloc.get_traced_memory()[1] < 100_000_000
    finally:
        tracemalloc.stop()


def test_too_much_to_compile_is_refused():
    (fault,) = check_rules(schema_with(*["true" + " || true" * 5000] * 4), "schema")
    assert "at most 50000 words and signs" in fault.message


def test_a_duration_may_be_in_words():
    rules = Rules(schema_with("self.wait == duration('48h5m')"))
    assert not rules.validate({"spec": {"wait": "2 days 5 min"}}, None)


def test_the_clock_stops_what_the_units_allow(monkeypatch):
    seconds = iter(range(100))
    monkeypatch.setattr(meter, "thread_time", lambda: next(seconds))
    with pytest.raises(BudgetSpent, match="running for more than 1s"):
        run("it.all(n, true)", list(range(1000)))
