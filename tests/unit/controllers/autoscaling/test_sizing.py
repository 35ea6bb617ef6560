"""Histories of usage, the recommendations made from them, and whose pods they are."""

import random
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import add

import pytest
from support.autoscalers import WEB, vertical

from wherry.api.kinds import CRON_JOBS, DEPLOYMENTS, JOBS, REPLICA_SETS
from wherry.api.objects import Key, clone, controlled_by, encode
from wherry.cli.rightsize_report import report
from wherry.controllers.autoscaling.histories import observations, seconds_to_write
from wherry.controllers.autoscaling.vertical import status_for
from wherry.controllers.usage import ContainerUsage, PodUsage
from wherry.rules.lineage import lineage_of
from wherry.rules.sizing import quantities, recommend
from wherry.rules.usage_history import as_json, combined, histories_in, oom_kills, sample

MI, HOUR, DAY = 2**20, 3600, 86400


def at(seconds):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def steady(cpu, memory, start=0, count=100, **more):
    return reduce(add, (sample(at(start + 5 * n), cpu, memory * MI, **more) for n in range(count)))


def stored(history, owner_uid="web"):
    metadata = {"namespace": "default", "ownerReferences": [{"uid": owner_uid}]}
    return clone({"metadata": metadata, "workload": WEB, "containers": as_json({"app": history})})


@pytest.mark.parametrize(
    ("parts", "cpu", "memory"),
    [
        pytest.param([steady(200, 100)], "230m", "115Mi", id="use and a margin"),
        pytest.param([steady(0, 1)], "10m", "16Mi", id="a floor"),
        pytest.param(
            [steady(100, 100), steady(900, 200, count=5)],
            "119m",
            "230Mi",
            id="a short burst counts for memory alone",
        ),
        pytest.param(
            [steady(900, 200), steady(100, 100, start=4 * DAY)], "119m", "230Mi", id="old CPU fades"
        ),
        pytest.param(
            [steady(900, 200), steady(100, 100, start=8 * DAY)], "115m", "115Mi", id="then the peak"
        ),
        pytest.param(
            [steady(0, 20), oom_kills(at(9), 1, 100 * MI)], "10m", "230Mi", id="a kill adds 100Mi"
        ),
        pytest.param(
            [steady(0, 9), oom_kills(at(9), 1, 1000 * MI)], "10m", "1380Mi", id="or a fifth"
        ),
    ],
)
def test_the_target(parts, cpu, memory):
    assert quantities(recommend(reduce(add, parts)).target) == {"cpu": cpu, "memory": memory}


def test_a_container_that_was_only_ever_killed_keeps_its_cpu():
    history = oom_kills(at(0), 1, 32 * MI)
    assert quantities(recommend(history).target) == {"memory": "152Mi"}
    _, web = report(WORKLOADS, [], [stored(history)])
    assert (web["usage"], web["suggested"]["limits"]) == ({}, {"memory": "228Mi"})


def test_the_bounds_close_in_as_data_comes():
    young, old = (recommend(steady(200, 100, count=n)) for n in (12, 720))
    for name in "cpu", "memory":
        assert young.lower[name] < old.lower[name] <= old.target[name]
        assert old.target[name] < old.upper[name] < young.upper[name]


def test_a_history_is_accurate_bounded_and_the_same_once_stored():
    dice = random.Random(4)
    used = [dice.lognormvariate(4, 2) for _ in range(1000)]
    history = reduce(add, (sample(at(0), cpu, MI) for cpu in used))
    assert 1 <= history.cpu_percentile(0.9) / sorted(used)[899] <= 1.05
    for hour in range(1, 2000):
        history += sample(
            at(hour * HOUR), 10 ** dice.uniform(-3, 9), int(10 ** dice.uniform(0, 15))
        )
    assert len(encode(stored(history))) < 20_000
    assert histories_in(stored(history)) == {"app": history}


def test_a_container_that_is_long_gone_is_forgotten():
    parts = [{"old": steady(1, 1)}, {"new": steady(1, 1, start=9 * DAY)}]
    assert combined(parts).keys() == {"new"}


