"""Creates, updates and deletes, on a real etcd."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.wire import Wire, config_map, names, refusal, version

from wherry.testing.namespaces import scratch_namespace

CORE = "/api/v1/namespaces/{ns}"
MAPS, PODS = f"{CORE}/configmaps", f"{CORE}/pods"
DEPLOYMENTS = "/apis/apps/v1/namespaces/{ns}/deployments"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/{ns}/leases"
APPLY = {"content-type": "application/apply-patch+yaml"}
POD_SPEC = {"containers": [{"name": "main", "image": "app:1"}]}
WEB = {
    "metadata": {"name": "web"},
    "spec": {
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": POD_SPEC},
    },
}


@pytest.fixture
def wire(api_server):
    with scratch_namespace(api_server.client) as name, Wire(api_server.config, name) as client:
        yield client


def test_the_server_sets_its_own_metadata_whatever_is_sent(wire):
    forged = {"uid": "mine", "deletionTimestamp": "2020-01-01T00:00:00Z", "generation": 7}
    made = wire.ok("POST", DEPLOYMENTS, {**WEB, "metadata": {"name": "web", **forged}})["metadata"]
    assert (made["generation"], "deletionTimestamp" in made) == (1, False)
    assert made["uid"] != "mine"
    for key in "uid", "deletionTimestamp":
        reply = wire.patch(f"{DEPLOYMENTS}/web", json={"metadata": {key: forged[key]}})
        assert refusal(reply) == (422, "Invalid")


def test_an_invalid_object_names_every_fault_and_is_not_stored(wire):
    broken = {"metadata": {"name": "Web"}, "spec": {**WEB["spec"], "replicas": -1}}
    reply = wire.post(DEPLOYMENTS, json=broken)
    assert refusal(reply) == (422, "Invalid")
    causes = reply.json()["details"]["causes"]
    assert {cause["field"] for cause in causes} == {"metadata.name", "spec.replicas"}
    assert names(wire.ok("GET", DEPLOYMENTS)) == []


def test_a_stale_version_or_another_uid_is_a_conflict(wire):
    stale = wire.ok("POST", MAPS, config_map("a"))
    wire.ok("PATCH", f"{MAPS}/a", {"data": {"key": "two"}})
    assert refusal(wire.put(f"{MAPS}/a", json=stale)) == (409, "Conflict")
    assert refusal(wire.put(f"{MAPS}/a", json=config_map("a", uid="other"))) == (409, "Conflict")
    for condition in {"uid": "other"}, {"resourceVersion": str(version(stale))}:
        reply = wire.request("DELETE", f"{MAPS}/a", json={"preconditions": condition})
        assert refusal(reply) == (409, "Conflict")
    assert wire.ok("GET", f"{MAPS}/a")["data"] == {"key": "two"}


def test_concurrent_patches_all_land_and_one_of_several_creates_wins(wire):
    with ThreadPoolExecutor(12) as pool:
        codes = pool.map(lambda _: wire.post(MAPS, json=config_map("a")).status_code, range(12))
        assert sorted(codes) == [201] + [409] * 11
        list(pool.map(lambda n: wire.ok("PATCH", f"{MAPS}/a", {"data": {f"k{n}": "v"}}), range(36)))
    assert len(wire.ok("GET", f"{MAPS}/a")["data"]) == 37


def test_what_changes_nothing_is_not_written(wire):
    made = wire.ok("POST", DEPLOYMENTS, WEB)
    assert wire.ok("PUT", f"{DEPLOYMENTS}/web", made) == made
    assert wire.ok("PUT", f"{DEPLOYMENTS}/web", WEB) == made
    assert wire.ok("PATCH", f"{DEPLOYMENTS}/web", {"spec": {"replicas": None}}) == made
    assert wire.ok("PATCH", f"{DEPLOYMENTS}/web", {"status": {"replicas": 5}}) == made


def test_spec_status_and_scale_are_written_apart(wire):
    wire.ok("POST", DEPLOYMENTS, {**WEB, "status": {"replicas": 9}})
    both = {"spec": {"replicas": 4}, "status": {"replicas": 2}}
    now = wire.ok("PATCH", f"{DEPLOYMENTS}/web/status", both)
    assert (now["metadata"]["generation"], now["spec"]["replicas"]) == (1, 1)
    scale = wire.ok("PATCH", f"{DEPLOYMENTS}/web/scale", {"spec": {"replicas": 3}})
    assert (scale["spec"], scale["status"]) == (
        {"replicas": 3},
        {"replicas": 2, "selector": "app=web"},
    )
    assert wire.ok("GET", f"{DEPLOYMENTS}/web")["metadata"]["generation"] == 2
    wanted = {**{key: scale[key] for key in ("apiVersion", "kind")}, "metadata": {"name": "web"}}
    path, body = f"{DEPLOYMENTS}/web/scale?fieldManager=hpa", {**wanted, "spec": {"replicas": 5}}
    assert refusal(wire.patch(path, json=body, headers=APPLY)) == (409, "Conflict")
    assert wire.ok("PATCH", f"{path}&force=true", body, headers=APPLY)["spec"] == {"replicas": 5}


def test_a_dry_run_answers_as_the_write_would_and_stores_nothing(wire):
    assert wire.ok("POST", f"{DEPLOYMENTS}?dryRun=All", WEB)["spec"]["replicas"] == 1
    made = wire.ok("POST", MAPS, config_map("a"))
    assert refusal(wire.post(f"{MAPS}?dryRun=All", json=config_map("a"))) == (409, "AlreadyExists")
    assert wire.ok("PUT", f"{MAPS}/a?dryRun=All", config_map("a", "two"))["data"] == {"key": "two"}
    wire.ok("DELETE", f"{MAPS}/a?dryRun=All", {"propagationPolicy": "Background"})
    wire.ok("DELETE", MAPS, {"dryRun": ["All"]})
    assert (wire.ok("GET", MAPS)["items"], names(wire.ok("GET", DEPLOYMENTS))) == ([made], [])


def test_a_generated_name_fits_a_label_however_long_its_prefix(wire):
    made = [wire.ok("POST", MAPS, {"metadata": {"generateName": "a" * 100}}) for _ in range(3)]
    assert len({each["metadata"]["name"] for each in made}) == 3
    assert {len(each["metadata"]["name"]) for each in made} == {63}


@pytest.mark.parametrize(
    ("options", "finalizers"),
    [
        ({"propagationPolicy": "Orphan"}, ["example.com/hold", "orphan"]),
        ({"orphanDependents": True}, ["example.com/hold", "orphan"]),
        ({"propagationPolicy": "Foreground"}, ["example.com/hold", "foregroundDeletion"]),
        ({"propagationPolicy": "Background"}, ["example.com/hold"]),
    ],
)
def test_finalizers_hold_a_deleted_object_until_the_last_is_removed(wire, options, finalizers):
    wire.ok("POST", MAPS, config_map("a", finalizers=["example.com/hold"]))
    assert wire.ok("DELETE", f"{MAPS}/a", options)["metadata"]["finalizers"] == finalizers
    wire.ok("PATCH", f"{MAPS}/a", {"metadata": {"deletionTimestamp": None}})
    assert "deletionTimestamp" in wire.ok("GET", f"{MAPS}/a")["metadata"]
    wire.ok("PATCH", f"{MAPS}/a", {"metadata": {"finalizers": None}})
    assert refusal(wire.get(f"{MAPS}/a")) == (404, "NotFound")


def test_a_delete_with_the_old_flag_says_whether_it_is_done(wire):
    wire.ok("POST", MAPS, config_map("held", finalizers=["example.com/hold"]))
    wire.ok("POST", MAPS, config_map("free"))
    replies = [wire.delete(f"{MAPS}/{name}?orphanDependents=false") for name in ("held", "free")]
    assert [reply.status_code for reply in replies] == [202, 200]
    wire.ok("PATCH", f"{MAPS}/held", {"metadata": {"finalizers": None}})


def test_a_bound_pod_stays_until_its_grace_is_cut_to_nothing(wire):
    wire.ok("POST", PODS, {"metadata": {"name": "a"}, "spec": {**POD_SPEC, "nodeName": "n"}})
    granted = [
        wire.ok("DELETE", f"{PODS}/a", options)["metadata"]["deletionGracePeriodSeconds"]
        for options in ({}, {"gracePeriodSeconds": 90}, {"gracePeriodSeconds": 5})
    ]
    assert (granted, names(wire.ok("GET", PODS))) == ([30, 30, 5], ["a"])
    wire.ok("DELETE", f"{PODS}/a?gracePeriodSeconds=0")
    assert names(wire.ok("GET", PODS)) == []


def test_a_pod_can_be_bound_through_the_older_resource(wire):
    wire.ok("POST", PODS, {"metadata": {"name": "a"}, "spec": POD_SPEC})
    binding = {"metadata": {"name": "a"}, "target": {"name": "n"}}
    wire.ok("POST", f"{CORE}/bindings", binding)
    assert wire.ok("GET", f"{PODS}/a")["spec"]["nodeName"] == "n"
    assert refusal(wire.post(f"{CORE}/bindings", json=binding)) == (409, "Conflict")


def test_a_write_meant_for_a_deleted_object_does_not_make_a_new_one(wire):
    made = wire.ok("POST", LEASES, {"metadata": {"name": "a"}})
    wire.ok("DELETE", f"{LEASES}/a")
    assert refusal(wire.put(f"{LEASES}/a", json=made)) == (409, "Conflict")
    assert wire.put(f"{LEASES}/a", json={"metadata": {"name": "a"}}).status_code == 201


def test_deleting_a_collection_takes_what_the_selectors_match(wire):
    for name in "abcd":
        wire.ok("POST", MAPS, config_map(name, labels={"keep": "yes"} if name == "b" else {}))
    chosen = {"labelSelector": "!keep", "fieldSelector": "metadata.name!=d"}
    assert names(wire.ok("DELETE", MAPS, params=chosen)) == ["a", "c"]
    assert names(wire.ok("GET", MAPS)) == ["b", "d"]


@pytest.mark.parametrize(
    ("validation", "code", "warned"), [("Strict", 400, 0), ("Warn", 201, 2), ("Ignore", 201, 0)]
)
def test_unknown_and_duplicate_fields(wire, validation, code, warned):
    body = b'{"metadata": {"name": "a", "name": "a"}, "a\\r\\nX-Evil: \\"1": 1}'
    reply = wire.post(f"{MAPS}?fieldValidation={validation}", content=body)
    assert (reply.status_code, len(reply.headers.get_list("warning"))) == (code, warned)
    assert "x-evil" not in reply.headers


def test_a_body_may_be_yaml(wire):
    text = "\ufeffmetadata:\r\n  name: a\r\ndata: {key: 'no'}\r\n"
    reply = wire.post(MAPS, content=text.encode(), headers={"content-type": "application/yaml"})
    assert reply.json()["data"] == {"key": "no"}


def test_a_deposed_leaders_writes_are_refused(wire):
    def lease(holder):
        return {"metadata": {"name": "lead"}, "spec": {"holderIdentity": holder}}

    term = {"wherry-term": f"{wire.namespace}/lead@{version(wire.ok('POST', LEASES, lease('a')))}"}
    wire.ok("PATCH", f"{LEASES}/lead", {"spec": {"renewTime": "2030-01-01T00:00:00.000000Z"}})
    wire.ok("POST", MAPS, config_map("while-leading"), headers=term)
    for holder in "b", "a":  # Winning again does not revive the old term.
        wire.ok("PATCH", f"{LEASES}/lead", lease(holder))
        assert refusal(wire.post(MAPS, json=config_map("late"), headers=term)) == (409, "Conflict")
    assert names(wire.ok("GET", MAPS)) == ["while-leading"]


def test_a_write_can_depend_on_another_object_being_unchanged(wire):
    witness, _ = (wire.ok("POST", MAPS, config_map(name)) for name in ("witness", "a"))

    def delete_if(seen):
        guard = f"configmaps/{wire.namespace}/witness@{version(seen)}"
        return wire.delete(f"{MAPS}/a", headers={"wherry-if-unchanged": guard})

    changed = wire.ok("PATCH", f"{MAPS}/witness", {"data": {"key": "two"}})
    assert refusal(delete_if(witness)) == (409, "Conflict")
    assert delete_if(changed).is_success
