import random

import pytest
from support.workloads import NOW, a_deployment, at, rolling, stored, template

from wherry.api.objects import clone, condition, name_of
from wherry.controllers.deployments.plan import plan
from wherry.controllers.deployments.revisions import keeps_being_altered, new_replica_set
from wherry.controllers.deployments.sizes import Rollout, size
from wherry.controllers.edits import same_status
from wherry.rules import rollouts
from wherry.rules.rollouts import REVISION, REVISION_HISTORY, limits, revision_of


class World:
    """One Deployment and its ReplicaSets, whose pods are just two numbers."""

    def __init__(self, replicas, **spec):
        self.deployment, self.sets, self.now = a_deployment(replicas, **spec), [], NOW
        self.pods, self.terminating = {}, False
        self.settle()

    def edit(self, **spec):
        self.deployment["spec"] |= spec
        self.deployment["metadata"]["generation"] += 1

    def reconcile(self, writes=99):
        """Whether there was anything to write. It crashes after `writes` of them."""
        rollout = Rollout.of(self.deployment, self.sets)
        self.todo = todo = plan(rollout, lambda _: self.terminating, self.now)
        steps = [(self._create, todo.create)] if todo.create else []
        steps += [(self._change, *each) for each in todo.change]
        if todo.revision != revision_of(self.deployment) or not same_status(
            self.deployment, todo.status
        ):
            steps.append((self._report, todo))
        steps += [(self.sets.remove, each) for each in todo.delete]
        for write, *arguments in steps[:writes]:
            write(*arguments)
        return bool(steps)

    def observe(self, rs, starting=999):
        """As the ReplicaSet loop and the kubelets would. Pods of the version `bad` never start."""
        ready = self.pods[name_of(rs)][1] + (0 if version(rs) == "bad" else starting)
        total, ready = self.pods[name_of(rs)] = size(rs), min(ready, size(rs))
        rs["status"] = {"observedGeneration": rs["metadata"]["generation"], "replicas": total}
        rs["status"] |= {"readyReplicas": ready, "availableReplicas": ready}

    def settle(self):
        for _ in range(200):
            for rs in self.sets:
                self.observe(rs)
            if not self.reconcile():
                return {version(rs): size(rs) for rs in self.sets}
        raise AssertionError("it never stops writing")

    def reason(self):
        return condition(self.deployment, "Progressing").get("reason")

    def _create(self, rs):
        assert name_of(rs) not in map(name_of, self.sets)
        rs["metadata"] = stored("ReplicaSet", name_of(rs))["metadata"] | rs["metadata"]
        self.sets.append(rs)
        self.pods[name_of(rs)] = 0, 0

    def _change(self, rs, change):
        rs["metadata"]["annotations"] |= change["metadata"]["annotations"]
        rs["metadata"]["generation"] += rs["spec"] != rs["spec"] | change["spec"]
        rs["spec"] |= change["spec"]

    def _report(self, todo):
        self.deployment["status"] = todo.status
        self.deployment["metadata"].setdefault("annotations", {})[REVISION] = str(todo.revision)


def version(rs):
    return rs["spec"]["template"]["metadata"]["labels"]["version"]


@pytest.mark.parametrize(
    ("replicas", "strategy", "expected"),
    [
        pytest.param(10, rolling("25%", "25%"), (3, 2), id="surge rounds up, unavailability down"),
        pytest.param(3, rolling(0, "25%"), (0, 1), id="there is always room to move"),
        pytest.param(2, rolling(1, 5), (1, 2), id="no more can be missing than are wanted"),
        pytest.param(5, {"type": "Recreate"}, (0, 0), id="recreate"),
    ],
)
def test_limits(replicas, strategy, expected):
    assert limits(a_deployment(replicas, strategy=strategy)) == expected


@pytest.mark.parametrize("seed", range(60))
def test_rollouts_keep_their_limits_through_crashes_and_lag_and_then_stop_writing(seed):
    chance = random.Random(seed)
    replicas = chance.randint(1, 12)
    strategy = rolling(chance.choice([0, 1, 3, "25%"]), chance.choice([0, 1, 2, "40%"]))
    world = World(replicas, strategy=strategy, revisionHistoryLimit=chance.randint(0, 2))
    surge, unavailable = limits(world.deployment)
    for _ in range(200):
        if (roll := chance.random()) < 0.05:
            world.edit(template=template(chance.choice(["1", "2", "3", "bad"])))
        elif roll < 0.5:
            world.reconcile(writes=chance.randint(1, 3))
        else:
            world.observe(chance.choice(world.sets), starting=chance.randint(0, 2))
        assert sum(total for total, _ in world.pods.values()) <= replicas + surge
        assert sum(ready for _, ready in world.pods.values()) >= replicas - unavailable
    world.edit(template=template("2"), replicas=chance.randint(1, 12))
    sizes = world.settle()
    assert sizes["2"] == sum(sizes.values()) == world.deployment["spec"]["replicas"]
    assert len(sizes) <= world.deployment["spec"]["revisionHistoryLimit"] + 1
    assert (world.reason(), world.todo.wake_at) == ("NewReplicaSetAvailable", None)