def test_a_sample_is_taken_apart_by_container():
    limited = {"name": "crashing", "resources": {"limits": {"memory": "32Mi"}}}
    pod = {"spec": {"containers": [{"name": "app"}, limited]}}
    used = {"app": ContainerUsage(0.25, 9 * MI, 50, 5), "debugger": ContainerUsage(1, MI)}
    seen = combined(observations(pod, PodUsage(Key("", ""), "", at(0), 10, used, {"crashing": 2})))
    assert seen == {
        "app": sample(at(0), 250, 9 * MI, 50, 5),
        "crashing": oom_kills(at(0), 2, 32 * MI),
    }


@pytest.mark.parametrize(("age", "seconds"), [(0, 10), (600, 60), (DAY, 300)])
def test_an_old_history_is_written_seldom(age, seconds):
    history = {"metadata": {"creationTimestamp": at(0).isoformat()}}
    assert seconds_to_write(history, at(age)) == seconds


def status(*policies, histories=None):
    autoscaler = vertical(*policies) | {"metadata": {"generation": 1}}
    return status_for(
        autoscaler, [stored(steady(200, 100))] if histories is None else histories, at(0)
    )


def test_the_policy_caps_all_but_the_uncapped_target():
    policy = {
        "containerName": "app",
        "maxAllowed": {"cpu": "100m"},
        "minAllowed": {"memory": "1Gi"},
    }
    result = status({"mode": "Off"}, policy)
    (found,) = result["recommendation"]["containerRecommendations"]
    assert found["target"] == found["lowerBound"] == {"cpu": "100m", "memory": "1Gi"}
    assert found["uncappedTarget"] == {"cpu": "230m", "memory": "115Mi"}
    assert result["conditions"][0]["message"] == "app: 100 samples in 8m15s"


def test_without_a_recommendation_the_condition_says_why():
    assert status({"mode": "Off"})["conditions"][0]["reason"] == "NothingControlled"
    assert status(histories=[])["conditions"][0]["reason"] == "NoPodsMatched"


def thing(kind, name, owner=None, version="apps/v1", **spec):
    metadata = {"name": name, "uid": name, "namespace": "default", "creationTimestamp": ""}
    metadata["ownerReferences"] = [controlled_by(owner)] if owner else []
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def containers(**resources):
    return {"containers": [{"name": "app", "resources": resources}]}


OPERATED = thing("Shop", "shop", version="example.com/v1")
TEMPLATE = {"template": {"spec": containers(limits={"cpu": "200m"})}}
DEPLOYMENT = thing("Deployment", "web", OPERATED, **TEMPLATE)
CRON_JOB = thing("CronJob", "nightly", version="batch/v1", jobTemplate={"spec": TEMPLATE})
WORKLOADS = {
    DEPLOYMENTS: [DEPLOYMENT],
    REPLICA_SETS: [thing("ReplicaSet", "web-1", DEPLOYMENT)],
    CRON_JOBS: [CRON_JOB],
    JOBS: [thing("Job", "nightly-1", CRON_JOB, "batch/v1")],
}


@pytest.mark.parametrize(
    ("owner", "names"),
    [
        (None, ["pod"]),
        (WORKLOADS[REPLICA_SETS][0], ["web", "shop"]),
        (WORKLOADS[JOBS][0], ["nightly"]),
        (OPERATED, ["shop"]),
        (thing("ReplicaSet", "gone"), None),
    ],
)
def test_whose_pod_it_is(owner, names):
    def find(kind, key):
        return next(
            (each for each in WORKLOADS[kind] if each["metadata"]["name"] == key.name), None
        )

    lineage = lineage_of(thing("Pod", "pod", owner), find)
    assert (lineage and [name for _, _, name in lineage.names]) == names


def test_the_report_has_each_workload_once_with_its_pods_own_requests():
    resized = containers(requests={"cpu": "50m"}, limits={"cpu": "400m"})
    pods = [thing("Pod", "web-1-a", WORKLOADS[REPLICA_SETS][0], **resized)]
    history = steady(200, 100, periods=50, throttled=20)
    nightly, web = report(WORKLOADS, pods, [stored(history), stored(history, "hidden")])
    assert (nightly["requests"], nightly["data"]["samples"]) == ({"cpu": "200m"}, 0)
    assert (web["requests"], web["throttledShare"]) == ({"cpu": "50m"}, 0.4)
    assert web["usage"]["peak"] == {"cpu": "200m", "memory": "100Mi"}
    assert web["suggested"]["limits"] == {"cpu": "800m", "memory": "173Mi"}
