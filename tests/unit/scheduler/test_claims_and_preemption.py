import random

import pytest
from support.placement import HOST, a_node, a_pod, away, deleting, taint, term
from support.storage import a_claim, a_class, a_volume, scratch_volume, using

from wherry.rules.volumes import BIND_COMPLETED, NO_PROVISIONER, SELECTED_NODE, reference_to
from wherry.scheduler.choice import Chosen
from wherry.scheduler.core import Core

A, B = a_node("a"), a_node("b")
LISTENERS = {
    "Pod": Core.pod_changed,
    "Node": Core.node_changed,
    "PersistentVolumeClaim": Core.claim_changed,
    "PersistentVolume": Core.volume_changed,
    "StorageClass": Core.class_changed,
    "PodDisruptionBudget": Core.budget_changed,
}


class Scheduler:
    def __init__(self, *things):
        self.core = Core()
        self.last = self.see(*things)

    def see(self, *things, gone=()):
        """The last outcome of each pod that was searched for."""
        for thing in things:
            LISTENERS[thing["kind"]](self.core, None, thing)
        for thing in gone:
            LISTENERS[thing["kind"]](self.core, thing, None)
        outcomes = {}
        for _ in range(1000):
            if (pod := self.core.take()) is None:
                return outcomes
            if outcome := self.core.decide(pod):
                outcomes[pod.key.name] = outcome
        raise AssertionError("pods wake each other for ever")


def late(name="data", **more):
    return a_claim(name, storageClassName="late", **more)


def bound(**more):
    return a_claim(volumeName="v", notes={BIND_COMPLETED: "yes"}, **{"phase": "Bound", **more})


def local(name, on, size="1Gi"):
    return a_volume(name, size, on, storageClassName="late")


USER, STATIC = a_pod(volumes=using("data")), a_class(provisioner=NO_PROVISIONER)
ONLY_B = [{"matchLabelExpressions": [{"key": HOST, "values": ["b"]}]}]


@pytest.mark.parametrize(
    ("things", "why"),
    [
        ([USER], 'persistentvolumeclaim "data" not found.'),
        ([USER, a_claim()], "pod has unbound immediate PersistentVolumeClaims."),
        ([USER, deleting(bound())], 'persistentvolumeclaim "data" is being deleted.'),
        ([USER, bound(phase="Lost")], 'persistentvolumeclaim "data" bound to non-existent'),
        ([USER, bound()], "1 node(s) unavailable due to one or more pvc(s) bound to non-existent"),
        ([USER, bound(), a_volume(on="b")], "1 node(s) didn't match PersistentVolume's node aff"),
        ([USER, late(), STATIC], "1 node(s) didn't find available persistent volumes to bind."),
        ([USER, late(volumeMode="Block"), a_class()], "1 node(s) didn't find available"),
        ([a_pod(volumes=[scratch_volume()])], "waiting for ephemeral volume controller"),
        (
            [a_pod(volumes=[scratch_volume()]), a_claim("p-scratch")],
            "PVC default/p-scratch was not",
        ),
    ],
)
def test_why_a_pod_with_a_claim_waits(things, why):
    message = Scheduler(A, *things).last["p"].message
    assert message.startswith(f"0/1 nodes are available: {why}")
    assert message.endswith("available: 1 Preemption is not helpful for scheduling.")


PLACES = {
    "at its volume": ([bound(), a_volume(on="b")], []),
    "at a free volume": ([late(), STATIC, local("s", "a", "1Mi"), local("v", "b")], ["v"]),
    "where one is being made": ([late(notes={SELECTED_NODE: "b"}), a_class()], [None]),
    "where the class allows": ([late(), a_class(allowedTopologies=ONLY_B)], [None]),
    "at what an earlier scheduler reserved": (
        [late(), a_class(), a_volume("w", on="b", claimRef=reference_to(late())), local("v", "a")],
        ["w"],
    ),
}


@pytest.mark.parametrize(("things", "volumes"), PLACES.values(), ids=PLACES)
def test_a_pod_with_a_claim_is_placed(things, volumes):
    chosen = Scheduler(A, B, USER, *things).last["p"]
    assert (chosen.node, [match.volume for match in chosen.matches]) == ("b", volumes)


@pytest.mark.parametrize("last", range(3))
def test_a_pod_is_woken_by_whichever_of_claim_class_and_volume_comes_last(last):
    things = [late(), STATIC, local("v", "b")]
    scheduler = Scheduler(A, B, USER, *things[:last], *things[last + 1 :])
    assert scheduler.see(things[last])["p"].node == "b"


