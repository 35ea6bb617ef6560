import pytest
from support.workloads import NOW, a_pod, at, stored, template, workload_spec

from wherry.api.objects import controlled_by, key_of, labels_of, name_of
from wherry.controllers.pod_control import BURST
from wherry.controllers.workloads import history
from wherry.controllers.workloads.stateful_sets.claims import Claims
from wherry.controllers.workloads.stateful_sets.identity import identity_labels, ordinal_of
from wherry.controllers.workloads.stateful_sets.plan import Members, plan, status, unused
from wherry.rules.revisions import REVISION_LABEL, data_for, template_in

PARALLEL = {"podManagementPolicy": "Parallel"}
CLAIMED = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}]}
STATES = {
    "R": {},
    "o": {},  # Ready, and out of date.
    "u": {"ready": None},
    "f": {"ready": None, "phase": "Failed"},
    "t": {"deletionTimestamp": "2030-01-01T00:00:30Z"},
}


def a_revision(name, version, number):
    return stored("ControllerRevision", name) | {
        "data": data_for(template(version)),
        "revision": number,
    }


OLD, NEW = a_revision("old", "0", 1), a_revision("new", "1", 2)


def a_set(replicas=3, **spec):
    body = {"spec": workload_spec(replicas, **spec), "status": {"currentRevision": "old"}}
    return stored("StatefulSet", "db", "apps/v1") | body


def members(sts, picture, now=NOW):
    """One letter of STATES for each ordinal, or a dot where there is no pod."""
    pods = []
    for ordinal, state in enumerate(picture):
        if state != ".":
            labels = identity_labels(sts, ordinal) | {
                REVISION_LABEL: "old" if state == "o" else "new"
            }
            pods.append(a_pod(f"db-{ordinal}", sts, labels=labels, **STATES[state]))
    return Members.of(sts, pods, [OLD, NEW], NEW, now)


def planned(sts, picture, claims=(), waits=None, now=NOW):
    known = {key_of(claim): claim for claim in claims}
    return plan(members(sts, picture, now), Claims(sts, known.get, claims), waits or {})


def partition(ordinal):
    return {"updateStrategy": {"rollingUpdate": {"partition": ordinal}}}


@pytest.mark.parametrize(
    ("spec", "picture", "create", "delete"),
    [
        pytest.param({}, "", [0], [], id="starts with the lowest"),
        pytest.param({}, "Ru", [], [], id="waits for the one before"),
        pytest.param({}, "R.R", [1], [], id="fills a gap"),
        pytest.param({}, "RtR", [], [], id="an identity is not reused while it still runs"),
        pytest.param(PARALLEL, "Rt", [2], [], id="nor in parallel"),
        pytest.param(PARALLEL, "", [0, 1, 2], [], id="all at once in parallel"),
        pytest.param({}, "Rf", [], [1], id="a failed pod makes way"),
        pytest.param({}, "RRRRR", [], [4], id="the highest leaves first"),
        pytest.param({}, "RRRRt", [], [], id="and the next waits for it"),
        pytest.param({}, "RuRR", [], [], id="none leaves while one that stays is unwell"),
        pytest.param({}, "RRRRu", [], [4], id="the only unwell one may leave"),
        pytest.param(PARALLEL, "RuRRR", [], [4, 3], id="all leave at once in parallel"),
        pytest.param({"ordinals": {"start": 1}}, "RRR", [3], [], id="ordinals may start higher"),
        pytest.param({"ordinals": {"start": 1}}, "RRRR", [], [0], id="then lower ones leave"),
        pytest.param({}, "ooo", [], [2], id="updates from the top"),
        pytest.param(PARALLEL, "oou", [], [], id="one at a time even in parallel"),
        pytest.param(PARALLEL, "oo.", [2], [], id="a missing pod holds the update up"),
        pytest.param(partition(2), "ooR", [], [], id="stops at the partition"),
        pytest.param(partition(9), "ooo", [], [], id="a partition beyond the end"),
        pytest.param({"updateStrategy": {"type": "OnDelete"}}, "ooo", [], [], id="on delete"),
        pytest.param({"minReadySeconds": 5}, "R", [], [], id="ready is not yet available"),
    ],
)
def test_order(spec, picture, create, delete):
    sts = a_set(**spec)
    todo = planned(sts, picture)
    assert [ordinal_of(sts, pod) for pod in todo.create] == create
    assert [ordinal_of(sts, pod) for pod in todo.delete] == delete


