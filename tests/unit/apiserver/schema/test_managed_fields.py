import random

import pytest
from support.schema_cases import CONFIG_MAP, DEPLOYMENT, deployment, stored_deployment, writer

from wherry.api.errors import BadRequest, Conflict
from wherry.api.objects import clone, encode
from wherry.apiserver.schema.apply import LAST_APPLIED, apply
from wherry.apiserver.schema.conform import conform
from wherry.apiserver.schema.field_sets import paths
from wherry.apiserver.schema.ownership import MAX_UPDATE_ENTRIES, record_update


def config(**data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data}


def applied(live, manager, force=False, **data):
    return apply(CONFIG_MAP, live, config(**data), writer(manager, 0, "v1"), force, [])


def updated(old, manager, second=0, metadata=None, **data):
    new = config(**data)
    new["metadata"] |= metadata or {}
    record_update(CONFIG_MAP, old, new, writer(manager, second, "v1"))
    return new


def owners(thing):
    entries = thing["metadata"].get("managedFields", ())
    return {entry["manager"]: list(paths(entry["fieldsV1"])) for entry in entries}


def test_an_update_takes_what_it_changes_and_frees_what_it_removes():
    first = updated(None, "ann", a="1", b="1", c="1")
    second = updated(first, "bob", a="1", b="2")
    assert owners(second) == {"ann": [".data", ".data.a"], "bob": [".data.b"]}


def test_an_update_that_changes_nothing_keeps_the_times_and_shares_nothing():
    first = updated(None, "ann", a="1")
    second = updated(first, "ann", 5, a="1")
    assert second == first
    second["metadata"]["managedFields"][0]["fieldsV1"]["f:data"].clear()
    assert owners(first) == {"ann": [".data", ".data.a"]}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        pytest.param(lambda entry: {}, [], id="cleared"),
        pytest.param(lambda entry: entry | {"manager": "eve"}, ["eve"], id="rewritten"),
        pytest.param(lambda entry: entry | {"operation": "Other"}, ["ann"], id="bad operation"),
        pytest.param(lambda entry: entry | {"fieldsV1": {"k:[": {}}}, ["ann"], id="bad set"),
    ],
)
def test_a_client_may_edit_the_record(edit, expected):
    first = updated(None, "ann", a="1")
    sent = {"managedFields": [edit(first["metadata"]["managedFields"][0])]}
    assert list(owners(updated(first, "bob", metadata=sent, a="1"))) == expected


def test_the_oldest_updates_are_merged():
    thing = None
    for count in range(1, 14):
        thing = updated(thing, f"m{count}", count, **dict.fromkeys("abcdefghijklm"[:count], "1"))
    assert len(owners(thing)) == MAX_UPDATE_ENTRIES
    assert owners(thing)["ancient-changes"] == [".data", *(f".data.{key}" for key in "abcd")]


def test_a_shared_field_stays_until_its_last_owner_drops_it():
    thing = applied(applied(None, "ann", a="1", b="1"), "bob", a="1")
    thing = applied(thing, "ann")
    assert thing["data"] == {"a": "1"}
    assert "data" not in applied(thing, "bob")


def test_conflicts_name_each_owner_and_field_and_force_takes_them():
    thing = updated(applied(None, "ann", a="1"), "bob", a="1", b="1")
    with pytest.raises(Conflict) as refused:
        applied(thing, "eve", a="2", b="2")
    assert refused.value.message == (
        'Apply failed with 2 conflicts: conflicts with "ann":\n- .data.a\n'
        'conflicts with "bob" using v1:\n- .data.b'
    )
    assert [cause["field"] for cause in refused.value.causes] == [".data.a", ".data.b"]
    assert owners(applied(thing, "eve", True, a="2", b="2")) == {"eve": [".data.a", ".data.b"]}


def test_an_object_without_a_record_gets_one_at_its_first_apply():
    untracked = updated(config(a="1"), "ann", a="2")
    assert owners(untracked) == {}
    with pytest.raises(Conflict, match='1 conflict: conflict with "before-first-apply" using v1'):
        applied(untracked, "bob", a="3")


def test_kubectl_takes_over_what_it_applied_client_side_unless_someone_changed_it():
    note = {"annotations": {LAST_APPLIED: encode(config(a="1", b="1")).decode()}}
    thing = updated(None, "kubectl-client-side-apply", metadata=note, a="1", b="edited")
    with pytest.raises(Conflict, match=r"1 conflict: .*\.data\.b"):
        applied(thing, "kubectl", a="2", b="2")
    text = applied(thing, "kubectl", a="<")["metadata"]["annotations"][LAST_APPLIED]
    assert text.startswith('{"apiVersion":"v1","data":{"a":"\\u003c"},"kind"')


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"apiVersion": "v2"}, "Incorrect version"),
        ({"kind": None}, "needs apiVersion and kind"),
        ({"metadata": {"managedFields": []}}, "must be nil"),
        ({"metadata": {"finalizers": ["a", "a"]}}, r'duplicate entries for key \[="a"\]'),
        ({"metadata": {"ownerReferences": [None]}}, "null element"),
        ({"data": {"a": 1}}, "data.a of type string"),
    ],
)
def test_a_bad_configuration_is_refused(change, words):
    with pytest.raises(BadRequest, match=words):
        apply(CONFIG_MAP, None, config() | change, writer("ann", 0, "v1"), False, [])


def test_any_history_of_applies_keeps_the_rules():
    for source in map(random.Random, range(40)):
        live = None
        for second in range(0, 12, 2):
            wanted, manager, before = deployment(source), source.choice("ab"), clone(live)
            new = apply(DEPLOYMENT, live, wanted, writer(manager, second), True, [])
            assert live == before
            again = apply(DEPLOYMENT, new, wanted, writer(manager, second + 1), True, [])
            assert owners(again)[manager] == owners(new)[manager]
            assert again["spec"] == new["spec"]
            assert apply(DEPLOYMENT, again, wanted, writer(manager, 59), False, []) == again
            live = new


def test_a_sole_applier_gets_what_it_last_stated():
    def pod(thing):
        spec = thing["spec"]["template"]["spec"]
        lists = [[env["name"] for env in each.get("env", ())] for each in spec["containers"]]
        return lists, spec.get("nodeSelector"), thing["metadata"].get("finalizers")

    for source in map(random.Random, range(40)):
        live = None
        for wanted in deployment(source), deployment(source):
            live = apply(DEPLOYMENT, live, wanted, writer("a"), False, [])
        assert pod(live) == pod(conform(DEPLOYMENT, wanted, []))


def test_updates_never_share_a_field():
    for source in map(random.Random, range(40)):
        old = None
        for manager in "abcab":
            record_update(DEPLOYMENT, old, new := stored_deployment(source), writer(manager))
            owned = [path for each in owners(new).values() for path in each]
            assert len(owned) == len(set(owned))
            old = new