def test_a_promised_volume_is_taken_until_its_pod_is_gone():
    other = a_pod("q", volumes=using("other"))
    scheduler = Scheduler(A, STATIC, local("v", "a"), late(), late("other"), USER, other)
    assert [isinstance(each, Chosen) for each in scheduler.last.values()] == [True, False]
    assert scheduler.see(gone=[USER])["q"].matches[0].volume == "v"


def test_pods_that_share_an_unbound_claim_share_a_node():
    pods = (a_pod(name, volumes=using("data")) for name in "pqr")
    assert len({each.node for each in Scheduler(A, B, a_class(), late(), *pods).last.values()}) == 1


def test_two_claims_of_one_pod_get_two_volumes():
    things = STATIC, late(), late("big", size="2Gi"), local("v", "a", "2Gi"), local("w", "a")
    chosen = Scheduler(A, *things, a_pod(volumes=using("big", "data"))).last["p"]
    assert {match.claim.name: match.volume for match in chosen.matches} == {"big": "v", "data": "w"}


def test_a_claim_for_one_pod_is_waited_for_or_taken_by_preemption():
    holder = a_pod("holder", volumes=using("data"), nodeName="b")
    things = A, B, bound(accessModes=["ReadWriteOncePod"]), a_volume(), holder
    scheduler = Scheduler(*things, USER)
    assert "2 node(s) unavailable due to PersistentVolumeClaim with" in scheduler.last["p"].message
    assert isinstance(scheduler.see(gone=[holder])["p"], Chosen)
    urgent = a_pod(volumes=using("data"), priority=1)
    assert plan_of(Scheduler(*things, urgent).last["p"]) == ("b", ["holder"])


def on(node, name, cpu, priority, **more):
    return a_pod(
        name, {"app": name[0]}, {"cpu": str(cpu)}, nodeName=node, priority=priority, **more
    )


def asking(cpu, priority=10, name="p", **more):
    return a_pod(name, needs={"cpu": str(cpu)}, priority=priority, **more)


def budget(app, allowed, healthy):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"namespace": "default", "name": app, "uid": app},
        "spec": {"selector": {"matchLabels": {"app": app}}},
        "status": {"disruptionsAllowed": allowed, "currentHealthy": healthy},
    }


def plan_of(outcome):
    return outcome.preemption.node, sorted(each.key.name for each in outcome.preemption.victims)


FULL_B = on("b", "top", 4, 99)
VICTIMS = {
    "the lowest on a node": ([on("a", "x", 2, 2), on("a", "y", 2, 1), FULL_B], ("a", ["y"])),
    "none that is no help": ([on("a", "x", 3, 2), on("a", "y", 1, 1), FULL_B], ("a", ["x"])),
    "lower before fewer": (
        [on("a", "x", 4, 2), on("b", "top", 2, 99), on("b", "y", 1, 1), on("b", "z", 1, 1)],
        ("b", ["y", "z"]),
    ),
    "fewer among equals": (
        [on("a", "top", 2, 99), on("a", "y", 1, 1), on("a", "z", 1, 1), on("b", "x", 4, 1)],
        ("b", ["x"]),
    ),
    "a higher one before a budget": (
        [on("a", "x", 2, 2), on("a", "y", 2, 1), FULL_B, budget("y", 0, 1)],
        ("a", ["x"]),
    ),
    "another node before a budget": (
        [on("a", "y", 4, 1), on("b", "x", 4, 2), budget("y", 0, 1)],
        ("b", ["x"]),
    ),
    "a budget if there is no other way": (
        [on("a", "y", 4, 1), FULL_B, budget("y", 0, 1)],
        ("a", ["y"]),
    ),
    "none if one is leaving": ([on("a", "y", 4, 1), deleting(on("b", "x", 4, 2))], ("b", [])),
    "no equal": ([on("a", "x", 4, 10), FULL_B], ("", [])),
    "none in vain": ([on("a", "x", 3, 10), on("a", "y", 1, 1), FULL_B], ("", [])),
}


@pytest.mark.parametrize(("things", "expected"), VICTIMS.values(), ids=VICTIMS)
def test_the_victims_are(things, expected):
    assert plan_of(Scheduler(A, B, *things, asking(2)).last["p"]) == expected