def test_a_pod_has_its_names_its_claims_and_the_revision_of_its_side_of_the_partition():
    todo = planned(a_set(2, serviceName="peers", **PARALLEL, **CLAIMED, **partition(1)), "")
    assert [labels_of(pod)["version"] for pod in todo.create] == ["0", "1"]
    spec = todo.create[1]["spec"]
    assert (spec["hostname"], spec["subdomain"]) == ("db-1", "peers")
    assert spec["volumes"] == [
        {"name": "data", "persistentVolumeClaim": {"claimName": "data-db-1"}}
    ]
    assert [(name_of(c), labels_of(c)) for c in todo.claims] == [
        (f"data-db-{n}", {"app": "web"}) for n in (0, 1)
    ]


def test_waits_have_an_end_and_work_has_a_bound():
    assert planned(a_set(minReadySeconds=5), "R").wake_at == at(5)
    assert len(planned(a_set(2**31 - 1, **PARALLEL), "").create) == BURST
    todo = planned(a_set(), "f", waits={"db-0": at(4)})
    assert (todo.delete, todo.wake_at, todo.trouble.reason) == ([], at(4), "BackOff")


@pytest.mark.parametrize(
    ("deleted", "scaled", "owners"),
    [
        ("Retain", "Retain", [[], []]),
        ("Delete", "Retain", [["db"], ["db"]]),
        ("Retain", "Delete", [[], ["db-1"]]),
        ("Delete", "Delete", [["db"], ["db-1"]]),
    ],
)
def test_retention_names_the_owner_of_a_claim(deleted, scaled, owners):
    policy = {"whenDeleted": deleted, "whenScaled": scaled}
    sts = a_set(1, persistentVolumeClaimRetentionPolicy=policy, **CLAIMED)
    claims = [stored("PersistentVolumeClaim", f"data-db-{n}") for n in (0, 1)]
    changed = {name_of(claim): refs for claim, refs in planned(sts, "RR", claims).reown}
    assert [[ref["name"] for ref in changed.get(name_of(c), ())] for c in claims] == owners


def test_going_back_to_retain_also_saves_the_claims_of_pods_long_gone():
    sts = a_set(1, **CLAIMED)
    claim = stored("PersistentVolumeClaim", "data-db-7", ownerReferences=[controlled_by(sts)])
    assert planned(sts, "R", [claim]).reown == [(claim, [])]


@pytest.mark.parametrize(
    "metadata",
    [{"ownerReferences": [controlled_by(a_pod("db-0"))]}, STATES["t"]],
    ids=["owned", "deleted"],
)
def test_a_new_pod_does_not_get_a_claim_that_is_going(metadata):
    todo = planned(a_set(**CLAIMED), "", [stored("PersistentVolumeClaim", "data-db-0", **metadata)])
    assert (todo.create, todo.trouble.message) == ([], "pvc data-db-0 is being deleted")


@pytest.mark.parametrize(
    ("picture", "counts", "current"),
    [("oRt", (3, 2, 1, 1), "old"), ("RRu", (3, 2, 0, 3), "old"), ("RRR", (3, 3, 3, 3), "new")],
)
def test_status(picture, counts, current):
    new = status(members(a_set(), picture), None)
    fields = "replicas", "readyReplicas", "currentReplicas", "updatedReplicas"
    assert (tuple(new[field] for field in fields), new["currentRevision"]) == (counts, current)


def test_history_numbers_a_rollback_anew_and_forgets_only_what_is_unused():
    third = a_revision("third", "2", 3)
    assert history.plan(a_set(), [OLD]) == history.Plan(None, 2)
    assert history.plan(a_set(), [OLD, NEW]) == history.Plan(NEW, 2)
    assert history.plan(a_set(), [OLD, NEW, third]) == history.Plan(NEW, 4)
    assert unused(members(a_set(), "RRR"), [OLD, NEW, third]) == [third]
    assert history.beyond_limit(a_set(revisionHistoryLimit=1), [third, OLD]) == [OLD]
    assert history.beyond_limit(a_set(revisionHistoryLimit=-1), [third, OLD]) == []


def test_a_revision_fits_a_label_and_changes_its_name_after_a_collision():
    sts = a_set()
    sts["metadata"]["name"] = "x" * 63
    first = history.new_revision(sts, 1, "hash")
    second = history.new_revision(sts | {"status": {"collisionCount": 1}}, 1, "hash")
    assert len(name_of(first)) == 63
    assert name_of(first) != name_of(second)
    assert template_in(first) == template()
    assert template_in({"data": {"spec": {"template": {"metadata": {"labels": 3}}}}}) == {}
