import random
from itertools import product

import pytest
from support.access import rule

from wherry.apiserver.auth.escalation import describe
from wherry.apiserver.auth.rules import Rule, not_held
from wherry.apiserver.target import Target, parse_target

PODS = "/api/v1/namespaces/a/pods"


def urls(verbs, *paths):
    return {"verbs": verbs.split(), "nonResourceURLs": paths}


def allows(rules, target):
    return any(each.concerns(target) and each.reaches(target) for each in rules)


@pytest.mark.parametrize(
    ("given", "asked", "expected"),
    [
        (rule("get", "pods"), f"GET {PODS}/web", True),
        (rule("get", "pods"), f"GET {PODS}", False),
        (rule("get", "pods"), f"GET {PODS}/web/log", False),
        (rule("get", "pods/*"), f"GET {PODS}/web/log", False),
        (rule("get", "*/log"), f"GET {PODS}/web/log", True),
        (rule("get", "*/log"), f"GET {PODS}/web", False),
        (rule("get", "*"), f"GET {PODS}/web/log", True),
        (rule("get", "pods", "apps"), f"GET {PODS}/web", False),
        (rule("delete", "pods"), f"DELETE {PODS}", False),
        (rule("*", "pods", names="web"), f"GET {PODS}/web", True),
        (rule("*", "pods", names="web"), f"POST {PODS}", False),
        (rule("*", "pods", names="*"), f"GET {PODS}/web", False),
        (rule("*", "*", "*"), "GET /metrics", False),
        (urls("*", "*"), f"GET {PODS}", False),
        (urls("get", "/healthz/*"), "GET /healthz/etcd", True),
        (urls("get", "/healthz/*"), "GET /healthz", False),
        (urls("get", "/healthz"), "GET /healthz/etcd", False),
        (urls("get", "/healthz"), "POST /healthz", False),
    ],
)
def test_what_a_rule_allows(given, asked, expected):
    assert allows([Rule.of(given)], parse_target(*asked.split(), {})) == expected


@pytest.mark.parametrize(
    ("held", "wanted", "lacking"),
    [
        ([rule("get", "pods"), rule("list", "pods")], rule("get list", "pods"), []),
        ([rule("get", "pods")], rule("get", "pods", names="a"), []),
        (
            [rule("get", "pods", names="a")],
            rule("get", "pods"),
            ['{APIGroups:[""], Resources:["pods"], Verbs:["get"]}'],
        ),
        (
            [rule("get", "pods"), rule("list", "secrets")],
            rule("list *", "pods", names="a"),
            ['{APIGroups:[""], Resources:["pods"], ResourceNames:["a"], Verbs:["*" "list"]}'],
        ),
        (
            [urls("get", "/a/*")],
            urls("get", "/a/b*", "/a*"),
            ['{NonResourceURLs:["/a*"], Verbs:["get"]}'],
        ),
    ],
)
def test_what_is_lacking_is_named(held, wanted, lacking):
    assert describe(not_held([Rule.of(each) for each in held], [Rule.of(wanted)])) == lacking


def test_a_rule_is_covered_just_when_it_allows_no_request_that_those_held_do_not():
    dice = random.Random(3)

    def some(*values):
        return dice.sample(values, dice.randint(1, 2))

    def any_rule():
        return Rule.of(
            {
                "verbs": some("get", "list", "*"),
                "apiGroups": some("", "apps", "*"),
                "resources": some("pods", "pods/log", "*/log", "secrets", "*"),
                "resourceNames": dice.choice([[], [], some("a", "b")]),
            }
        )

    requests = [
        Target(verb, group=group, plural=plural, subresource=part, name=name)
        for verb, group, plural, part, name in product(
            ["get", "list", "other"],
            ["", "apps", "other"],
            ["pods", "secrets", "other"],
            ["", "log"],
            ["a", "b", "c"],
        )
    ]
    outcomes = set()
    for _ in range(400):
        held, wanted = [any_rule() for _ in range(4)], [any_rule()]
        covered = all(allows(held, each) for each in requests if allows(wanted, each))
        assert covered == (not any(not_held(held, wanted))), (held, wanted)
        outcomes.add(covered)
    assert outcomes == {True, False}