def test_a_pod_that_keeps_another_away_can_be_preempted():
    things = A, on("a", "x", 0, 1), on("a", "y", 0, 0), asking(1, affinity=away(term("x")))
    assert plan_of(Scheduler(*things).last["p"]) == ("a", ["x"])


def test_a_budget_is_not_spent_twice_before_its_status_follows():
    pods = on("a", "y1", 4, 1), on("b", "y2", 4, 1), on("c", "x", 4, 2)
    things = A, B, a_node("c"), *pods, budget("y", 1, 2), asking(4), asking(4, name="q")
    nominees = Scheduler(*things).core.cluster.nominees
    assert {uid: each.node for uid, each in nominees.items()} == {"uid-p": "a", "uid-q": "c"}


@pytest.mark.parametrize(
    ("pod", "suffix"),
    [
        (asking(1, preemptionPolicy="Never"), "not eligible due to preemptionPolicy=Never."),
        (asking(5), "0/2 nodes are available: 2 Preemption is not helpful for scheduling."),
        (
            asking(1, priority=0),
            "0/2 nodes are available: 1 No preemption victims found for incoming pod, "
            "1 Preemption is not helpful for scheduling.",
        ),
    ],
)
def test_the_message_says_why_nothing_was_preempted(pod, suffix):
    scheduler = Scheduler(A, a_node("b", taints=[taint("x")]), on("a", "x", 4, 1), pod)
    assert scheduler.last["p"].message.endswith(f". preemption: {suffix}")


def test_room_is_held_for_a_nominee_against_all_but_higher_pods():
    x, y = on("a", "x", 2, 1), on("a", "y", 2, 1)
    scheduler = Scheduler(A, x, y, asking(4))
    outcomes = scheduler.see(asking(1, name="equal"), gone=[x])
    assert outcomes["p"].message.endswith("a terminating pod on the nominated node.")
    assert "room is held there for default/p" in outcomes["equal"].rejections["a"][0].detail
    outcomes = scheduler.see(asking(2, 20, "higher"), gone=[y])
    assert (outcomes["higher"].node, plan_of(outcomes["p"])) == ("a", ("", []))
    assert outcomes["equal"].node == "a"


def test_a_new_scheduler_abides_by_a_nomination():
    nominee = {**asking(4), "status": {"nominatedNodeName": "a"}}
    outcomes = Scheduler(A, deleting(on("a", "x", 2, 1)), asking(1, name="q"), nominee).last
    assert (plan_of(outcomes["p"]), plan_of(outcomes["q"])) == (("a", []), ("", []))


def test_a_victim_that_could_not_be_evicted_is_picked_again():
    scheduler = Scheduler(A, on("a", "x", 4, 1), asking(4))
    scheduler.core.eviction_failed("uid-x")
    scheduler.core.retry("uid-p")
    assert plan_of(scheduler.see()["p"]) == ("a", ["x"])


@pytest.mark.parametrize("seed", range(30))
def test_with_slow_victims_no_node_overflows_and_no_pod_waits_behind_lower_ones(seed):
    dice, core, pods, leaving = random.Random(seed), Core(), {}, []

    def work():
        while pod := core.take():
            outcome = core.decide(pod)
            if isinstance(outcome, Chosen):
                core.pod_changed(None, on(outcome.node, pod.key.name, *pods[pod.key.name]))
                assert core.cluster.nodes[outcome.node].requested["cpu"] <= 4000
            elif outcome:
                assert all(each.priority < pod.priority for each in outcome.preemption.victims)
                leaving.extend(each.key.name for each in outcome.preemption.victims)

    for name in "abc":
        core.node_changed(None, a_node(name))
    while len(pods) < 25 or leaving:
        if leaving and (len(pods) == 25 or dice.random() < 0.4):
            core.pod_changed(a_pod(leaving.pop(dice.randrange(len(leaving)))), None)
        else:
            pods[name := f"p{len(pods)}"] = dice.randint(1, 3), dice.randrange(6)
            core.pod_changed(None, asking(*pods[name], name))
        work()
    assert not core.cluster.nominees
    for name, (cpu, priority) in pods.items():
        if core.is_waiting(f"uid-{name}"):
            for node in core.cluster.nodes.values():
                firm = (each for each in node.pods.values() if each.priority >= priority)
                assert sum(each.requests["cpu"] for each in firm) + 1000 * cpu > 4000