@pytest.mark.parametrize(
    ("replicas", "expected"), [(15, (11, 7)), (5, (5, 3)), (0, (0, 0))], ids=str
)
def test_scaling_a_stalled_rollout_is_shared_in_proportion(replicas, expected):
    world = World(10, strategy=rolling(3, 2))
    world.edit(template=template("bad"))
    assert world.settle() == {"1": 8, "bad": 5}
    world.edit(replicas=replicas)
    world.reconcile()
    assert tuple(map(size, world.sets)) == expected


def test_a_stalled_rollout_times_out_and_a_rollback_clears_that_at_once():
    world = World(2, strategy=rolling(1, 0))
    world.edit(template=template("bad"))
    world.settle()
    assert (world.reason(), world.todo.wake_at) == ("ReplicaSetUpdated", at(601))
    world.now = at(601)
    world.settle()
    assert (world.reason(), world.todo.wake_at) == ("ProgressDeadlineExceeded", None)
    world.edit(template=template("1"))
    world.reconcile()
    assert world.reason() == "FoundNewReplicaSet"
    assert world.settle() == {"1": 2, "bad": 0}
    notes = world.sets[0]["metadata"]["annotations"]
    assert (notes[REVISION], notes[REVISION_HISTORY], revision_of(world.deployment)) == (
        "3",
        "1",
        3,
    )


def test_a_pause_stops_the_rollout_and_its_clock_but_not_scaling():
    world = World(0, revisionHistoryLimit=0)
    world.edit(paused=True, template=template("bad"))
    assert world.settle() == {"1": 0}
    world.edit(replicas=2)
    assert (world.settle(), world.reason()) == ({"1": 2}, "DeploymentPaused")
    world.now = at(5000)
    world.edit(paused=False)
    assert (world.settle(), world.todo.wake_at) == ({"1": 2, "bad": 1}, at(5601))


def test_recreate_waits_for_terminating_pods():
    world = World(2, strategy={"type": "Recreate"})
    world.edit(template=template("2"))
    world.terminating = True
    assert world.settle() == {"1": 0}
    world.terminating = False
    assert world.settle() == {"1": 0, "2": 2}


def test_a_new_template_gives_a_stalled_recreate_a_new_deadline():
    world = World(2, strategy={"type": "Recreate"}, template=template("bad"))
    world.now = at(601)
    world.settle()
    assert world.reason() == "ProgressDeadlineExceeded"
    world.edit(template=template("2"))
    world.reconcile()
    assert (world.reason(), world.todo.wake_at) == ("ReplicaSetUpdated", at(1202))


def test_annotations_pass_to_the_current_replica_set_and_failures_come_back():
    world = World(1)
    applied = "kubectl.kubernetes.io/last-applied-configuration"
    world.deployment["metadata"]["annotations"] |= {rollouts.CHANGE_CAUSE: "why", applied: "{}"}
    failure = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "m"}
    world.sets[0]["status"]["conditions"] = [failure]
    world.reconcile()
    assert rollouts.copied_annotations(world.sets[0]) == {rollouts.CHANGE_CAUSE: "why"}
    assert applied not in world.sets[0]["metadata"]["annotations"]
    assert failure.items() <= condition(world.deployment, "ReplicaFailure").items()
    world.settle()
    assert not condition(world.deployment, "ReplicaFailure")


def test_the_current_replica_set_is_found_by_its_template_whatever_its_hash():
    world = World(1)
    (rs,) = world.sets
    rs["spec"]["template"]["metadata"]["labels"][rollouts.HASH_LABEL] = "another"
    rs["spec"]["template"]["metadata"]["creationTimestamp"] = None
    rs["spec"]["template"]["spec"]["containers"][0]["resources"] = {}
    assert rollouts.current_of(world.deployment, [rs]) is rs


def test_an_empty_selector_differs_from_none():
    spread = [{"topologyKey": "zone"}], [{"topologyKey": "zone", "labelSelector": {}}]
    none, empty = (rollouts.essence(template(topologySpreadConstraints=each)) for each in spread)
    assert none != empty


def test_collisions_change_the_name_but_not_for_ever():
    deployment, made = a_deployment(1), []
    for collisions in range(3):
        deployment["status"] = {"collisionCount": collisions}
        assert not keeps_being_altered(Rollout.of(deployment, made))
        made.append(clone(new_replica_set(Rollout.of(deployment, made), 1)))
        made[-1]["spec"]["template"]["spec"]["hostname"] = "altered"
    assert len(set(map(name_of, made))) == 3
    assert keeps_being_altered(Rollout.of(deployment, made))
