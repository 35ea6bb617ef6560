import random

import pytest
from support.workloads import NOW, a_pod, at, stored, template

from wherry.api.objects import annotations_of, condition, holds, name_of
from wherry.api.times import format_time
from wherry.controllers.workloads.jobs.expiry import expires_at
from wherry.controllers.workloads.jobs.ledger import MOST_UNCOUNTED
from wherry.controllers.workloads.jobs.plan import plan
from wherry.controllers.workloads.jobs.pods import FAILURES, INDEX, TRACKING, is_tracked, new_pod
from wherry.controllers.workloads.jobs.staffing import Pods
from wherry.controllers.workloads.jobs.tracking import is_stray
from wherry.rules.jobs import Indexes
from wherry.rules.pods import is_finished, phase

DELETING = {"deletionTimestamp": format_time(NOW)}
INDEXED = {"completionMode": "Indexed", "completions": 4, "parallelism": 4}


def a_job(status=None, **spec):
    spec = {"completions": 1, "template": template(restartPolicy="Never"), **spec}
    spec = {field: value for field, value in spec.items() if value is not None}
    return stored("Job", "work", "batch/v1") | {"spec": spec, "status": status or {}}


def pod(
    name, state="Running", *, code=None, ended=0, index=None, tries=0, tracked=True, **metadata
):
    notes = {} if index is None else {INDEX: str(index), FAILURES: str(tries)}
    made = a_pod(
        name, a_job(), phase=state, annotations=notes, finalizers=[TRACKING] * tracked, **metadata
    )
    if is_finished(made):
        end = {"exitCode": code or int(state == "Failed"), "finishedAt": format_time(at(ended))}
        made["status"]["containerStatuses"] = [{"name": "main", "state": {"terminated": end}}]
    return made


def planned(job, *pods, now=NOW):
    def having(state):
        return lambda: [each for each in pods if phase(each) == state]

    unsettled = [each for each in pods if is_tracked(each) or not is_finished(each)]
    return plan(job, Pods(unsettled, having("Failed"), having("Succeeded")), now)


def names(pods):
    return list(map(name_of, pods))


def reason(todo, type_):
    return condition({"status": todo.status}, type_).get("reason")


def on_exit(action, *codes, operator="In"):
    rule = {"action": action, "onExitCodes": {"operator": operator, "values": list(codes)}}
    return {"podFailurePolicy": {"rules": [rule]}, "podReplacementPolicy": "Failed"}


def test_a_pod_is_listed_then_released_then_counted_and_each_step_may_be_repeated():
    done = pod("a", "Succeeded")
    first = planned(a_job(), done)
    again = planned(a_job(first.status), done)
    for todo in first, again:
        assert (todo.status["succeeded"], todo.release, todo.create) == (0, [done], ())
        assert todo.status["uncountedTerminatedPods"] == {"succeeded": ["uid-a"]}
        assert not holds({"status": todo.status}, "Complete")
    for left in [pod("a", "Succeeded", tracked=False)], []:  # It may be gone at once.
        last = planned(a_job(first.status), *left)
        assert (last.status["succeeded"], reason(last, "Complete")) == (1, "CompletionsReached")


def test_more_endings_than_the_status_can_list_wait_their_turn_and_cause_no_new_pods():
    pods = [pod(f"p{n}", "Succeeded") for n in range(MOST_UNCOUNTED + 5)]
    todo = planned(a_job(completions=len(pods) + 1, parallelism=99), *pods)
    assert (len(todo.release), len(todo.create)) == (MOST_UNCOUNTED, 1)


