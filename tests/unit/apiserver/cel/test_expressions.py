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
        "it.list.map(n, it.list + it.list)",
        "it.list.map(n, it.text + it.text)",
        "it.text.replace('a', it.text)",
        "it.list.slice(0, 500).map(n, it.text).join()",
        "'%s'.format([it.list.slice(0, 500).map(n, it.text)])",
        "lists.range(1000000000)",
        "it.list.distinct()",
        "sets.equivalent(it.list, it.list)",
        "it.text.matches('(a|b){999}c')",
        pytest.param(
            "[[1]]" + ".map(x, [x, x, x, x, x, x, x, x, x])" * 12 + ".all(x, x == x)", id="shared"
        ),
        pytest.param("[1]" + ".map(x, [x, x, x, x, x, x, x, x])" * 12 + ".flatten(99)", id="flat"),
    ],
)
def test_a_runaway_is_stopped_before_it_fills_memory(text):
    tracemalloc.start()
    try:
        with pytest.raises(TooCostly):
            run(text, LARGE, budget=20_000)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


def test_the_clock_stops_what_the_units_allow(monkeypatch):
    seconds = iter(range(100))
    monkeypatch.setattr(meter, "thread_time", lambda: next(seconds))
    with pytest.raises(BudgetSpent, match="running for more than 1s"):
        run("it.all(n, true)", list(range(1000)))
