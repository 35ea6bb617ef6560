"""Conditions, and the parts of a policy that need no server."""

import pytest

from wherry.apiserver.admission.matching import Criteria
from wherry.apiserver.cel.conditions import ConditionError, all_true, validate_conditions
from wherry.apiserver.cel.policies import binding_kind, policy_kind
from wherry.apiserver.cel.policies.compiled import compile_policy
from wherry.apiserver.cel.policies.enforcement import Binding, Outcome, Policy
from wherry.apiserver.cel.policies.judging import judge

RULE = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods"]}
SPEC = {"matchConstraints": {"resourceRules": [RULE]}, "validations": [{"expression": "true"}]}


def conditions(*texts):
    return [{"name": f"c{index}", "expression": text} for index, text in enumerate(texts)]


def test_a_false_condition_outweighs_a_failed_one():
    values = {"object": {}}
    assert all_true(conditions("true", "!has(object.a)"), values)
    assert not all_true(conditions("object.a == 1", "false"), values)
    with pytest.raises(ConditionError, match="resulted in error: no such key: a"):
        all_true(conditions("object.a == 1", "true"), values)


def test_conditions_are_validated():
    given = [*conditions("1", "params.a == 1"), {"name": "c0", "expression": "true"}]
    assert [each.field for each in validate_conditions(given, "at")] == [
        "at[0].expression",
        "at[1].expression",
        "at[2].name",
    ]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"validations": []}, "spec.validations: Required value"),
        ({"validations": [{"expression": "object.a"}]}, "must evaluate to bool but got dyn"),
        ({"validations": [{"expression": "params == null"}]}, "undeclared reference to 'params'"),
        ({"validations": [{"expression": "true", "reason": "Why"}]}, "reason: Unsupported value"),
        ({"variables": [{"name": "a", "expression": "variables.a"}]}, "undefined field 'a'"),
        ({"variables": [{"name": "a-b", "expression": "1"}]}, "valid CEL identifier"),
        ({"auditAnnotations": [{"key": "a", "valueExpression": "1"}]}, "[string null_type]"),
        ({"paramKind": {"apiVersion": "a/", "kind": "A"}}, "version must be specified"),
        ({"matchConstraints": {}}, "resourceRules: Required value"),
        ({"matchConstraints": {"resourceRules": [RULE | {"resources": ["*/*", "a"]}]}}, "'*/*'"),
    ],
)
def test_an_unsound_policy_is_refused(change, expected):
    found = policy_kind.validate({"metadata": {"name": "p"}, "spec": SPEC | change}, None)
    assert expected in " ".join(f"{each.field}: {each.message}" for each in found)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"validationActions": ["Deny", "Warn"]}, ["spec.validationActions"]),
        ({"paramRef": {}}, ["spec.paramRef", "spec.paramRef.parameterNotFoundAction"]),
    ],
)
def test_bindings_are_validated(change, expected):
    binding = {"spec": {"policyName": "p", "validationActions": ["Deny"], **change}}
    assert [each.field for each in binding_kind.BINDING.validate(binding, None)] == expected


def test_an_audit_records_failures_and_annotations_and_denies_nothing():
    spec = {
        "failurePolicy": "Fail",
        "validations": [{"expression": "true"}, {"expression": "false", "message": "no"}],
        "auditAnnotations": [
            {"key": "size", "valueExpression": "string(object.n)"},
            {"key": "nothing", "valueExpression": "null"},
        ],
    }
    binding, outcome = Binding("b", {"validationActions": ["Audit"]}, Criteria([])), Outcome()
    findings = judge(spec, compile_policy(spec), {"object": {"n": 5}})
    outcome.add(Policy("p", spec, b"", Criteria([]), [binding]), binding, findings)
    assert (outcome.denials, outcome.warnings, outcome.annotations) == ([], [], {"p/size": ["5"]})
    assert [(each["message"], each["expressionIndex"]) for each in outcome.audited] == [("no", 1)]


def test_variables_that_double_each_time_are_stopped():
    steps = [f"variables.v{n} + variables.v{n}" for n in range(40)]
    variables = [{"name": f"v{n}", "expression": text} for n, text in enumerate(["'ab'", *steps])]
    spec = {
        "failurePolicy": "Fail",
        "variables": variables,
        "validations": [{"expression": "size(variables.v40) > 0"}],
    }
    (failure,) = judge(spec, compile_policy(spec), {}).failures
    assert "cost limit exceeded" in failure.message


def test_the_table_counts_validations():
    policy = {"spec": SPEC | {"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}}}
    cells = [column.cell(policy, None) for column in policy_kind.POLICY.columns[1:3]]
    assert cells == [1, "v1/ConfigMap"]