@pytest.mark.parametrize(
    ("spec", "pods", "create", "delete"),
    [
        pytest.param({"completions": 5, "parallelism": 2}, [], 2, 0, id="parallelism"),
        pytest.param(
            {"completions": 2, "parallelism": 5},
            [pod("a", "Succeeded")],
            1,
            0,
            id="no more than is left",
        ),
        pytest.param(
            {"completions": None, "parallelism": 3},
            [pod("a", "Succeeded"), pod("b")],
            0,
            0,
            id="a work queue drains",
        ),
        pytest.param({"completions": 5}, [pod("a"), pod("b")], 0, 1, id="scaled down"),
        pytest.param({"suspend": True}, [pod("a")], 0, 1, id="suspended"),
        pytest.param({}, [pod("a", **DELETING)], 1, 0, id="a dying pod is replaced"),
        pytest.param(
            {"podReplacementPolicy": "Failed"}, [pod("a", **DELETING)], 0, 0, id="or waited for"
        ),
        pytest.param(
            INDEXED,
            [pod("a", index=0), pod("b", index=0), pod("c", index=9)],
            0,
            2,
            id="one pod to an index",
        ),
    ],
)
def test_how_many_pods(spec, pods, create, delete):
    todo = planned(a_job(**spec), *pods)
    assert (len(todo.create), len(todo.delete)) == (create, delete)
    assert all(each in todo.release for each in todo.delete)  # So that they count as nothing.


@pytest.mark.parametrize(
    ("spec", "pods", "expected"),
    [
        ({"backoffLimit": 1}, [pod("a", "Failed")], None),
        ({"backoffLimit": 0}, [pod("a", "Failed")], "BackoffLimitExceeded"),
        ({"backoffLimit": 0}, [pod("a", **DELETING)], "BackoffLimitExceeded"),
        ({"backoffLimit": 0, **on_exit("Ignore", 7)}, [pod("a", "Failed", code=7)], None),
        (on_exit("FailJob", 7), [pod("a", "Failed", code=7)], "PodFailurePolicy"),
        (on_exit("FailJob", 7, operator="NotIn"), [pod("a", "Failed", code=7)], None),
        ({"activeDeadlineSeconds": 0}, [], "DeadlineExceeded"),
        ({"activeDeadlineSeconds": 0, "suspend": True}, [], None),
        ({"activeDeadlineSeconds": 2**63 - 1}, [], None),
        (INDEXED | {"backoffLimitPerIndex": 0}, [pod("a", "Failed", index=0)], None),
        (
            INDEXED | {"backoffLimitPerIndex": 0, "maxFailedIndexes": 0},
            [pod("a", "Failed", index=0)],
            "MaxFailedIndexesExceeded",
        ),
        (
            INDEXED | {"backoffLimitPerIndex": 5, "completions": 1} | on_exit("FailIndex", 1),
            [pod("a", "Failed", index=0)],
            "FailedIndexes",
        ),
    ],
)
def test_failure(spec, pods, expected):
    assert reason(planned(a_job(**spec), *pods), "FailureTarget") == expected


def test_restarts_in_place_count_against_the_limit():
    job, restarting = a_job(backoffLimit=2, template=template(restartPolicy="OnFailure")), pod("a")
    for restarts, expected in (1, None), (2, "BackoffLimitExceeded"):
        restarting["status"]["containerStatuses"] = [{"name": "main", "restartCount": restarts}]
        assert reason(planned(job, restarting), "FailureTarget") == expected


def test_a_failed_job_takes_its_pods_with_it_and_is_over_only_when_they_have_stopped():
    status = {"startTime": format_time(NOW)}
    assert planned(a_job(status, activeDeadlineSeconds=5), pod("a")).wake_at == at(5)
    first = planned(a_job(status, activeDeadlineSeconds=5), pod("a"), now=at(5))
    assert (names(first.delete), first.status["uncountedTerminatedPods"]) == (
        ["a"],
        {"failed": ["uid-a"]},
    )
    second = planned(a_job(first.status), pod("a", tracked=False, **DELETING))
    assert (second.status["failed"], second.status["terminating"], reason(second, "Failed")) == (
        1,
        1,
        None,
    )
    assert reason(planned(a_job(second.status)), "Failed") == "DeadlineExceeded"


