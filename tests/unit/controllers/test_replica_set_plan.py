import asyncio
import random

import pytest
from support.workloads import NOW, a_pod, a_replica_set, at

from wherry.api.errors import Forbidden
from wherry.api.objects import controlled_by, key_of, name_of, uid_of
from wherry.client.cache import Cache
from wherry.controllers import ownership
from wherry.controllers.pod_control import in_batches
from wherry.controllers.replica_sets.census import ALIVE, Census, members
from wherry.controllers.replica_sets.plan import BURST, Trouble, plan, status
from wherry.controllers.replica_sets.scale_down import DELETION_COST, least_useful
from wherry.rules.pods import is_alive

RS = a_replica_set(2)
DELETING = {"deletionTimestamp": "2030-01-01T00:00:00Z"}


def groups(pods):
    census = Census()
    for pod in pods:
        census.changed(None, pod)
    return census.of(RS)


def planned(rs, pods, now=NOW):
    return plan(rs, groups(pods), lambda: groups(pods), now)


def test_only_living_pods_count_as_replicas():
    pods = [
        a_pod("alive", RS),
        a_pod("ending", RS, **DELETING),
        a_pod("done", RS, phase="Succeeded"),
        a_pod("failed", RS, phase="Failed"),
    ]
    (pod,) = planned(RS, pods).create
    assert pod["metadata"]["generateName"] == "web-"
    assert pod["metadata"]["ownerReferences"] == [controlled_by(RS)]


def test_a_huge_replica_set_grows_in_bursts_and_a_deleted_one_not_at_all():
    huge = a_replica_set(2**31 - 1)
    assert len(planned(huge, []).create) == BURST
    huge["metadata"] |= DELETING
    assert not planned(huge, []).create


@pytest.mark.parametrize(
    ("goes", "stays"),
    [
        pytest.param({"node": ""}, {"phase": "Pending", "ready": None}, id="unscheduled"),
        pytest.param({"phase": "Pending", "ready": None}, {"ready": None}, id="pending"),
        pytest.param({"ready": None}, {"annotations": {DELETION_COST: "-5"}}, id="unready"),
        pytest.param(
            {"ready": 995}, {"annotations": {DELETION_COST: "-5"}}, id="not yet available"
        ),
        pytest.param({"annotations": {DELETION_COST: "-5"}}, {"ready": 900}, id="cheaper"),
        pytest.param({"node": "crowded"}, {"ready": 900}, id="on a crowded node"),
        pytest.param({"ready": 900}, {"born": 900}, id="ready for less long"),
        pytest.param({"born": 900}, {"annotations": {DELETION_COST: "x"}}, id="younger"),
    ],
)
def test_the_order_of_scaling_down(goes, stays):
    for first, second in "ab", "ba":
        pods = [a_pod(first, **{"node": "one", **goes}), a_pod(second, **{"node": "two", **stays})]
        relatives = [*pods, a_pod("cousin", node="crowded")]
        assert least_useful(pods, 1, relatives, 10, at(1000)) == pods[:1]


def test_scaling_down_leaves_the_pods_spread_out():
    pods = [a_pod(f"{node}{index}", node=node) for node in "ab" for index in range(4)]
    chosen = least_useful(pods, 4, pods, 0, NOW)
    assert sorted(pod["spec"]["nodeName"] for pod in chosen) == list("aabb")


@pytest.mark.parametrize(
    ("replicas", "failures", "elapsed", "wake_at"),
    [
        pytest.param(1, 2, 0, None, id="two failures are replaced at once"),
        pytest.param(1, 5, 0, at(4), id="the delay doubles"),
        pytest.param(1, 5, 4, None, id="and ends"),
        pytest.param(1, 99, 0, at(60), id="it stops growing at a minute"),
        pytest.param(50, 50, 0, None, id="many lost together are one failure"),
    ],
)
def test_pods_that_keep_failing_are_replaced_ever_more_slowly(replicas, failures, elapsed, wake_at):
    failed = [a_pod(f"p{index}", RS, phase="Failed") for index in range(failures)]
    todo = planned(a_replica_set(replicas), failed, at(elapsed))
    assert todo.wake_at == wake_at
    assert bool(todo.trouble) == (not todo.create) == bool(wake_at)


def test_the_status_says_when_the_next_pod_becomes_available():
    pods = [
        a_pod("available", RS),
        a_pod("soon", RS, ready=5),
        a_pod("later", RS, ready=8),
        a_pod("bare", RS, ready=None, labels={"app": "web"}),
    ]
    new, outdated_at = status(a_replica_set(4, minReadySeconds=10), groups(pods), None, at(10))
    fields = "replicas", "fullyLabeledReplicas", "readyReplicas", "availableReplicas"
    assert ([new[each] for each in fields], outdated_at) == ([4, 3, 3, 1], at(15))


def test_a_repeated_refusal_does_not_change_the_status():
    first, _ = status(RS, [], Trouble("FailedCreate", "web-a is forbidden"), NOW)
    failing = RS | {"status": first}
    assert status(failing, [], Trouble("FailedCreate", "web-b is forbidden"), at(9))[0] == first
    assert status(failing, [], None, at(9))[0]["conditions"] == []


def test_only_matching_orphans_are_adopted_and_only_our_own_are_released():
    rival = a_replica_set(1, "rival")
    pods = [
        a_pod("stray"),
        a_pod("ending", **DELETING),
        a_pod("unrelated", labels={}),
        a_pod("taken", rival),
        a_pod("theirs", rival, labels={}),
        a_pod("ours", RS),
        a_pod("relabelled", RS, labels={}),
    ]
    selector = ownership.label_selector(RS)
    assert ownership.plan(RS, selector, pods) == ownership.Claims([pods[0]], [pods[-1]])
    ending = RS | {"metadata": RS["metadata"] | DELETING}
    assert ownership.plan(ending, selector, pods) == ownership.Claims()


def test_the_census_agrees_with_the_cache_after_any_changes():
    chance, cache, census = random.Random(1), Cache(), Census()
    cache.listen(census.changed)
    for _ in range(1000):
        pod = a_pod(
            chance.choice("abcdef"),
            chance.choice([RS, None]),
            phase=chance.choice(["Running", "Failed", "Succeeded"]),
            ready=chance.choice([0, None]),
            labels={"app": chance.choice(["web", "other"])},
            uid=str(chance.random()) if chance.random() < 0.2 else "same",
        )
        pod["metadata"]["uid"] += name_of(pod)
        if (present := cache.get(key_of(pod))) and chance.random() < 0.3:
            cache.remove(pod | {"metadata": pod["metadata"] | {"uid": uid_of(present)}})
        else:
            cache.put(pod)
        counted, cached = members(census.of(RS), *ALIVE), filter(is_alive, cache.owned_by(RS))
        assert sorted(counted, key=name_of) == sorted(cached, key=name_of)


@pytest.mark.parametrize(("allowed", "attempts"), [(0, 1), (1, 3), (5, 7), (100, 100)])
async def test_creation_starts_slowly_and_stops_after_the_batch_that_fails(allowed, attempts):
    tried = []

    async def create(number):
        tried.append(number)
        if number >= allowed:
            raise Forbidden("exceeded quota")

    (outcome,) = await asyncio.gather(in_batches(create, range(100), 1), return_exceptions=True)
    assert (len(tried), isinstance(outcome, Forbidden)) == (attempts, allowed < 100)
