"""APIServices: their validation, the Local ones, and their place in discovery."""

import pytest
from support.webhooks import an_api_service

from wherry.api.objects import encode, name_of
from wherry.apiserver.aggregation import local
from wherry.apiserver.aggregation.api_service import API_SERVICE
from wherry.apiserver.aggregation.documents import read_resources
from wherry.apiserver.auth.front_proxy import headers_for, user_in
from wherry.apiserver.call import User
from wherry.apiserver.discovery import Discovery, Remote


@pytest.mark.parametrize(
    ("spec", "fields"),
    [
        ({}, []),
        ({"version": "v2"}, ["metadata.name"]),
        ({"groupPriorityMinimum": 0}, ["spec.groupPriorityMinimum"]),
        ({"versionPriority": 1001}, ["spec.versionPriority"]),
        ({"insecureSkipTLSVerify": True}, ["spec.insecureSkipTLSVerify"]),
    ],
)
def test_validation(spec, fields):
    faults = API_SERVICE.validate(an_api_service("a", 443, **spec), None)
    assert [fault.field for fault in faults] == fields


def test_local_ones_are_made_mended_and_removed_but_a_users_own_are_left():
    wanted = local.wanted_for([API_SERVICE])
    [ours] = wanted.values()
    theirs = {"metadata": {"name": name_of(ours)}, "spec": {}}
    assert local.plan(wanted, []) == ([ours], [])
    assert local.plan(wanted, [ours]) == ([], [])
    assert local.plan(wanted, [{**ours, "spec": {}}]) == ([ours], [])
    assert local.plan({}, [ours]) == ([], [ours])
    assert local.plan(wanted, [theirs]) == local.plan({}, [theirs]) == ([], [])


def test_groups_and_versions_go_by_priority_after_the_built_in_ones():
    ranks = [("a", "v2", 1, 1), ("b", "v1", 5, 1), ("b", "v2", 1, 1), ("b", "v1beta1", 1, 9)]
    groups = Discovery([API_SERVICE], [Remote(*each, [], True) for each in ranks]).group_list()
    listed = [each["groupVersion"] for group in groups["groups"] for each in group["versions"]]
    assert listed == ["apiregistration.k8s.io/v1", "b/v1beta1", "b/v2", "b/v1", "a/v2"]


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"{}", b"\xff", b'{"resources": [1]}', b'{"resources": [{"name": 1}]}']
)
def test_a_malformed_list_of_resources_is_not_taken(body):
    assert read_resources(body, "a", "v1") is None


def test_a_subresource_needs_no_parent():
    body = encode({"resources": [{"name": "pods/load", "kind": "Values", "namespaced": True}]})
    [pods] = read_resources(body, "a", "v1")
    assert (pods["resource"], pods["scope"], pods["verbs"]) == ("pods", "Namespaced", [])
    assert pods["subresources"][0]["responseKind"] == {
        "group": "a",
        "version": "v1",
        "kind": "Values",
    }


def test_a_user_survives_the_headers():
    user = User("åsa", ("a", "system:authenticated"), "7", (("a.b/c d", ("1", "2")),))
    assert user_in(headers_for(user)) == user