@pytest.mark.parametrize(
    ("rule", "met"),
    [
        ({"succeededCount": 2}, True),
        ({"succeededIndexes": "0,2"}, True),
        ({"succeededIndexes": "0-2"}, False),
        ({"succeededIndexes": "1-3", "succeededCount": 1}, True),
    ],
)
def test_a_success_policy_ends_the_job_early(rule, met):
    job = a_job({"completedIndexes": "0"}, successPolicy={"rules": [rule]}, **INDEXED)
    todo = planned(job, pod("a", "Succeeded", index=2), pod("b", index=1))
    assert (reason(todo, "SuccessCriteriaMet"), names(todo.delete)) == (
        ("SuccessPolicy", ["b"]) if met else (None, [])
    )
    assert todo.status["uncountedTerminatedPods"] == {}


def test_the_back_off_doubles_and_a_success_ends_it():
    job = a_job(completions=5)
    failed = [pod(f"f{n}", "Failed", ended=n, tracked=False) for n in range(3)]
    assert planned(job, *failed[:1]).wake_at == at(10)
    assert planned(job, *failed).wake_at == at(2 + 40)
    assert planned(job, *failed, now=at(42)).create
    assert planned(job, *failed, pod("s", "Succeeded", ended=3, tracked=False), now=at(3)).create


def test_a_failed_pod_is_kept_until_its_successor_carries_the_count_of_its_index():
    job, failed = a_job(backoffLimitPerIndex=2, **INDEXED), pod("a", "Failed", index=1, tries=1)
    early = planned(job, failed)
    assert [annotations_of(each)[INDEX] for each in early.create] == ["0", "2", "3"]
    assert (early.release, early.wake_at) == ([], at(20))
    assert annotations_of(planned(job, failed, now=at(20)).create[1])[FAILURES] == "2"
    assert planned(job, failed, pod("b", index=1, tries=2)).release == [failed]


def test_resuming_restarts_the_clock_and_tracks_a_pod_that_a_crash_left_half_dismissed():
    suspended = planned(a_job({"startTime": format_time(NOW)}, suspend=True))
    todo = planned(
        a_job(suspended.status, activeDeadlineSeconds=5), pod("a", tracked=False), now=at(99)
    )
    assert (reason(todo, "Suspended"), todo.wake_at, names(todo.track)) == (
        "JobResumed",
        at(104),
        ["a"],
    )


def test_an_indexed_pod_keeps_its_index_in_a_long_name():
    job = a_job(**INDEXED)
    job["metadata"]["name"] = "x" * 60
    made = new_pod(job, 3)
    assert made["metadata"]["generateName"] == "x" * 55 + "-3-"
    assert made["spec"]["containers"][0]["env"][0]["name"] == "JOB_COMPLETION_INDEX"
    assert "env" not in job["spec"]["template"]["spec"]["containers"][0]


OVER = {
    "conditions": [{"type": "Failed", "status": "True", "lastTransitionTime": format_time(NOW)}]
}


@pytest.mark.parametrize(
    ("job", "stray"),
    [
        (a_job(), False),
        (None, True),
        (a_job() | stored("Job", "work", uid="another"), True),
        (a_job() | stored("Job", "work", **DELETING), True),
        (a_job(OVER), True),
        (a_job(OVER, managedBy="example.com/queue"), False),
    ],
)
def test_which_pods_no_job_will_count(job, stray):
    assert is_stray(pod("a"), job) == stray


def test_time_to_live_counts_from_the_end():
    assert expires_at(a_job(OVER, ttlSecondsAfterFinished=7)) == at(7)
    assert expires_at(a_job(OVER)) is expires_at(a_job(ttlSecondsAfterFinished=0)) is None


def test_indexes_behave_as_a_set():
    dice = random.Random(1)
    assert str(Indexes().plus([7, 0, 1, 2, 4, 5])) == "0-2,4,5,7"
    for _ in range(200):
        one, other = (set(dice.sample(range(20), dice.randrange(20))) for _ in range(2))
        indexes = Indexes.parse(str(Indexes().plus(one)))
        assert {n for n in range(21) if n in indexes} == one
        assert list(indexes.lacking(15)) == sorted(set(range(15)) - one)
        assert indexes.shared_with(Indexes().plus(other)) == len(one & other)
